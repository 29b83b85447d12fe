"""The calls of service.proto, between its messages and the engine. They block, and know no socket.

A server schedules them; `local()` makes them directly.
"""
