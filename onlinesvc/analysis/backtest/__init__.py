"""Replaying users' history: what a pool would have predicted, beside the experts and their mixes.

It may import the core, tables, charts and the client, but not the server.
"""

from onlinesvc.analysis.backtest.replaying import replay
from onlinesvc.analysis.backtest.result import Backtest

__all__ = ["Backtest", "replay"]
