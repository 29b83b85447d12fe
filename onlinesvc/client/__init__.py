"""The Python client, blocking and asyncio.

It imports the generated stubs and the small modules beside them, never the server, a store or core.
"""
