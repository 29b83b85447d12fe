"""The settled part of a space's index: ids kept in runs, by when they came.

An id is in at most one run. One run is open to new ids; once large it is sealed with a filter and
only shrinks. Ids tend to leave in the order they came, so a merge rewrites few runs.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from sqlite3 import Connection

import numpy as np

from onlinesvc.store.pieces import IDS
from onlinesvc.store.sqlite import filters
from onlinesvc.store.sqlite.packing import pack, unpacked

SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    run INTEGER PRIMARY KEY AUTOINCREMENT, space INTEGER NOT NULL, size INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS runs_by_space ON runs (space);
CREATE TABLE IF NOT EXISTS filters (run INTEGER PRIMARY KEY, words BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS ids (
    run INTEGER, id TEXT, place INTEGER NOT NULL, PRIMARY KEY (run, id)
) WITHOUT ROWID"""

SEALED = 60_000  # ids at which a run is sealed; under a quarter of this it joins the open one


class Runs:
    def __init__(self, space: int) -> None:
        self._space = space
        self._open: int | None = None
        self._sealed: list[int] = []
        self._filters = np.empty((0, filters.WORDS), filters.WORD)  # a row for each sealed run

    def refresh(self, db: Connection) -> None:
        """Catch up with a merge."""
        known = dict(zip(self._sealed, self._filters, strict=True))
        runs = unpacked(
            db,
            "SELECT json_group_array(json_array(run, run IN (SELECT run FROM filters)))"
            " FROM runs WHERE space = ?",
            self._space,
        )
        sealed = [run for run, has_filter in runs if has_filter]
        rows = [known[run] if run in known else _filter(db, run) for run in sealed]
        self._filters = np.array(rows, filters.WORD).reshape(-1, filters.WORDS)
        self._sealed = sealed
        self._open = next((run for run, has_filter in runs if not has_filter), None)

    def get(self, db: Connection, ids: Sequence[str]) -> dict[str, int]:
        if not (suspects := self._suspects(ids)):
            return {}
        places: dict[str, int] = unpacked(
            db,
            "SELECT json_group_object(ids.id, place)"
            " FROM json_each(?) AS runs CROSS JOIN json_each(runs.value) AS wanted CROSS JOIN ids"
            " ON run = CAST(runs.key AS INTEGER) AND ids.id = wanted.value",
            pack({str(run): some for run, some in suspects.items()}),
        )
        return places

    def merge(self, db: Connection, places: Mapping[str, int]) -> None:
        """Set many places at once. A place of 0 drops the id."""
        sparse = []
        for run, ids in self._suspects(list(places)).items():
            removed = db.execute(
                "DELETE FROM ids WHERE run = ? AND id IN (SELECT value FROM json_each(?))",
                (run, pack(ids)),
            ).rowcount
            if removed and _resize(db, run, -removed) < SEALED // 4 and run != self._open:
                sparse.append(run)
        start = "INSERT INTO runs (space, size) VALUES (?, 0)"
        target = self._open or db.execute(start, (self._space,)).lastrowid
        assert target is not None
        added = db.execute(
            "INSERT OR FAIL INTO ids SELECT ?, key, value FROM json_each(?) ORDER BY key",
            (target, pack(dict(compress(places.items(), places.values())))),
        ).rowcount
        for run in sparse:
            move = "INSERT OR FAIL INTO ids SELECT ?, id, place FROM ids WHERE run = ?"
            added += db.execute(move, (target, run)).rowcount
            _erase(db, run)
        if _resize(db, target, added) >= SEALED:
            ids = unpacked(db, "SELECT json_group_array(id) FROM ids WHERE run = ?", target)
            db.execute("INSERT INTO filters VALUES (?, ?)", (target, filters.build(ids)))

    def _suspects(self, ids: Sequence[str]) -> dict[int, Sequence[str]]:
        """The runs that may hold any of the ids, and which."""
        sifted = filters.sift(self._filters, ids).items()
        suspects: dict[int, Sequence[str]] = {self._sealed[row]: some for row, some in sifted}
        if self._open:
            suspects[self._open] = ids
        return suspects


def pieces(db: Connection, space: int) -> Iterator[dict[str, int]]:
    rows = db.execute(
        "SELECT id, place FROM runs CROSS JOIN ids USING (run) WHERE space = ?", (space,)
    )
    while piece := rows.fetchmany(IDS):
        yield dict(piece)


def erase_some(db: Connection, space: int) -> bool:
    """Remove one of a space's runs, and say whether there was one."""
    row = db.execute("SELECT run FROM runs WHERE space = ?", (space,)).fetchone()
    if row:
        _erase(db, row[0])
    return row is not None


def _erase(db: Connection, run: int) -> None:
    for table in ("ids", "filters", "runs"):
        db.execute(f"DELETE FROM {table} WHERE run = ?", (run,))


def _resize(db: Connection, run: int, change: int) -> int:
    db.execute("UPDATE runs SET size = size + ? WHERE run = ?", (change, run))
    return int(db.execute("SELECT size FROM runs WHERE run = ?", (run,)).fetchone()[0])


def _filter(db: Connection, run: int) -> filters.Words:
    [words] = db.execute("SELECT words FROM filters WHERE run = ?", (run,)).fetchone()
    return np.frombuffer(words, filters.WORD)
