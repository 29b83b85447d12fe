"""Records, many to a statement.

Python gives up the interpreter lock at each row of a result and each step of `executemany`, and
beside a busy thread may wait 5 ms to get it back. So rows go in as one VALUES and come out as one.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from sqlite3 import Connection

import orjson

from onlinesvc.store.pieces import of_records

SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    space INTEGER NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (space, name)
)"""

_CHUNK = 64
_LARGE = 4096  # bytes: half a page


def get(db: Connection, space: int, names: Sequence[str]) -> list[bytes | None]:
    values: list[bytes | None] = []
    for start in range(0, len(names), _CHUNK):
        chunk = names[start : start + _CHUNK]
        values += db.execute(_select(len(chunk)), (space, *chunk)).fetchone()
    return values


def put(db: Connection, space: int, records: Mapping[str, bytes]) -> None:
    flat = chain.from_iterable(records.items())
    while chunk := tuple(islice(flat, 2 * _CHUNK)):
        db.execute(_upsert(len(chunk) // 2), (space, *chunk))


def drop(db: Connection, space: int, names: Sequence[str], least: int = 0) -> None:
    """Remove those of the records that have at least so many bytes."""
    db.execute(
        "DELETE FROM records WHERE space = ? AND name IN (SELECT value FROM json_each(?))"
        " AND length(records.value) >= ?",
        (space, orjson.dumps(names).decode(), least),
    )


def drop_shrinking(db: Connection, space: int, records: Mapping[str, bytes]) -> None:
    """A large record that is replaced in place by a small one would keep a page to itself."""
    drop(db, space, [name for name, value in records.items() if len(value) < _LARGE], _LARGE)


def pieces(db: Connection, space: int) -> Iterator[dict[str, bytes]]:
    return of_records(db.execute("SELECT name, value FROM records WHERE space = ?", (space,)))


def erase_some(db: Connection, space: int) -> bool:
    """Remove as many of a space's records as is quick, and say whether there were any."""
    some = "SELECT rowid FROM records WHERE space = ? LIMIT 1000"
    return db.execute(f"DELETE FROM records WHERE rowid IN ({some})", (space,)).rowcount > 0


def try_room(db: Connection, size: int) -> None:
    """Write so many bytes and take them out again. No space has the number 0."""
    db.execute("INSERT INTO records VALUES (0, '', randomblob(?))", (size,))
    db.execute("DELETE FROM records WHERE space = 0")


@cache
def _select(count: int) -> str:
    one = "(SELECT value FROM records WHERE space = ?1 AND name = ?{})"
    return "SELECT " + ",".join(one.format(n + 2) for n in range(count))


@cache
def _upsert(count: int) -> str:
    rows = ",".join(["(?1,?,?)"] * count)
    # OR FAIL spares SQLite a statement journal; any failure rolls back the whole transaction.
    return (
        f"INSERT OR FAIL INTO records VALUES {rows}"
        " ON CONFLICT (space, name) DO UPDATE SET value = excluded.value"
    )
