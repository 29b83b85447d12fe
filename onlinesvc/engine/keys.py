"""The state of each key: one record, read and written only when an event has that key."""

from collections.abc import Sequence
from itertools import compress
from operator import not_

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.types import Floats, Keys, State
from onlinesvc.engine import states
from onlinesvc.engine.head import Counts
from onlinesvc.engine.layouts import Layouts
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.errors import Exhausted

PREFIX = "key:"
UNLEARNED = b"\0"  # a key that has only been predicted for


class KeyStates:
    """Those of one batch."""

    def __init__(
        self, plan: Plan, records: Records, layouts: Layouts, state: State, keys: Sequence[str]
    ) -> None:
        self._plan, self._records, self._layouts = plan, records, layouts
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
        for size in set(sizes[sizes > len(UNLEARNED)].tolist()):
            these = np.flatnonzero(sizes == size)
            numbers, saved = states.unpack(list(map(self._stored.__getitem__, these.tolist())))
            for number in set(numbers.tolist()):
                alike, layout = numbers == number, self._layouts.find(number, plan.key_state)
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
        counts.keys += len(new)
        self._records.put(dict.fromkeys(new, UNLEARNED))

    def save(self, rows: Floats) -> None:
        packed = states.pack(self._layouts.declare("key", self._plan.key_state), rows)
        self._records.put(dict(zip(self._names, packed, strict=True)))
