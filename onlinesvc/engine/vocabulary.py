"""The slots of a bandit's features: one for each number, and one for each category of a text.

Slots are only added, and a ticket says how many there were, so an event always reads the same.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import repeat
from zlib import crc32

import numpy as np
from msgspec import Struct

from onlinesvc import limits
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.features import Features
from onlinesvc.engine.records import Records

_RECORD = "vocabulary"
_KEY = ""  # the name under which an event's key is a text feature
_LONG = 16  # entries from which a vector that is missing as a whole gets one slot in `given`
_NUMBERS_ONLY = 4  # one slot in so many is reserved for numbers, since categories can share
_LARGEST = 1e100  # so that squares stay finite


class Vocabulary(Struct):
    size: int = 0
    numbers: dict[str, int] = {}
    given: dict[str, int] = {}  # once a number has had a gap, a slot for its presence; or -1
    texts: dict[str, dict[str, int]] = {}
    categories: int = 0


@lru_cache(maxsize=256)
def _decoded(stored: bytes) -> Vocabulary:
    return decode(stored, Vocabulary) if stored else Vocabulary()


def read(records: Records) -> Vocabulary:
    return _decoded(records.one(_RECORD))


def extend(
    records: Records, features: Features, keys: Sequence[str], most: int, late: bool
) -> tuple[Vocabulary, list[str]]:
    """Give slots to what is new, up to `most`. Also returns the numbers that found no room.

    If the pool has served events already, a new number is `late`: those lacked it.
    """
    known = read(records)
    names, values = _numbers(features)
    numbers = [name for name in names if name not in known.numbers]
    gaps = {names[at] for at in np.flatnonzero(np.isnan(values).any(axis=0)).tolist()}
    gaps |= known.numbers.keys() - names | set(numbers if late else ())
    gaps, texts = gaps - known.given.keys(), []
    categories = min(limits.CATEGORIES, most - most // _NUMBERS_ONLY)
    if known.categories < categories:
        for name, column in _texts(features, keys):
            if room := limits.CATEGORIES_OF_ONE - len(seen := known.texts.get(name, {})):
                new = (value for value in dict.fromkeys(column) if value and value not in seen)
                texts += [(name, value) for value, _ in zip(new, range(room), strict=False)]
    if known.size >= most or not (numbers or gaps or texts):
        return known, numbers
    grown = deepcopy(known)
    room = most - grown.size
    for name in numbers[:room]:
        grown.numbers[name], grown.size = grown.size, grown.size + 1
    for name, value in texts[: min(categories - grown.categories, most - grown.size)]:
        grown.texts.setdefault(name, {})[value] = grown.size
        grown.size, grown.categories = grown.size + 1, grown.categories + 1
    grown.given |= dict.fromkeys(repeated := _repeated_gaps(gaps, names, values), -1)
    for name in sorted(gaps - repeated)[: most - grown.size]:
        grown.given[name], grown.size = grown.size, grown.size + 1
    records.put({_RECORD: encode(grown)})
    return grown, numbers[room:]


def _repeated_gaps(gaps: set[str], names: list[str], values: Floats) -> set[str]:
    """All but the first entry of each long vector that is missing or given as a whole."""
    missing, vectors = dict(zip(names, np.isnan(values).T, strict=True)), defaultdict(list)
    for name in sorted(gaps):
        stem, _, entry = name.rpartition("_")
        if entry.isdigit():
            vectors[stem, missing[name].tobytes() if name in missing else b""].append(name)
    return {name for entries in vectors.values() if len(entries) >= _LONG for name in entries[1:]}


def slots_of(known: Vocabulary, features: Features, keys: Sequence[str]) -> tuple[Ints, Floats]:
    """Slots and values, as `core/bandits/context/inputs.py` takes them."""
    names, values = _numbers(features)
    present = ~np.isnan(values)
    own, given = (
        np.array([*map(slots.get, names, repeat(-1))], np.int64)
        for slots in (known.numbers, known.given)
    )
    columns = [np.where(present, own, -1), np.where(present, given, -1)[:, given >= 0]]
    columns += [_categories(known, *text)[:, None] for text in _texts(features, keys)]
    slots = np.hstack(columns)
    padded = np.full(slots.shape, np.nan)
    padded[:, : len(names)] = values.clip(-_LARGEST, _LARGEST)
    return slots, padded


def _categories(known: Vocabulary, name: str, column: list[str]) -> Ints:
    """Past the limits, a category shares the slot of another."""
    own = known.texts.get(name, {})
    found = {value: own.get(value, -1) for value in set(column)}
    if unknown := [value for value, slot in found.items() if value and slot < 0]:
        shared = [*own.values()] or [s for text in known.texts.values() for s in text.values()]
        for value in unknown if shared else ():
            found[value] = shared[crc32(f"{name}={value}".encode()) % len(shared)]
    return np.fromiter(map(found.__getitem__, column), np.int64, len(column))


def _numbers(features: Features) -> tuple[list[str], Floats]:
    first = features.blocks[0]
    if first.kind == "numbers":
        return first.names, first.values
    return [], np.empty((len(first.values), 0))


def _texts(features: Features, keys: Sequence[str]) -> list[tuple[str, list[str]]]:
    columns = [
        pair
        for kind, names, values in features.blocks
        if kind == "texts"
        for pair in zip(names, values.T.tolist(), strict=True)
    ]
    return [*columns, (_KEY, list(keys))] if any(keys) else columns
