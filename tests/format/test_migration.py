"""Format 1 becomes format 2 whatever happens on the way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import onlinesvc
from onlinesvc import NotFound, Status, limits
from onlinesvc.engine import index
from onlinesvc.engine.migrations import fence, migrate, steps
from onlinesvc.store.urls import open_store
from onlinesvc.v1.stored_pb2 import Config
from tests.format import spellings
from tests.format.files import Crashing, contents, spaces_in

SPACES = spaces_in("v1/backup") | spaces_in("v1/spellings")


def load(store, name):
    store.load(f"pool:{name}", SPACES[f"pool:{name}"], replace=True)


@pytest.fixture
def store(fresh_store, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_SECONDS", 1e10)  # the waiting outcomes are old by now
    monkeypatch.setattr(steps, "_RECORDS", 8)
    monkeypatch.setattr(steps, "_PAGES", 4)
    monkeypatch.setattr(index, "RUN", 4)
    with closing(open_store(fresh_store)) as store:
        yield store


@pytest.fixture
def pool(store, fresh_store):
    load(store, "spellings")
    with onlinesvc.local(fresh_store) as svc:
        yield svc.pool("spellings")


def test_a_crash_after_any_commit_leaves_a_pool_that_ends_the_same(store, fresh_store):
    def ending():
        """Records differ in their times, since the migration learns the outcomes that it joins."""
        with onlinesvc.local(fresh_store) as svc:
            pool = svc.pool("spellings")
            ids = [*pool.export()["id"], *spellings.WAITING, *spellings.FORGOTTEN]
            statuses = pool.feedback_many(ids, [2] * len(ids)).statuses
            stats = [pool.stats(key) for key in (None, *spellings.KEYS)]
        figures = [(one.weights, one.loss, one.resolved, one.waiting, one.keys) for one in stats]
        return statuses, figures, contents(store, "pool:spellings").keys()

    load(store, "spellings")
    migrate(counting := Crashing(store, -1), "spellings")
    expected, commits = ending(), -1 - counting.commits
    assert commits > 8
    for last in range(1, commits + 1):
        load(store, "spellings")
        with pytest.raises(KeyboardInterrupt):
            migrate(Crashing(store, last), "spellings")
        # This is how a server of format 1 reads the version, and refuses.
        assert Config.FromString(store.read("pool:spellings", ["config"]).records[0]).format == 2
        assert ending() == expected


def test_a_fenced_pool_is_closed_to_format_1_and_still_migrates(store, fresh_store):
    pieces = [one._replace(records=fence(one.records)) for one in SPACES["pool:spellings"]]
    assert all(fence(one.records) is one.records for one in pieces)
    store.load("pool:spellings", pieces, replace=True)
    assert Config.FromString(store.read("pool:spellings", ["config"]).records[0]).format == 2
    with onlinesvc.local(fresh_store) as svc:
        assert svc.pool("spellings").event("pinned").state == "pending"


def test_servers_that_start_together_migrate_once_and_lose_nothing(store, fresh_store):
    def serve(id_):
        with onlinesvc.local(fresh_store) as svc:
            pool = svc.pool("review")
            pool.predict(id_, {"a": 0.2}, key="north")
            pool.feedback(id_, "no")
            return pool.stats().resolved

    load(store, "review")
    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(serve, range(100, 104))) == 24


def test_each_id_leads_to_its_latest_event(pool, store):
    assert "runs" in contents(store, "pool:spellings")
    for state, ids in (("pending", spellings.PENDING), ("resolved", spellings.RESOLVED[2:])):
        assert [(one.id, one.state) for one in map(pool.event, ids)] == [(i, state) for i in ids]
    assert pool.event("9").id == "9.0"
    assert pool.event("8.0").id == "8"  # "8.0" was another event, and is forgotten
    for id_ in spellings.FORGOTTEN:
        with pytest.raises(NotFound):
            pool.event(id_)
    sent = spellings.PENDING
    assert pool.feedback_many(sent, range(len(sent))).statuses == [Status.APPLIED] * len(sent)
    assert [pool.event(id_).outcome for id_ in sent] == list(range(len(sent)))


def test_outcomes_that_waited_join_their_events_under_any_spelling(pool):
    stats = pool.stats()
    assert (stats.resolved, stats.pending, stats.waiting) == (48, 6, 3)
    assert [pool.event(id_).outcome for id_ in spellings.JOINING] == [2.625, 2.75]
    later = ["alone", "7", "6"]
    pool.predict_many(later, {"a": [1, 2, 3]})
    assert [pool.event(id_).outcome for id_ in later] == [2.125, 2.375, 2.5]
    assert pool.stats().waiting == 0


def test_keys_stay_apart_and_keep_the_statistics_of_experts_that_leave_the_state(pool):
    """The figures are those that release 0.1.0 gave. The first key has learned two events since."""
    pool.observe(["x"], {"b": [0.5]}, [None], keys=["5"])
    assert pool.stats().keys == 3
    assert pool.stats(spellings.KEYS[0]).experts["a"].count == 17 + 2
    for key, expected in {
        "2024-01-01": (16, 3.8662109375, -7.096562335347812),
        "5": (13, 2.3305288461538463, 0.285904242524321),
    }.items():
        first = pool.stats(key).experts["r0"]
        assert (first.count, first.loss, first.regret) == pytest.approx(expected)
        assert (first.retired, first.weight) == (True, 0)


def test_only_events_learned_since_the_migration_can_be_revised(pool):
    (receipt,) = pool.retract(["recent-8"])
    assert (receipt.status, "0.1.0" in receipt.cause) == (Status.LATE, True)
    before = pool.stats().loss
    pool.feedback("pinned", 9)
    assert pool.stats().loss != before
    assert pool.retract(["pinned"]).statuses == [Status.REVISED]
    assert pool.stats().loss == pytest.approx(before, abs=1e-9)
