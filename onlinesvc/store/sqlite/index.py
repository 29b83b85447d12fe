"""The index from ids to places.

In one B-tree, a thousand random ids would rewrite a thousand pages. So a commit appends its ids to
a journal as one row, each process keeps the journal as a dict, and a long one is merged into runs.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, filterfalse, islice, repeat
from sqlite3 import Connection

import orjson

from onlinesvc.store.contract import Taken
from onlinesvc.store.pieces import IDS
from onlinesvc.store.sqlite import runs
from onlinesvc.store.sqlite.packing import pack

# A row's places are a JSON object, in which 0 drops an id. A row with none marks a merge.
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS journal (
    space INTEGER NOT NULL, step INTEGER NOT NULL, places TEXT, UNIQUE (space, step)
);
{runs.SCHEMA}"""

JOURNAL = 130_000  # entries at which a space's journal is merged; twice this bounds all of them


class _View:
    """What this process knows of one space."""

    def __init__(self, space: int) -> None:
        self.step = 0  # the last row of the journal that is in `recent`
        self.entries = 0  # in the journal, with repeats
        self.recent: dict[str, int] = {}
        self.runs = runs.Runs(space)

    def get(self, db: Connection, ids: Sequence[str]) -> list[int]:
        older = list(filterfalse(self.recent.__contains__, ids))
        settled = self.runs.get(db, older) if older else {}
        return list(map(self.recent.get, ids, map(settled.get, ids, repeat(0))))


class Index:
    """Use it inside a transaction, and call `forget` if that is rolled back."""

    def __init__(self) -> None:
        self._views: dict[int, _View] = {}
        self._entries = 0  # over all views

    def forget(self) -> None:
        self._views, self._entries = {}, 0

    def get(self, db: Connection, space: int, ids: Sequence[str]) -> list[int]:
        return self._view(db, space).get(db, ids) if ids else []

    def put(
        self, db: Connection, space: int, places: dict[str, int], new: Sequence[str] = ()
    ) -> None:
        """A place of 0 drops the id. Writes nothing if any of `new` is held already."""
        if not places:
            return
        view = self._view(db, space)
        if any(view.get(db, new)):
            raise Taken
        self._append(db, space, view, places)
        if view.entries >= JOURNAL:
            self._merge(db, space)
        elif self._entries >= 2 * JOURNAL:
            self._merge(db, max(self._views, key=lambda other: self._views[other].entries))

    def pieces(self, db: Connection, space: int) -> Iterator[dict[str, int]]:
        recent = self._view(db, space).recent
        held = compress(recent.items(), recent.values())
        while piece := dict(islice(held, IDS)):
            yield piece
        for piece in runs.pieces(db, space):
            for name in list(filter(recent.__contains__, piece)):
                del piece[name]
            yield piece

    def erase_some(self, db: Connection, space: int) -> bool:
        """Remove as much of a space's index as is quick, and say whether there was any."""
        if view := self._views.pop(space, None):
            self._entries -= view.entries
        return _clear_journal(db, space) or runs.erase_some(db, space)

    def _view(self, db: Connection, space: int) -> _View:
        """The view, caught up with what other processes have written."""
        view = self._views.get(space) or self._views.setdefault(space, _View(space))
        for step, places in db.execute(
            "SELECT step, places FROM journal WHERE space = ? AND step > ? ORDER BY step",
            (space, view.step),
        ).fetchall():
            self._note(db, view, step, places and orjson.loads(places))
        return view

    def _append(
        self, db: Connection, space: int, view: _View, places: Mapping[str, int] | None
    ) -> None:
        step = view.step + 1
        db.execute("INSERT INTO journal VALUES (?, ?, ?)", (space, step, places and pack(places)))
        self._note(db, view, step, places)

    def _note(
        self, db: Connection, view: _View, step: int, places: Mapping[str, int] | None
    ) -> None:
        if places:
            view.recent.update(places)
        else:
            view.runs.refresh(db)
            view.recent = {}
        change = len(places) if places else -view.entries
        view.entries += change
        self._entries += change
        view.step = step

    def _merge(self, db: Connection, space: int) -> None:
        view = self._view(db, space)
        if not _clear_journal(db, space):  # another process has erased the space
            self._entries -= self._views.pop(space).entries
            return
        if view.recent:
            view.runs.merge(db, view.recent)
        self._append(db, space, view, None)


def _clear_journal(db: Connection, space: int) -> bool:
    return db.execute("DELETE FROM journal WHERE space = ?", (space,)).rowcount > 0
