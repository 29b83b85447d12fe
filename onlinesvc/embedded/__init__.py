"""Pools in the caller's own process: `local()`, and estimators on it.

It joins the client to the API, with no server between them.
"""
