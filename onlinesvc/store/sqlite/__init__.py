"""The store in one SQLite file. Imports NumPy, the contract and `errors`."""
