"""Format 1 becomes format 2 whatever happens on the way."""

import lzma
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from operator import attrgetter
from pathlib import Path

import pytest

import onlinesvc
from onlinesvc import Status, limits
from onlinesvc.engine.migrations import format1, migrate, steps
from onlinesvc.store.archive import Archive
from onlinesvc.store.contract import Changes
from onlinesvc.store.urls import open_store
from onlinesvc.v1.stored_pb2 import Config

POOL, SPACE = "review", "pool:review"


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    file = tmp_path_factory.mktemp("v1") / "backup"
    file.write_bytes(lzma.decompress((Path(__file__).parent / "v1/backup.xz").read_bytes()))
    with file.open("rb") as stream, closing(open_store("memory://")) as store:
        Archive(stream).restore(store)
        return list(store.dump(SPACE))


@pytest.fixture
def store(fresh_store, pieces, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_SECONDS", 1e10)  # the waiting outcomes are old by now
    monkeypatch.setattr(steps, "_STEP", 2)
    with closing(open_store(fresh_store)) as store:
        store.load(SPACE, pieces, replace=True)
        yield store


def contents(store):
    records, ids = {}, {}
    for piece in store.dump(SPACE):
        records |= piece.records
        ids |= piece.ids
    return records, ids


class Crashing:
    def __init__(self, store, commits):
        self._store, self.commits = store, commits

    def __getattr__(self, name):
        return getattr(self._store, name)

    def commit(self, *arguments):
        self.commits -= 1
        committed = self._store.commit(*arguments)
        if not self.commits:
            raise KeyboardInterrupt
        return committed


def test_a_crash_after_any_commit_leaves_a_pool_that_ends_the_same(store, pieces):
    migrate(counting := Crashing(store, -1), POOL)
    expected, commits = contents(store), -1 - counting.commits
    assert commits > 3
    for last in range(1, commits + 1):
        store.load(SPACE, pieces, replace=True)
        with pytest.raises(KeyboardInterrupt):
            migrate(Crashing(store, last), POOL)
        # This is how a server of format 1 reads the version, and refuses.
        assert Config.FromString(store.read(SPACE, ["config"]).records[0]).format == 2
        migrate(store, POOL)
        assert contents(store) == expected


def test_servers_that_start_together_migrate_once_and_lose_nothing(store, fresh_store):
    def serve(id_):
        with onlinesvc.local(fresh_store) as svc:
            pool = svc.pool(POOL)
            pool.predict(id_, {"a": 0.2}, key="north")
            pool.feedback(id_, "no")
            return pool.stats().resolved

    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(serve, range(100, 104))) == 24


def respell(store, ids, keys):
    """As if the fixture's events and keys had been sent under these names."""
    records, index = contents(store)
    changed = {f"k:{new}": records[f"k:{old}"] for old, new in keys.items()}
    for name, data in records.items():
        if name[0] in "ik" and name[1:].lstrip("-").isdigit():
            names = ids if name[0] == "i" else keys
            changed[name] = "\n".join(names.get(t, t) for t in data.decode().split("\n")).encode()
    moved = {new: index[old] for old, new in ids.items()}
    changes = Changes(changed, [f"k:{old}" for old in keys], ids=moved, dropped_ids=list(ids))
    store.commit(SPACE, store.read(SPACE).version, changes)


def test_events_and_keys_stored_under_other_spellings_of_a_time_are_still_found(store, fresh_store):
    ids = {
        "0": "2024-01-01 00:00:00",
        "1": "2024-01-02 00:00:00",
        "30": "2024-01-02",  # its outcome, which was left waiting
        "22": "2024-01-03",
        "23": "2024-01-03T00:00:00",  # another event, which must stay one
    }
    respell(store, ids, {"north": "2024-01-01 00:00:00", "south": "2024-01-01"})
    with onlinesvc.local(fresh_store) as svc:
        pool = svc.pool(POOL)
        stats = pool.stats()
        assert (stats.resolved, stats.waiting, pool.event(ids["1"]).state) == (21, 0, "resolved")
        sent = ["2024-01-01", ids["22"], ids["23"]]
        assert pool.feedback_many(sent, ["no", "no", "yes"]).statuses == [Status.APPLIED] * 3
        assert pool.stats().keys == 2
        assert pool.stats("2024-01-01 00:00:00").loss != pool.stats("2024-01-01").loss
        pool.update(memory=1)
        assert len(pool.export()["id"]) == 1


def test_a_key_keeps_the_statistics_of_experts_that_leave_the_state(
    store, fresh_store, pieces, monkeypatch
):
    """The fixture has one retired expert. Here "a" is retired too, and only one may stay."""
    with onlinesvc.local(fresh_store) as svc:
        expected = [svc.pool(POOL).stats(key).experts["a"] for key in (None, "north")]
    store.load(SPACE, pieces, replace=True)
    version, _, [stored], _ = store.read(SPACE, ["config"])
    (config := Config.FromString(stored)).pool.experts[0].retired = True
    store.commit(SPACE, version, Changes({"config": config.SerializeToString()}))
    for module in (steps, format1):
        monkeypatch.setattr(module, "RESTING", 1)
    with onlinesvc.local(fresh_store) as svc:
        pool = svc.pool(POOL)
        pool.observe(["x"], {"b": [0.5]}, [None], keys=["north"])
        found = [pool.stats(key).experts["a"] for key in (None, "north")]
    record = attrgetter("count", "loss", "regret")
    assert list(map(record, found)) == list(map(record, expected))
    assert all(one.retired and not one.weight for one in found)
    assert found[1].count > 0


def test_only_events_learned_since_the_migration_can_be_revised(store, fresh_store):
    with onlinesvc.local(fresh_store) as svc:
        pool = svc.pool(POOL)
        states = {id_: pool.event(id_).state for id_ in pool.export()["id"]}
        old, new = (next(i for i in states if states[i] == it) for it in ("resolved", "pending"))
        (receipt,) = pool.retract([old])
        assert (receipt.status, "0.1.0" in receipt.cause) == (Status.LATE, True)
        before = pool.stats().loss
        pool.feedback(new, "yes" if pool.classes else 1)
        assert pool.stats().loss != before
        assert pool.retract([new]).statuses == [Status.REVISED]
        assert pool.stats().loss == pytest.approx(before, abs=1e-9)
