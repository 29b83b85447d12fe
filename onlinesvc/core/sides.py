"""Stored states across a change of caps. `capped.py` explains its three sides."""

import numpy as np

from onlinesvc.core.forms import split
from onlinesvc.core.learner import Stored
from onlinesvc.core.types import Bools, Floats

_COUNTED = ("tally.", "watch.", "experts.", "linear_regret")  # parts that are the record's


def continued(stored: Stored, free: Bools) -> tuple[Stored, Stored, Stored]:
    """Where each of the three continues from, now that only the `free` columns have no cap."""
    record, main, trial = (_side(stored, name) for name in ("record", "main", "trial"))
    staying = [old for old, uncapped in zip(stored.kept, free, strict=False) if uncapped]
    if set(staying) & set(stored.capped):  # a promotion
        return record, trial._replace(kept=staying), trial
    columns = [old for old in range(stored.shape.experts) if old not in stored.capped]
    shape = stored.shape._replace(experts=len(columns))
    return record, main._replace(shape=shape, kept=list(map(columns.index, staying))), trial


def without_caps(stored: Stored) -> tuple[Stored, Stored]:
    """The state that goes on, and the record."""
    record, main, _ = continued(stored, np.ones(len(stored.kept), bool))
    return main, record


def counted(parts: dict[str, Floats]) -> dict[str, Floats]:
    return {name: part for name, part in parts.items() if name.startswith(_COUNTED)}


def _side(stored: Stored, side: str) -> Stored:
    if not stored.capped:
        return stored
    parts = split(stored.rows, stored.sizes).items()
    own = {name[len(side) + 1 :]: part for name, part in parts if name.startswith(side)}
    sizes = {name: part.shape[1] for name, part in own.items()}
    return Stored(np.hstack([*own.values()]), sizes, stored.shape, stored.kept)
