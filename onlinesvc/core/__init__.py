"""Losses, rules, guarantees and replay. Imports NumPy, `errors` and `limits` only."""
