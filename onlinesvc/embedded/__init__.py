"""Pools in the caller's own process: `local()`, and the estimators.

`local()` joins the client to the API, with no server between them. Estimators use only the core.
"""
