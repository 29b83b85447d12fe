"""The index of ids in the stores that release 0.1.0 wrote."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from onlinesvc.cli.backup import backup, restore
from onlinesvc.errors import Refused
from onlinesvc.store.contract import Conflict
from onlinesvc.store.redis.keys import keys
from onlinesvc.v1.stored_pb2 import Config
from tests.redis_servers import RedisServer
from tests.store.spaces import gather, numbered, write

SPACE, OTHER, MANY = "pool:review", "pool:held", 25_000


def unpack(name, folder):
    packed = Path(__file__).parents[1] / f"format/v1/{name}.xz"
    (folder / name).write_bytes(lzma.decompress(packed.read_bytes()))


def old_sqlite(folder):
    unpack("pools.db", folder)
    with closing(sqlite3.connect(folder / "pools.db", isolation_level=None)) as db:

        def number(space):
            return db.execute("SELECT number FROM spaces WHERE name = ?", (space,)).fetchone()[0]

        def entries(space):
            return db.execute(
                "SELECT (SELECT count(*) FROM journal WHERE space = ?1)"
                " + (SELECT count(*) FROM runs WHERE space = ?1)"
                " + (SELECT count(*) FROM ids WHERE run = ?1)"
                " + (SELECT count(*) FROM filters WHERE run = ?1)",
                (numbers[space],),
            ).fetchone()[0]

        numbers = {space: number(space) for space in (SPACE, OTHER)}
        run = (numbers[SPACE], MANY)
        db.execute("INSERT INTO runs VALUES (?1, ?1, ?2)", run)
        db.execute("INSERT INTO filters VALUES (?1, zeroblob(?2))", run)
        db.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)"
            " INSERT INTO ids SELECT ?1, i, i FROM n",
            run,
        )
        yield f"sqlite:///{folder}/pools.db", entries


def old_redis(folder):
    unpack("dump.rdb", folder)
    with RedisServer(folder, "--appendonly", "no") as server:

        def entries(space):
            return sum(field[0] < 0xFE for field in server.call("HKEYS", keys(space).data))

        server.call("HSET", keys(SPACE).data, "é", 1, *range(2 * MANY))
        yield server.url, entries


@pytest.fixture(params=[old_sqlite, old_redis])
def old(request, tmp_path):
    yield from request.param(tmp_path)


def test_an_old_index_goes_only_at_the_given_version_and_takes_nothing_with_it(old, opened):
    store, entries = opened(old[0]), old[1]
    version, before, others = store.read(SPACE).version, gather(store.dump(SPACE)), entries(OTHER)
    with pytest.raises(Conflict):
        store.drop_old_index(SPACE, "before a restore")
    assert entries(SPACE) >= MANY
    for _ in range(2):
        store.drop_old_index(SPACE, version)
        assert (entries(SPACE), entries(OTHER)) == (0, others)
    assert (store.read(SPACE).version, gather(store.dump(SPACE))) == (version, before)
    assert store.delete(OTHER)
    assert entries(OTHER) == 0 < others


def test_a_backup_fails_if_ids_go_while_it_copies_their_pool(server, opened):
    store = opened(server.url)
    version = write(store, records=numbered(2000))
    server.call("HSET", keys("p").data, "id", 1)
    pieces = store.dump("p")
    next(pieces)
    store.drop_old_index("p", version)
    with pytest.raises(Refused, match="during its backup"):
        list(pieces)


def test_a_new_space_has_no_old_index(store):
    store.drop_old_index("p", write(store, records={"a": b"1"}))
    assert store.read("p", ["a"]).records == [b"1"]


def test_release_0_1_0_can_serve_nothing_that_was_stored_without_its_index(tmp_path, opened):
    """It refuses a file, or a pool's `config`, with any version but 1."""
    unpack("backup", tmp_path)
    url, again = f"sqlite:///{tmp_path}/new.db", tmp_path / "again"
    for command, file in ((restore, tmp_path / "backup"), (backup, again)):
        assert CliRunner().invoke(command, [str(file), "--store", url]).exit_code == 0
    assert Config.FromString(opened(url).read(SPACE, ["config"]).records[0]).format == 2
    assert again.read_bytes().startswith(b"onlinesvc backup 2\n")
    with closing(sqlite3.connect(tmp_path / "new.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
