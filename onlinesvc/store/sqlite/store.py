"""Spaces in a SQLite file."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from onlinesvc.errors import AlreadyExists, Error, InvalidInput, Unavailable
from onlinesvc.store import turns
from onlinesvc.store.contract import Changes, Commit, Conflict, Fault, Snapshot, Store
from onlinesvc.store.inbox import Inbox
from onlinesvc.store.sqlite import index, old_index
from onlinesvc.store.sqlite import records as table
from onlinesvc.store.sqlite.database import Database
from onlinesvc.store.sqlite.packing import unpacked

# A space with no name is being loaded or erased, and may be erased by anyone once it is due.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS spaces (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    version TEXT,
    due REAL,
    queue TEXT NOT NULL DEFAULT '',
    turn_ends REAL NOT NULL DEFAULT 0
)"""
_LEASE = 120  # seconds after which an abandoned load may be erased


class SqliteStore(Store):
    def __init__(self, url: str, create: bool = True) -> None:
        file = url.removeprefix("sqlite:///")
        if file in (url, "", ":memory:"):
            raise InvalidInput("write sqlite:///FILE, or sqlite:////FOLDER/FILE for a full path")
        self._index = index.Index()
        self._turns = turns.Turns(self._queue)
        schema = ";".join([_SCHEMA, table.SCHEMA, index.SCHEMA])
        self._file = Database(Path(file).expanduser().resolve(), schema, create, self._index.forget)

    def read(self, space: str, records: Sequence[str] = (), ids: Sequence[str] = ()) -> Snapshot:
        def work(db: Connection) -> Snapshot:
            row = db.execute(
                "SELECT number, version FROM spaces WHERE name = ?", (space,)
            ).fetchone()
            if row is None:
                return Snapshot(None, time.time(), [None] * len(records), [0] * len(ids))
            number, version = row
            values, places = table.get(db, number, records), self._index.get(db, number, ids)
            return Snapshot(version, time.time(), values, places)

        return self._file.read(work)

    def commit_all(self, commits: Sequence[Commit]) -> list[Snapshot | Exception]:
        return self._file.write_all([(self._work(*c), c.changes.frees_room) for c in commits])

    def _work(
        self, space: str, version: str | None, changes: Changes
    ) -> Callable[[Connection], Snapshot]:
        fresh, turn = turns.new_token(), self._turns.token(space)
        places = {**dict.fromkeys(changes.dropped_ids, 0), **changes.ids, **changes.new_ids}
        new = list(changes.new_ids)

        def work(db: Connection) -> Snapshot:
            now = time.time()
            number, current, queue, turn_ends = db.execute(
                "SELECT number, version, queue, turn_ends FROM spaces WHERE name = ?", (space,)
            ).fetchone() or (None, None, "", 0)
            if current != version or not turns.Queue(queue, turn_ends).admits(turn, now):
                raise Conflict
            if number is None:
                number = _add_space(db, space, None)
            self._index.put(db, number, places, new)
            db.execute(
                "UPDATE spaces SET version = ?, due = ? WHERE number = ?",
                (fresh, changes.due, number),
            )
            table.drop(db, number, changes.dropped_records)
            if changes.dropped_ids:  # large records shrink then, and in place would keep their page
                table.drop(db, number, list(changes.records), least=4096)
            table.put(db, number, changes.records)
            return Snapshot(fresh, now)

        return work

    def turn(self, space: str, renew: bool = False) -> AbstractContextManager[None]:
        return self._turns.take(space, renew)

    def spaces(self) -> dict[str, float | None]:
        # One row, as in records.py. `quote` keeps every digit of a time, where JSON keeps 15.
        query = (
            "SELECT json_group_object(name, json(lower(quote(due)))) FROM spaces"
            " WHERE name IS NOT NULL"
        )
        found: dict[str, float | None] = self._file.read(lambda db: unpacked(db, query))
        return found

    def delete(self, space: str) -> bool:
        existed = self._file.write(partial(_unname, space), frees_room=True)
        self._sweep()
        return existed

    def dump(self, space: str) -> Iterator[Changes]:
        with self._file.snapshot() as db:
            row = db.execute("SELECT number, due FROM spaces WHERE name = ?", (space,)).fetchone()
            if row:
                number, due = row
                yield Changes(due=due)
                yield from (Changes(piece, due=due) for piece in table.pieces(db, number))
                yield from (
                    Changes(ids=piece, due=due) for piece in index.Index().pieces(db, number)
                )

    def load(self, space: str, pieces: Iterable[Changes], replace: bool) -> None:
        """Fill a nameless space in short transactions, so that others go on, then name it."""
        number = self._file.write(lambda db: _add_space(db, None, time.time() + _LEASE))
        due = None

        def renew(db: Connection) -> None:
            lease = "UPDATE spaces SET due = ? WHERE number = ? AND due > 0"
            if not db.execute(lease, (time.time() + _LEASE, number)).rowcount:
                raise Unavailable(f'the unfinished copy of "{space}" was cleared away; try again')

        def add(piece: Changes, db: Connection) -> None:
            renew(db)
            table.put(db, number, piece.records)
            self._index.put(db, number, dict(piece.ids))

        def swap(db: Connection) -> None:
            if (
                not replace
                and db.execute("SELECT 1 FROM spaces WHERE name = ?", (space,)).fetchone()
            ):
                raise AlreadyExists(f'"{space}" is in the store already')
            renew(db)
            _unname(space, db)
            db.execute(
                "UPDATE spaces SET name = ?, version = ?, due = ? WHERE number = ?",
                (space, turns.new_token(), due, number),
            )

        try:
            for piece in pieces:
                self._file.write(partial(add, piece))
                due = piece.due
            self._file.write(swap)
        finally:
            with suppress(Error):  # the next delete or load sweeps too
                self._sweep(number)

    def drop_old_index(self, space: str, version: str) -> None:
        def step(db: Connection) -> bool:
            query = "SELECT number FROM spaces WHERE name = ? AND version = ?"
            if not (row := db.execute(query, (space, version)).fetchone()):
                raise Conflict
            return old_index.erase_some(db, row[0])

        while self._file.write(step, frees_room=True):
            pass

    def inbox(self) -> Inbox | None:
        return None

    def probe(self) -> Fault | None:
        return self._file.probe(table.try_room)

    def describe(self) -> dict[str, str]:
        return {
            "store": "sqlite",
            "address": str(self._file.path),
            "version": sqlite3.sqlite_version,
            "persistence": "every commit is synced to disk",
        }

    def close(self) -> None:
        self._file.close()

    def _queue(self, space: str, token: str, wanted: bool) -> bool:
        def work(db: Connection) -> bool:
            query = "SELECT queue, turn_ends FROM spaces WHERE name = ?"
            if not (before := db.execute(query, (space,)).fetchone()):
                return True
            after = turns.Queue(*before).after(token, wanted, time.time())
            if after != before:
                update = "UPDATE spaces SET queue = ?, turn_ends = ? WHERE name = ?"
                db.execute(update, (*after, space))
            return after.first == token

        return self._file.write(work, frees_room=True)  # or such a commit could not get its turn

    def _sweep(self, loaded: int | None = None) -> None:
        """Erase the nameless spaces that are due, a little at a time."""

        def step(db: Connection) -> bool:
            row = db.execute(
                "SELECT number FROM spaces WHERE name IS NULL AND (due < ? OR number = ?)",
                (time.time(), loaded),
            ).fetchone()
            if row:
                db.execute("UPDATE spaces SET due = 0 WHERE number = ?", row)
                if not (table.erase_some(db, row[0]) or self._index.erase_some(db, row[0])):
                    db.execute("DELETE FROM spaces WHERE number = ?", row)
            return row is not None

        while self._file.write(step, frees_room=True):
            pass


def _add_space(db: Connection, name: str | None, due: float | None) -> int:
    number = db.execute("INSERT INTO spaces (name, due) VALUES (?, ?)", (name, due)).lastrowid
    assert number is not None
    return number


def _unname(space: str, db: Connection) -> bool:
    return (
        db.execute("UPDATE spaces SET name = NULL, due = 0 WHERE name = ?", (space,)).rowcount > 0
    )
