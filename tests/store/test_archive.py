import io
import tracemalloc

import pytest
from click.testing import CliRunner

from onlinesvc.cli.backup import backup, restore
from onlinesvc.errors import (
    AlreadyExists,
    Error,
    Exhausted,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
)
from onlinesvc.store import archive
from onlinesvc.store.contract import Changes
from onlinesvc.store.redis.keys import keys
from tests.redis_servers import RedisServer
from tests.store.spaces import durable, gather, numbered, write


@pytest.fixture
def source_url(tmp_path):
    return f"sqlite:///{tmp_path}/source.db"


@pytest.fixture
def source(source_url, opened):
    store = opened(source_url)
    write(store, "p", records={"state": b"\n\n\0", 'é"\\': b""}, due=1 / 3)
    write(store, "a pool with nothing")
    write(store, "model:trees", records={"model": b"trees"})
    return store


@pytest.fixture
def file(source, tmp_path):
    archive.backup(source, tmp_path / "backup")
    return tmp_path / "backup"


def contents(store):
    return {space: (due, gather(store.dump(space))) for space, due in store.spaces().items()}


def run(command, *args, **options):
    return (
        CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False, **options).output
    )


@durable
def test_a_store_moves_to_any_other_and_back(source, source_url, store, url, tmp_path, opened):
    write(source, "big", records=numbered(25_000))
    file, back = tmp_path / "backup", f"sqlite:///{tmp_path}/back.db"
    assert "3 pools and 1 model" in run(backup, file, "--store", source_url)
    assert "Restored 3 pools" in run(restore, file, env={"ONLINESVC_STORE": url})
    run(backup, file, "--store", url)
    run(restore, file, "--store", back)
    assert contents(source) == contents(store) == contents(opened(back))
    assert file.stat().st_mode & 0o777 == 0o600


@durable
def test_one_clash_stops_the_whole_restore(file, store, url):
    write(store, "p", records={"mine": b"1"})
    before = contents(store)
    with pytest.raises(AlreadyExists, match=r"already has p;.*--replace"):
        run(restore, file, "--store", url)
    assert contents(store) == before


@durable
def test_replacing_keeps_other_pools_and_their_models(source, file, store, url):
    write(store, "p", records={"mine": b"1"})
    write(store, "other")
    write(store, "model:stumps", records={"model": b"stumps"})
    run(restore, file, "--store", url, "--replace")
    assert contents(store) == contents(source) | {
        "other": (None, {}),
        "model:stumps": (None, {"model": b"stumps"}),
    }


@durable
def test_a_model_that_is_there_already_is_no_clash(source, file, store, url):
    write(store, "model:trees", records={"model": b"trees"})
    assert "2 pools and 0 models" in run(restore, file, "--store", url)
    assert contents(store) == contents(source)


def test_models_are_dumped_last_and_restored_first(source, file, tmp_path, opened):
    assert archive.backup(source, file)[-1] == "model:trees"
    with file.open("rb") as stream:
        assert (
            archive.Archive(stream).restore(opened(f"sqlite:///{tmp_path}/b.db"))[0]
            == "model:trees"
        )


def test_any_changed_missing_or_added_byte_is_noticed(file):
    whole = file.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    for damaged in [*flipped, *(whole[:n] for n in range(len(whole))), whole + b"\n"]:
        stream = io.BytesIO(damaged)
        stream.name = "backup"
        with pytest.raises(Error, match=r"damaged|not an onlinesvc backup"):
            archive.Archive(stream)


def test_an_unknown_format_is_refused_before_the_store_is_made(file, tmp_path):
    file.write_bytes(file.read_bytes().replace(b"backup 2", b"backup 999"))
    with pytest.raises(Refused, match="format version 999"):
        run(restore, file, "--store", f"sqlite:///{tmp_path}/new.db")
    assert not (tmp_path / "new.db").exists()


def test_backing_up_a_missing_store_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NotFound, match=r"no store at .*onlinesvc\.db"):
        run(backup, "backup")
    assert list(tmp_path.iterdir()) == []


def test_a_backup_overwrites_only_an_earlier_backup(source, source_url, tmp_path):
    before = contents(source)
    with pytest.raises(AlreadyExists, match="not an earlier backup"):
        run(backup, tmp_path / "source.db", "--store", source_url)
    assert contents(source) == before


def test_a_failed_backup_keeps_the_earlier_one(source, file):
    before = file.read_bytes()
    source.close()
    with pytest.raises(Unavailable):
        archive.backup(source, file)
    assert file.read_bytes() == before
    assert {path.name for path in file.parent.iterdir()} == {"backup", "source.db"}


def test_a_restore_that_fills_the_store_says_how_far_it_got(source, file, tmp_path, opened):
    write(source, "z", records={f"r{n}": bytes(1 << 20) for n in range(20)})
    archive.backup(source, file)
    with RedisServer(tmp_path / "redis", "--maxmemory", "12mb") as server:
        with pytest.raises(Exhausted, match="3 of 4 were restored before z"):
            run(restore, file, "--store", server.url)
        assert "z" not in opened(server.url).spaces()
        assert server.call("KEYS", "*{z}*") == []


def test_memory_does_not_grow_with_the_store(source, file):
    source.load("big", (Changes({f"r{n}": bytes(1 << 20)}) for n in range(48)), replace=False)
    tracemalloc.start()
    try:
        archive.backup(source, file)
        with file.open("rb") as stream:
            archive.Archive(stream).restore(source, replace=True)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 24 << 20


def test_a_backup_says_how_many_outcomes_it_leaves_in_streams(server, opened, tmp_path):
    write(opened(server.url))
    command = (backup, tmp_path / "backup", "--store", server.url)
    assert "unread" not in run(*command)
    for id_ in "ab":
        server.call("XADD", keys("p").feedback, "*", "id", id_, "outcome", 1)
    assert "not in the backup: 2." in run(*command)


def test_a_restore_into_memory_is_refused(file):
    with pytest.raises(InvalidInput, match="ends with this command"):
        run(restore, file, "--store", "memory://")
