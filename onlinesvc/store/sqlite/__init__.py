"""The store in one SQLite file. Imports the standard library, the contract and `errors`."""
