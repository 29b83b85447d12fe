"""Pools whose experts advise a set of quantiles. It may import the rest of the core."""
