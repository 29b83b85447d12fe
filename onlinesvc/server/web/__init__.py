"""The HTTP port: health, metrics and the dashboard, none of which changes anything.

It may import `charts` and the rest of `server`, and only `server.run` imports it.
"""
