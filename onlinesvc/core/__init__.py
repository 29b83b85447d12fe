"""Losses, rules and guarantees: arrays in, arrays out.

It imports NumPy, Numba, `errors` and `limits` only.
"""
