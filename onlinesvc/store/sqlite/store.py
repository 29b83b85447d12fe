"""Spaces in a SQLite file."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection

import orjson

from onlinesvc.errors import AlreadyExists, Error, InvalidInput, Unavailable
from onlinesvc.store import turns
from onlinesvc.store.contract import Changes, Commit, Conflict, Fault, Snapshot, Store
from onlinesvc.store.inbox import Inbox
from onlinesvc.store.sqlite import old_index
from onlinesvc.store.sqlite import records as table
from onlinesvc.store.sqlite.database import Database
from onlinesvc.store.sqlite.groups import Job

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
        self._turns = turns.Turns(self._queue)
        self._file = Database(
            Path(file).expanduser().resolve(), f"{_SCHEMA};{table.SCHEMA}", create
        )

    def read(self, space: str, records: Sequence[str] = ()) -> Snapshot:
        def work(db: Connection) -> Snapshot:
            number, version, _ = _find(db, space)
            return Snapshot(version, time.time(), table.get(db, number, records))

        return self._file.read(work)

    def commit_all(self, commits: Sequence[Commit]) -> list[Snapshot | Exception]:
        fresh, held = turns.new_token(), self._turns.held
        jobs = [
            Job(partial(_commit, it, held(it.space), fresh), it.changes.frees_room)
            for it in commits
        ]
        results = self._file.write_all(jobs)
        self._turns.note(commits, results)
        return results

    def turn(
        self, space: str, renew: bool = False, once: bool = False
    ) -> AbstractContextManager[Snapshot]:
        return self._turns.take(space, renew, once)

    def spaces(self) -> dict[str, float | None]:
        # One row, as in records.py. `quote` keeps every digit of a time, where JSON keeps 15.
        query = (
            "SELECT json_group_object(name, json(lower(quote(due)))) FROM spaces"
            " WHERE name IS NOT NULL"
        )
        found: dict[str, float | None] = orjson.loads(
            self._file.read(lambda db: db.execute(query).fetchone()[0])
        )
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

        def swap(db: Connection) -> None:
            if not replace and _find(db, space)[0]:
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
            number, current, _ = _find(db, space)
            if current != version:
                raise Conflict
            return old_index.erase_some(db, number)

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

    def _queue(self, space: str, token: str, wanted: bool) -> Snapshot | None:
        def work(db: Connection) -> Snapshot | None:
            (number, version, before), now = _find(db, space), time.time()
            if (after := before.after(token, wanted, now)) != before:
                update = "UPDATE spaces SET queue = ?, turn_ends = ? WHERE number = ?"
                db.execute(update, (*after, number))
            return Snapshot(version, now) if after.first == token else None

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
                if not (table.erase_some(db, row[0]) or old_index.erase_some(db, row[0])):
                    db.execute("DELETE FROM spaces WHERE number = ?", row)
            return row is not None

        while self._file.write(step, frees_room=True):
            pass


def _find(db: Connection, space: str) -> tuple[int, str | None, turns.Queue]:
    """A space's number, version and queue. A missing one has the number 0."""
    query = "SELECT number, version, queue, turn_ends FROM spaces WHERE name = ?"
    number, version, tokens, ends = db.execute(query, (space,)).fetchone() or (0, None, "", 0)
    return number, version, turns.Queue(tokens, ends)


def _commit(commit: Commit, turn: turns.Turn, fresh: str, db: Connection) -> Snapshot:
    (number, version, queue), now = _find(db, commit.space), time.time()
    if version != commit.version or not queue.admits(turn.token, now):
        raise Conflict
    number, changes = number or _add_space(db, commit.space, None), commit.changes
    if turn.once:
        queue = queue.after(turn.token, False, now)
    db.execute(
        "UPDATE spaces SET version = ?, due = ?, queue = ?, turn_ends = ? WHERE number = ?",
        (fresh, changes.due, *queue, number),
    )
    if changes.dropped_records:  # events are being discarded, which is also when records shrink
        table.drop(db, number, changes.dropped_records)
        table.drop_shrinking(db, number, changes.records)
    table.put(db, number, changes.records)
    return Snapshot(fresh, now)


def _add_space(db: Connection, name: str | None, due: float | None) -> int:
    number = db.execute("INSERT INTO spaces (name, due) VALUES (?, ?)", (name, due)).lastrowid
    assert number is not None
    return number


def _unname(space: str, db: Connection) -> bool:
    return (
        db.execute("UPDATE spaces SET name = NULL, due = 0 WHERE name = ?", (space,)).rowcount > 0
    )
