"""The state of each key: one record, read and written only when an event has that key.

A store cannot list its records, so a directory has the keys in the order that they came.
"""

from collections.abc import Sequence
from itertools import compress
from operator import not_

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.types import Floats, Ints, Keys, State
from onlinesvc.engine import checkpoints, states
from onlinesvc.engine.head import Counts, Head
from onlinesvc.engine.layouts import Layouts
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.errors import Exhausted

PREFIX = "key:"
UNLEARNED = b"\0"  # a key that has only been predicted for
_DIRECTORY, _CHUNK = "keys:", 128  # keys in each of its records


class KeyStates:
    """Those of one batch."""

    def __init__(
        self, plan: Plan, records: Records, head: Head, state: State, keys: Sequence[str]
    ) -> None:
        self._plan, self._records, self._layouts = plan, records, Layouts(records, head)
        self._past = head.past
        given = list(dict.fromkeys(keys))
        spelled = plan.key_names(given)
        distinct = [name for name in dict.fromkeys(spelled) if name]
        rows = dict(zip(distinct, range(len(distinct)), strict=True)) | {"": -1}
        if spelled != given:
            rows = dict(zip(given, map(rows.__getitem__, spelled), strict=True))
        self._names = list(map(PREFIX.__add__, distinct))
        self._stored = records.get(self._names)
        of_event = np.fromiter(map(rows.__getitem__, keys), np.int64, len(keys))
        self.keys = Keys(self._rows(state), of_event)

    def _rows(self, state: State) -> Floats:
        plan = self._plan
        rows = plan.learner.start_keys(state, len(self._stored))
        sizes = np.fromiter(map(len, self._stored), np.int64, len(self._stored))
        self._segments = np.full(len(sizes), -1.0)  # in which each was last saved
        for size in set(sizes[sizes > len(UNLEARNED)].tolist()):
            these = np.flatnonzero(sizes == size)
            numbers, saved = states.unpack(list(map(self._stored.__getitem__, these.tolist())))
            self._segments[these], saved = saved[:, -1], saved[:, :-1]
            current = self._segments[these] >= self._past.keys_since
            for number in set(numbers[current].tolist()):
                layout = self._layouts.find(number, plan.key_state)
                alike = current & (numbers == number)
                found = saved if alike.all() else saved[alike]
                if layout is not plan.key_state:
                    found = plan.learner.reshape_keys(states.stored(found, layout, plan), state)
                rows[these[alike]] = found
        return rows

    def unknown(self) -> list[str]:
        return list(compress(self._names, map(not_, self._stored)))

    def count_new(self, counts: Counts) -> None:
        """Count new keys when they are predicted for, so that feedback is never refused."""
        new = self.unknown()
        if counts.keys + len(new) > limits.KEYS:
            raise Exhausted(
                f"pool {names.quoted(self._plan.name)} has {counts.keys:,} keys, and the limit is "
                f"{limits.KEYS:,}. A key names a series that recurs, not an event"
            )
        enter(self._records, counts.keys, [name.removeprefix(PREFIX) for name in new])
        counts.keys += len(new)
        self._records.put(dict.fromkeys(new, UNLEARNED))

    def save(self, rows: Floats, learned: Ints) -> None:
        """Those of the keys whose events were `learned`."""
        names, segment = self._names, self._past.newest
        changed = np.zeros(len(names) + 1, bool)
        changed[self.keys.of_event[learned]] = True
        changed = changed[:-1]
        if first := np.flatnonzero(changed & (self._segments < segment)).tolist():
            earlier = {names[at]: self._stored[at] or UNLEARNED for at in first}
            checkpoints.log_keys(self._records, self._past, earlier)
        packed = states.pack(self._layouts.declare("key", self._plan.key_state), rows, segment)
        saved = zip(names, packed, strict=True)
        self._records.put(dict(saved if changed.all() else compress(saved, changed.tolist())))


def enter(records: Records, count: int, new: Sequence[str]) -> None:
    """Add keys to a directory that has `count`."""
    if new:
        start = count - count % _CHUNK
        keys = [*listed(records, start, count), *new]
        for at in range(0, len(keys), _CHUNK):
            text = "\n".join(keys[at : at + _CHUNK])  # keys have no control characters
            records.put({f"{_DIRECTORY}{(start + at) // _CHUNK}": text.encode()})


def listed(records: Records, start: int, end: int) -> list[str]:
    """The keys at these positions in the directory."""
    stored = records.get([f"{_DIRECTORY}{n}" for n in range(start // _CHUNK, -(-end // _CHUNK))])
    return b"\n".join(stored).decode().split("\n")[start % _CHUNK :][: end - start]
