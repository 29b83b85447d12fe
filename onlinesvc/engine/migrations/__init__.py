"""Bringing pools that an earlier release stored to the present format.

It may import the engine, and the protobufs in which format 1 was written.
"""

from onlinesvc.engine.migrations.steps import fence, migrate

__all__ = ["fence", "migrate"]
