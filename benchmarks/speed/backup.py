"""Backup and restore on each store, beside the store's own copy of the whole database."""

import random
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import Line, rate
from onlinesvc.store.archive import Archive, backup
from onlinesvc.store.contract import Changes, Store
from onlinesvc.store.urls import open_store
from tests.redis_servers import RedisServer

SIZES = (10_000, 100_000, 1_000_000)  # pending events


def pending(events: int) -> Iterator[Changes]:
    """260 bytes for each: about what its ticket, id and entry in the index take."""
    draw = random.Random(events)
    for first in range(0, events, 10_000):
        numbers = range(first + 1, first + 10_001)
        yield Changes(
            {f"tickets:{n}": draw.randbytes(16 * 260) for n in numbers[::16]},
        )


def copy_sqlite(path: Path) -> None:
    copy = path.with_suffix(".copy")
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
    copy.unlink()


def restore(file: Path, store: Store) -> None:
    with file.open("rb") as opened:
        Archive(opened).restore(store, replace=True)


def lines() -> Iterator[Line]:
    for events in SIZES:
        timed = partial(rate, amount=events, repeats=1 if events == SIZES[-1] else 3)
        with tempfile.TemporaryDirectory() as name, RedisServer(Path(name) / "redis") as redis:
            file, database = Path(name) / "backup", Path(name) / "store.db"
            with closing(open_store(f"sqlite:///{name}/seed.db")) as seed:
                seed.load("pool:bench", pending(events), replace=False)
                backup(seed, file)
            for kind, url, peer, copy in [
                (
                    "SQLite",
                    f"sqlite:///{database}",
                    "SQLite's page copy",
                    partial(copy_sqlite, database),
                ),
                ("Redis", redis.url, "SAVE, which blocks Redis", partial(redis.call, "SAVE")),
            ]:
                with closing(open_store(url)) as store:
                    what = f"{events:,} pending events, {kind}"
                    yield Line(f"restore, {what}", timed(partial(restore, file, store)), "events/s")
                    ours = timed(partial(backup, store, file))
                    yield Line(f"backup, {what}", ours, "events/s", peer, timed(copy))
