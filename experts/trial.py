"""What `inspect` has a worker do: load a model, describe it, and try it on made-up rows."""

from contextlib import suppress
from typing import Any

import numpy as np

from experts.hosts import NO_HOSTS, Hosts
from experts.loading import load
from experts.protocol import Expert, FeatureError, Features, Floats, Learning, ModelError

ROWS = 40
CLASSES = ("first", "second")


def examine(data: bytes, hosts: Hosts = NO_HOSTS) -> dict[str, Any]:
    expert = load(data, hosts=hosts)
    for fault in getattr(expert, "faults", list)():
        raise ModelError(fault)
    learns = isinstance(expert, Learning)
    found = {
        "features": expert.features,
        "output": expert.output,
        # A file's bare labels are its classes, so that no pool can take them for others.
        "classes": expert.classes or getattr(expert, "labels", ()),
        "learns": learns,
    }
    if not getattr(expert, "tried_on_push", True):
        return found
    if learns and expert.output == "probabilities" and not expert.classes:
        expert = load(data, CLASSES)
    if hasattr(expert, "example"):
        rows = expert.example(ROWS)
    else:
        random = np.random.default_rng(0)
        rows = {name: random.random(ROWS) for name in expert.features or ("x0",)}
    with suppress(FeatureError):  # the fault is in our guess at its features
        exercise(expert, rows)
    return found


def exercise(expert: Expert, features: Features) -> None:
    check_advice(expert, expert.advise(features))
    if isinstance(expert, Learning):
        names = np.array(expert.classes, object)
        expert.see(features)
        expert.learn(features, np.resize(names if len(names) else [0.0, 1.0], ROWS))
        expert.restore(expert.snapshot())
        check_advice(expert, expert.see(features))


def check_advice(expert: Expert, advice: Floats) -> None:
    shape: tuple[int, ...] = (ROWS,)
    if expert.output == "probabilities":
        shape = (ROWS, len(expert.classes) or advice.shape[-1])
    if advice.shape != shape:
        raise ModelError(f"the model's advice has the shape {advice.shape}; expected {shape}")
