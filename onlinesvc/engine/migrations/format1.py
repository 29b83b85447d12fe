"""The records of format 1, read into today's terms. Pages of tickets stay as they are."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from onlinesvc import wire
from onlinesvc.engine import history, observe, pages
from onlinesvc.engine.codec import encode
from onlinesvc.engine.configuring import RESTING
from onlinesvc.engine.features import KINDS, Block, Features
from onlinesvc.engine.head import Head
from onlinesvc.engine.layouts import TicketLayout
from onlinesvc.engine.ledger import LEDGER, Stage, entries
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.settings import Config
from onlinesvc.v1 import service_pb2, stored_pb2


def config(stored: bytes) -> Config:
    """With every retired expert still in the state, as format 1 had them."""
    old = stored_pb2.Config.FromString(stored)
    retired = [number for number, expert in enumerate(old.pool.experts) if expert.retired]
    fields = {"settings": wire.plain(old.pool), "original": wire.plain(old.original)}
    return msgspec.convert(fields | {"entropy": old.entropy, "resting": retired}, Config)


def settled(migrated: Config) -> Config:
    """With only the retired experts that a state keeps today: those that joined last."""
    return msgspec.structs.replace(migrated, resting=migrated.resting[-RESTING:])


def head(stored: bytes) -> tuple[Head, bytes]:
    """And the learner's state, which was part of it."""
    fields = wire.plain(stored_pb2.Head.FromString(stored))
    return msgspec.convert(fields, Head), fields["learner"]


def _ledger(stored: bytes) -> bytes:
    old = np.frombuffer(stored, [("stage", "u1"), ("time", "<f8"), ("outcome", "<f8")])
    new = entries(len(old), Stage.PENDING, 0, old["outcome"])
    new["stage"], new["time"] = old["stage"], old["time"]
    return new.tobytes()


def _point(stored: bytes) -> bytes:
    old = stored_pb2.Point.FromString(stored)
    bound, certificate = [
        getattr(old, name) if old.HasField(name) else None for name in ("bound", "certificate")
    ]
    weights = np.array(old.weights, "<f4").tobytes()
    return encode(
        history.Point(old.time, old.resolved, old.loss, old.regret, bound, certificate, weights)
    )


def _position(stored: bytes) -> bytes:
    old = service_pb2.Position.FromString(stored)
    return encode(observe.Position(old.rows, old.mark))


def _features(stored: bytes) -> bytes:
    request, blocks = service_pb2.PredictRequest.FromString(stored), []
    for kind, (heading, dtype) in KINDS.items():
        if names := getattr(request, heading)[:]:
            values: Any = np.array(getattr(request, kind)[:], dtype)
            blocks.append(Block(kind, names, values.reshape(-1, len(names))))
    return Features(blocks).dump()


# By the start of a record's name: what the name starts with now, and how its bytes are converted.
RENAMED: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "l": (LEDGER, _ledger),
    "h": (history.PREFIX, _point),
    "s:": (observe.SOURCE, _position),
    "f": (pages.FEATURES, _features),
}


def tickets(plan: Plan, number: int) -> TicketLayout:
    """Where a page now has the number of its layout, it had the counts of experts and options."""
    options, experts = divmod(number, 1 << 32)
    task, rule, loss = plan.task.name, plan.settings.rule, plan.settings.loss
    predicted = {"regression": 1, "classification": options, "bandit": 2}[task]
    parts = "parts", 0 if task == "bandit" else predicted * (5 if rule == "auto" else 2)
    if (task, rule) == ("regression", "auto"):  # of no use to today's rule
        parts = "candidates", 13 + loss.startswith("pinball")
    detectors = [at for at in plan.detectors if at < experts]
    fields: list[tuple[str, str, tuple[int, ...]]] = [
        ("fingerprint", "<u8", ()),
        ("prediction", "<f8", (predicted,)),
        (parts[0], "<f8", (parts[1],)),
        ("advice", "<f8", (experts, options) if options else (experts,)),
        ("inputs", "<f8", (len(detectors), 2)),
        ("asked", "<f4", ()),
        ("weights", "<f4", (experts,)),
        ("experts", "<u2", ()),
        ("unsure", "?", ()),
        ("eligible", "u1", ((options + 7) // 8 if task == "bandit" else 0,)),
    ]
    retired = [one for one in plan.config.resting if one < experts]
    return TicketLayout(list(range(experts)), options, fields, detectors, retired)
