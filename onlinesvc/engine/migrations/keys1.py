"""The keys of format 1: each gets today's state, its canonical spelling and a directory entry."""

from collections import defaultdict

import numpy as np

from onlinesvc import identity
from onlinesvc.core.forms import split
from onlinesvc.core.types import Floats, Shape
from onlinesvc.engine import dropped, keys, states
from onlinesvc.engine.codec import encode
from onlinesvc.engine.layouts import StateLayout, record_name
from onlinesvc.engine.migrations import format1, states1
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records

PREFIX = "k:"
_SHAPE = 16  # bytes before a key's state: its counts of experts and of options, as doubles


def convert(plan: Plan, records: Records, old: dict[str, bytes], listed: int) -> set[str]:
    """`listed` keys are in the directory already. Returns those that keep their own spelling."""
    spelled, verbatim = _spell(records, list(old))
    keys.enter(records, listed, spelled)
    by_shape: dict[bytes, dict[str, bytes]] = defaultdict(dict)
    for key, stored in zip(spelled, old.values(), strict=True):
        if stored == keys.UNLEARNED:
            records.put({keys.PREFIX + key: stored})
        else:
            by_shape[stored[:_SHAPE]][key] = stored[_SHAPE:]
    for header, alike in by_shape.items():
        shape = Shape(*np.frombuffer(header, "<f8").astype(int).tolist())
        rows = np.frombuffer(b"".join(alike.values()), "<f8").reshape(len(alike), -1)
        layout, rows = states1.converted(plan.settings, shape, rows, of_keys=True)
        _keep_dropped(plan, records, list(alike), layout, rows)
        packed = states.pack(layout.number, rows, -1)  # saved before the first segment
        records.put(dict(zip(map(keys.PREFIX.__add__, alike), packed, strict=True)))
        records.put({record_name(layout.number): encode(layout)})
    return verbatim


def _spell(records: Records, old: list[str]) -> tuple[list[str], set[str]]:
    """A key takes its canonical spelling, unless another key has that."""
    pairs = list(zip(old, identity.canonical(old), strict=True))
    rivals = [prefix + new for key, new in pairs if new != key for prefix in (PREFIX, keys.PREFIX)]
    found = zip(rivals, records.get(rivals), strict=True)
    taken = {name.partition(":")[2] for name, stored in found if stored}
    spelled, verbatim = [], set()
    for key, new in pairs:
        if new != key and new in taken:
            verbatim.add(new := key)
        taken.add(new)
        spelled.append(new)
    return spelled, verbatim


def _keep_dropped(
    plan: Plan, records: Records, names: list[str], layout: StateLayout, rows: Floats
) -> None:
    """Set aside the keys' statistics of the experts that leave the state."""
    staying = format1.settled(plan.config).resting
    if leaving := [n for n in plan.config.resting if n not in staying and n in layout.experts]:
        figures = np.stack(states1.figures(split(rows, dict(layout.sizes))), axis=2)[:, leaving]
        for name, row in zip(names, figures.tolist(), strict=True):
            seen = {number: one for number, one in zip(leaving, row, strict=True) if one[0]}
            records.put({f"{dropped.RECORD}:{name}": encode(seen)})
