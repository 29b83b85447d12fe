"""Blend models, or choose among them, and learn from outcomes as they arrive.

Names are imported when first used, so that a program pays only for the part it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onlinesvc.client import distribution as _distribution
from onlinesvc.errors import (
    AlreadyExists,
    Error,
    Exhausted,
    InvalidInput,
    NotFound,
    Overloaded,
    PermissionDenied,
    Refused,
    Timeout,
    Unauthenticated,
    Unavailable,
)

if TYPE_CHECKING:
    from onlinesvc import estimators
    from onlinesvc.analysis.backtest import replay
    from onlinesvc.client.pool import AsyncPool, Pool
    from onlinesvc.client.reports import Event, Model, Stats
    from onlinesvc.client.results import (
        Choice,
        Choices,
        Prediction,
        Predictions,
        Receipt,
        Receipts,
        Status,
    )
    from onlinesvc.client.service import AsyncClient, Client, connect, connect_async
    from onlinesvc.client.writer import AsyncWriter, Unaccepted, Writer
    from onlinesvc.embedded.client import local

__all__ = [
    "AlreadyExists",
    "AsyncClient",
    "AsyncPool",
    "AsyncWriter",
    "Choice",
    "Choices",
    "Client",
    "Error",
    "Event",
    "Exhausted",
    "InvalidInput",
    "Model",
    "NotFound",
    "Overloaded",
    "PermissionDenied",
    "Pool",
    "Prediction",
    "Predictions",
    "Receipt",
    "Receipts",
    "Refused",
    "Stats",
    "Status",
    "Timeout",
    "Unaccepted",
    "Unauthenticated",
    "Unavailable",
    "Writer",
    "connect",
    "connect_async",
    "estimators",
    "local",
    "replay",
]

_CLIENT = [f"client.{name}" for name in ("service", "pool", "results", "reports", "writer")]
_HOMES = {"replay": ["analysis.backtest"], "local": ["embedded.client"]}
_FULL_ONLY = ("estimators", *_HOMES)
if not _distribution.IS_FULL:
    __all__ = [name for name in __all__ if name not in _FULL_ONLY]


def __getattr__(name: str) -> Any:
    if name in _FULL_ONLY:
        _distribution.require_full(f"onlinesvc.{name}")
    if name == "estimators":
        return import_module("onlinesvc.estimators")
    if name in __all__:
        for home in _HOMES.get(name, _CLIENT):
            if hasattr(module := import_module(f"onlinesvc.{home}"), name):
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'onlinesvc' has no attribute {name!r}")
