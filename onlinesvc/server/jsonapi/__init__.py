"""JSON over HTTP. Rows are read by the Python client's own code, so the two cannot disagree.

That client is joined straight to the service, whose lanes, limits and roles it shares with gRPC.
"""
