import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from onlinesvc.errors import NotFound, Refused, Unavailable
from onlinesvc.store.contract import Changes, Commit
from onlinesvc.store.sqlite import database
from onlinesvc.store.urls import open_store
from tests.store.spaces import gather, numbered, write


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name.db"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


def run_sql(path, query):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(query).fetchall()


def from_the_future(path):
    open_store(f"sqlite:///{path}").close()
    run_sql(path, "PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (from_the_future, "format version 999"),
        (lambda path: run_sql(path, "CREATE TABLE orders (id)"), "not an onlinesvc store"),
        (lambda path: path.write_text("id,outcome\n" * 100), "not an onlinesvc store"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_untouched(path, url, make, message):
    make(path)
    before = path.read_bytes()
    with pytest.raises(Refused, match=message):
        open_store(url)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(NotFound, match="no folder"):
        open_store(f"sqlite:///{tmp_path}/missing/a.db")


def test_only_the_owner_may_read_the_files(store, path):
    write(store)
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def test_servers_may_create_the_file_at_once(url, opened):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: write(opened(url), f"s{n}"), range(6)))
    assert len(opened(url).spaces()) == 6


def test_a_locked_file_is_unavailable_and_then_recovers(store, path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.05)
    with closing(sqlite3.connect(path)) as hung:
        hung.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable, match="locked"):
            write(store)
    assert write(store)


def test_a_bad_commit_does_not_fail_those_that_share_its_sync(store):
    values = [b"1", None, b"2"]
    results = store.commit_all(
        [Commit(f"s{n}", None, Changes({"a": a})) for n, a in enumerate(values)]
    )
    assert [isinstance(result, Exception) for result in results] == [False, True, False]
    assert [store.read(f"s{n}", ["a"]).records[0] for n in range(3)] == values
    assert store.spaces().keys() == {"s0", "s2"}


FILL = """
import resource, sys
from onlinesvc.errors import Exhausted
from onlinesvc.store.urls import open_store
from tests.store.spaces import write

store = open_store(sys.argv[1])
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
write(store, records={"a": b"1"})
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
try:
    write(store, records={"a": b"2", "big": bytes(2 << 20)})
except Exhausted:
    print(store.read("p", ["a", "big"]).records)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
write(store, records={"b": b"2"})
"""


def test_a_full_disk_gives_exhausted_and_no_half_commit(url, opened):
    said = subprocess.check_output([sys.executable, "-c", FILL, url], text=True)
    assert said == "[b'1', None]\n"
    assert gather(opened(url).dump("p")) == {"a": b"1", "b": b"2"}


COUNT = """
import sys
from onlinesvc.store.sqlite import database
from onlinesvc.store.urls import open_store
from tests.store.spaces import increment

database._LOG_BYTES = 200_000
store = open_store(sys.argv[1])
while True:
    increment(store)
    print(flush=True)
"""


def test_killed_writers_lose_nothing_that_was_confirmed(url, path, opened):
    command = [sys.executable, "-c", COUNT, url]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    confirmed = 0
    for writer in writers:
        with writer:
            confirmed += len(writer.stdout.read(60))
            writer.kill()
            confirmed += len(writer.stdout.read())
    records = gather(opened(url).dump("p"))
    count = int(records.pop("count"))
    assert 120 <= confirmed <= count <= confirmed + 2
    assert records == numbered(count)
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_the_files_stop_growing_when_the_data_does(url, path, opened, monkeypatch):
    monkeypatch.setattr(database, "_LOG_BYTES", 1 << 20)
    store = opened(url)
    for n in range(60):
        write(store, records={f"r{n}": bytes(200_000)}, dropped_records=[f"r{n - 2}"])
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < 3 << 20


def test_a_delete_and_a_failed_load_leave_no_rows(store, path):
    write(store, records=numbered(2500))
    with pytest.raises(ZeroDivisionError):
        store.load("q", (Changes({"a": bytes(1 // n)}) for n in (1, 0)), replace=False)
    store.delete("p")
    for table in ("spaces", "records"):
        assert run_sql(path, f"SELECT * FROM {table}") == []


def test_records_that_shrink_give_their_room_back(store, path):
    for batch in range(20):
        names = list(numbered(20, f"{batch}."))
        write(store, records=dict.fromkeys([*names, "spent"], bytes(14_000)))
        write(store, records=dict.fromkeys(names, bytes(300)), dropped_records=["spent"])
    assert store.read("p", ["0.0"]).records == [bytes(300)]
    [(used,)] = run_sql(
        path,
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    )
    assert used < 400 * 3_000
