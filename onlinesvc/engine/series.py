"""The state of each key: one record, read and written only when an event has that key."""

from collections.abc import Sequence

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.learner import Floats, Keys, Shape, State
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.errors import Exhausted
from onlinesvc.v1.service_pb2 import Counts

_PREFIX = "k:"
_UNLEARNED = b"\0"  # a key that has been predicted for. Otherwise: the pool's shape, then the row


class Series:
    """The keys of one batch."""

    def __init__(self, plan: Plan, records: Records, state: State, keys: Sequence[str]) -> None:
        self._plan, self._records = plan, records
        distinct = dict.fromkeys(keys)
        distinct.pop("", None)
        numbers = dict(zip(distinct, range(len(distinct)), strict=True))
        numbers[""] = -1
        self._names = list(map(_PREFIX.__add__, distinct))
        self._stored = records.get(self._names)
        of_event = np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))
        self.keys = Keys(self._rows(state), of_event)

    def _rows(self, state: State) -> Floats:
        learner, shape = self._plan.learner, self._plan.shape
        rows = np.full((len(self._stored), learner.key_width(shape)), np.nan)
        sizes = np.fromiter(map(len, self._stored), np.int64, len(self._stored))
        for size in np.unique(sizes[sizes > len(_UNLEARNED)]).tolist():
            these = np.flatnonzero(sizes == size)
            data = b"".join(map(self._stored.__getitem__, these.tolist()))
            saved = np.frombuffer(data, "<f8").reshape(len(these), -1)
            ages = saved[:, 0] + saved[:, 1]  # shapes only grow, so their sum tells them apart
            for age in np.unique(ages):
                alike = slice(None) if ages.min() == ages.max() else ages == age
                old, part = Shape(*map(int, saved[alike][0, :2])), saved[alike, 2:]
                rows[these[alike]] = part if old == shape else learner.grow_keys(state, part, old)
        return rows

    def unknown(self) -> list[str]:
        if all(self._stored):
            return []
        return [name for name, data in zip(self._names, self._stored, strict=True) if not data]

    def admit(self, counts: Counts) -> None:
        """Count new keys when they are predicted for, so that feedback is never refused."""
        new = self.unknown()
        if counts.keys + len(new) > limits.KEYS:
            raise Exhausted(
                f"pool {names.quoted(self._plan.name)} has {counts.keys:,} keys, and the limit is "
                f"{limits.KEYS:,}. A key names a series that recurs, not an event"
            )
        counts.keys += len(new)
        self._records.put(dict.fromkeys(new, _UNLEARNED))

    def save(self, rows: Floats) -> None:
        saved = np.empty((len(rows), 2 + rows.shape[1]), "<f8")
        saved[:, :2], saved[:, 2:] = self._plan.shape, rows
        packed = saved.view(f"V{saved.shape[1] * 8}")[:, 0].tolist()
        self._records.put(dict(zip(self._names, packed, strict=True)))
