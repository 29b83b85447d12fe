"""Work on users' files that needs no server: replay, off-policy evaluation and training.

It may import the core and the client, but not the engine or the server.
"""
