"""Taking keys back to a checkpoint by the undo logs, and correcting the logs that come after it.

A segment's log has the keys of all events that were learned in it. No correction moves an event to
another segment, so relearning changes only the states in a log. Even of those, it changes none that
a later pass would start from: a key's first entry since the checkpoint is its state there.
"""

from copy import copy

from onlinesvc.engine import checkpoints
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.head import Past
from onlinesvc.engine.records import Records

Rows = dict[str, bytes]  # keys' records, by name


class UndoLogs:
    """Those from one checkpoint on, as a pass has read them."""

    def __init__(self, first: int) -> None:
        self._first = first
        self._segment, self._part = first, 0  # the next to read
        self._uncorrected: dict[str, tuple[int, Rows]] = {}  # by record, with its segment
        self.corrected: dict[str, bytes] = {}

    def undo(self, live: Records, past: Past, keys: Rows) -> None:
        """Add to `keys` those that it lacks and that have changed, as they were at first."""
        for segment in range(self._segment, past.newest + 1):
            closed = segment < past.newest
            end = checkpoints.read(live, segment + 1).undo_before if closed else past.undo
            start = self._part if segment == self._segment else 0
            for name in checkpoints.undo_names(segment, end, start):
                rows = decode(live.one(name), Rows)
                keys |= {key: row for key, row in rows.items() if key not in keys}
                if segment > self._first:
                    self._uncorrected[name] = segment, rows
        self._segment, self._part = past.newest, past.undo

    def correct(self, segment: int, keys: Rows) -> None:
        """Call it before replaying the events behind the records that have been read."""
        for name in [name for name, (its, _) in self._uncorrected.items() if its == segment]:
            _, rows = self._uncorrected.pop(name)
            if (right := {key: keys[key] for key in rows}) != rows:
                self.corrected[name] = encode(right)

    def copy(self) -> "UndoLogs":
        other = copy(self)
        other._uncorrected, other.corrected = dict(self._uncorrected), dict(self.corrected)
        return other
