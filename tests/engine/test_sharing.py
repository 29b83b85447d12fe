"""What a process holds of a pool stays right when others write to it, or when it is trimmed."""

from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import Status
from onlinesvc.engine import records, trimming
from tests.engine.tiny import tiny_edits, tiny_index

ADVICE = np.array([[1.0, 2.0], [3.0, 1.0], [0.0, 5.0]])


def play(pools, turns):
    """Each turn predicts three events, and answers those of the last turn but one."""
    served = []
    for number, turn in enumerate(turns):
        pool, ids = pools[turn % len(pools)], [f"{number}-{row}" for row in range(3)]
        served += pool.predict_many(ids, ADVICE + number, keys=["a", "b", "a"]).values.tolist()
        receipts = pool.feedback_many([f"{number - 2}-{row}" for row in range(3)], [number] * 3)
        assert set(receipts.statuses) == {Status.APPLIED if number > 1 else Status.WAITING}
    return served


def alone(turns):
    with onlinesvc.local() as svc:
        return play([svc.create_pool("p", experts=["a", "b"], memory=10)], turns)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=15, max_size=25))
def test_three_processes_that_take_turns_serve_what_one_would(tmp_path_factory, turns):
    url = f"sqlite:///{tmp_path_factory.mktemp('shared')}/pools.db"
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        tiny_index(patch, run=8)
        tiny_edits(patch, longest=12)
        clients = [stack.enter_context(onlinesvc.local(url)) for _ in range(3)]
        pools = [svc.create_pool("p", experts=["a", "b"], memory=10) for svc in clients]
        assert play(pools, turns) == alone(turns)


def test_a_process_reads_again_only_what_another_has_written(tmp_path, monkeypatch):
    url, read = f"sqlite:///{tmp_path}/pools.db", Counter()
    fetch = records.Records._fetch
    with onlinesvc.local(url) as one, onlinesvc.local(url) as other:
        pools = [svc.create_pool("p", experts=["a", "b"]) for svc in (one, other)]
        monkeypatch.setattr("onlinesvc.engine.transactions._SHARED_SECONDS", 3600)
        for number in range(4):
            pools[number % 2].predict(f"first-{number}", [1, 2])
        monkeypatch.setattr(
            records.Records, "_fetch", lambda it, names=(): read.update(names) or fetch(it, names)
        )
        for number in range(2):
            assert pools[number].feedback(f"first-{number + 2}", 1).status is Status.APPLIED
    assert not read.keys() & {"settings", "t3", "t4"}


def test_pools_serve_the_same_when_there_is_no_room_to_hold_them(monkeypatch):
    expected = alone(range(20))
    tiny_index(monkeypatch, run=8)
    tiny_edits(monkeypatch, longest=12)
    monkeypatch.setattr(records, "_CACHE_BYTES", 2_000)
    for limit in ("LOGS_BYTES", "INDEXES_BYTES"):
        monkeypatch.setattr(trimming, limit, 0)
        with onlinesvc.local() as svc:
            pool, busier = (svc.create_pool(name, experts=["a", "b"], memory=10) for name in "pq")

            class Trimmed:
                def __getattr__(self, name, svc=svc, pool=pool, busier=busier):
                    busier.predict(None, [1, 2])
                    trimming.trim_caches(held := svc._link._pools.values())
                    assert sum(one.index.added_size for one in held) == 0
                    assert max(one.cache.size for one in held) <= 2_000
                    return getattr(pool, name)

            assert play([Trimmed()], range(20)) == expected


def test_scattered_outcomes_teach_the_same_when_their_pages_are_read_in_parts(monkeypatch):
    def served():
        with onlinesvc.local() as svc:
            pool = svc.create_pool("p", experts=["a", "b"], intervals=[0.5])
            for number in range(20):
                if number == 12:
                    pool.add("c")
                pool.predict(number, {"a": number, "b": 3} | ({"c": 5} if number > 11 else {}))
            pool.feedback_many(list(range(19, -1, -1)), np.arange(20.0))
            return repr(pool.predict("next", [1, 2, 3])), pool.export()["prediction"].tolist()

    whole = served()
    monkeypatch.setattr("onlinesvc.engine.pages._PAGES_AT_ONCE", 3)
    assert served() == whole
