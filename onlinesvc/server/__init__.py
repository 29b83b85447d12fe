"""The gRPC server, its commit loop and its background work.

It may import `pool`, `store` and what lies below them, and never `cli`.
"""
