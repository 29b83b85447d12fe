"""A pool's settings, its tickets, and the join of outcomes to them.

It does no I/O of its own: it works on `Records`, and leaves changes there for the server to commit.
"""
