"""Failed commits, lost races and damage, while the index and forgetting are at work."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlinesvc.api import calls
from onlinesvc.engine import changing, index, upkeep
from onlinesvc.engine.configuring import configure
from onlinesvc.engine.pool import creation
from onlinesvc.engine.settings import Expert, Settings, Update
from onlinesvc.engine.transactions import Transactions
from onlinesvc.errors import Error, Exhausted, Unavailable
from onlinesvc.store.contract import Changes
from onlinesvc.store.memory import MemoryStore
from onlinesvc.v1 import service_pb2 as pb
from tests.engine.tiny import tiny_edits, tiny_index


class Watched(MemoryStore):
    """It has the pool "p". Its next commit fails if it is `full`, or has its `reply_lost`."""

    def __init__(self, **given):
        super().__init__()
        self.full = self.reply_lost = False
        self.read_names, self.written, self.ahead = [], [], 0
        experts = [Expert("a"), Expert("b")]
        self.commit("pool:p", None, creation(configure(Settings("p", experts, **given))))

    def read(self, space, records=()):
        self.read_names += records
        snapshot = super().read(space, records)
        return snapshot._replace(now=snapshot.now + self.ahead)

    def commit(self, space, version, changes):
        full, lost, self.full, self.reply_lost = self.full, self.reply_lost, False, False
        if full:
            raise Exhausted("full")
        snapshot = super().commit(space, version, changes)
        self.written.append(sum(map(len, changes.records.values())))
        if lost:
            raise Unavailable("lost")
        return snapshot._replace(now=snapshot.now + self.ahead)


def predict(server, ids):
    request = pb.PredictRequest(ids=ids, experts="ab", advice=[0, 1] * len(ids))
    return list(server.run(lambda pool: calls.predict(pool, request)).values)


def answer(server, ids, **how):
    request = pb.FeedbackRequest(ids=ids, values=[1] * len(ids), **how)
    return list(server.run(lambda pool: calls.give_feedback(pool, request)).statuses)


def test_a_lost_race_leaves_no_id_behind_even_if_the_logs_have_one_checksum():
    store, ours, theirs = Watched(), "48040", "66964"  # their hashes have the same CRC-32
    one, other = Transactions(store, "p"), Transactions(store, "p")
    predict(one, ["first"])
    predict(other, [theirs])
    predict(one, [ours])
    assert answer(one, [ours, theirs]) == [pb.APPLIED, pb.APPLIED]


def test_a_server_that_loses_a_race_reads_only_the_end_of_the_log():
    store = Watched()
    one, other = Transactions(store, "p"), Transactions(store, "p")
    predict(one, list(map(str, range(5_000))))
    predict(other, ["theirs"])
    store.read_names.clear()
    predict(one, ["ours"])
    assert len([name for name in store.read_names if name.startswith("x")]) == 1


def test_no_small_commit_moves_many_runs_of_events_that_stay_pending(monkeypatch):
    monkeypatch.setattr(index, "RUN", 64)
    store = Watched(memory=1)
    server, patient = Transactions(store, "p"), list(map(str, range(1_280)))
    predict(server, patient)
    store.written.clear()
    for batch in range(200):
        predict(server, ids := [f"{batch}-{row}" for row in range(4)])
        answer(server, ids)
    sealed = np.array(store.written) >> 16  # a run's filter is 64 KB
    assert np.convolve(sealed, np.ones(8)).max() <= 5
    assert server.run(lambda pool: pool.head.index.sealed) < 1.5 * len(patient)
    assert set(answer(server, patient)) == {pb.APPLIED}


def test_an_event_that_ended_twice_is_forgotten_twice_after_its_page_has_gone():
    store = Watched(wait=10, unanswered_ignore=True)
    server = Transactions(store, "p")
    predict(server, ["twice"])
    store.ahead = 20
    server.run(lambda pool: None, writes=False)
    server.run(upkeep.expire)
    predict(server, ids := list(map(str, range(600))))
    answer(server, ids)
    assert answer(server, ["twice"], revise=True) == [pb.APPLIED]
    server.run(lambda pool: changing.update(pool, Update(memory=1)))
    predict(server, ["next"])
    assert answer(server, ["next"]) == [pb.APPLIED]
    assert server.run(lambda pool: pool.counts.resolved) == 602


def test_a_state_that_is_cut_short_never_reaches_compiled_code():
    store = Watched()
    version, _, [state] = store.read("pool:p", ["learner"])
    store.commit("pool:p", version, Changes({"learner": state[:-8]}))
    with pytest.raises(Error, match="damaged"):
        predict(Transactions(store, "p"), ["e"])


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["", "full", "reply_lost", "restore"]), min_size=20, max_size=30))
def test_calls_that_are_sent_again_after_faults_give_the_same_pool(faults):
    def play(faults):
        store, served = Watched(memory=8), []
        servers = [Transactions(store, "p") for _ in range(2)]
        for number, fault in enumerate(faults):
            server, late = servers[number % 3 % 2], number % 2
            ids = [f"{number // 2 - late}-{row}" for row in range(5)]
            if fault == "restore":  # as in a failover, commits are lost that a server has seen
                backup = list(store.dump("pool:p"))
                predict(server, [f"lost-{row}" for row in range(5)])
                store.load("pool:p", backup, replace=True)
            elif fault:
                setattr(store, fault, True)
                with suppress(Exhausted, Unavailable):
                    (answer if late else predict)(server, ids)
            if late:
                assert set(answer(server, ids)) <= {pb.APPLIED, pb.DUPLICATE, pb.WAITING}
            else:
                served += predict(server, ids)
        counts = server.run(lambda pool: pool.counts)
        return served, counts.predicted, counts.resolved, counts.waiting

    with pytest.MonkeyPatch.context() as patch:
        tiny_index(patch, run=8)
        tiny_edits(patch, longest=12)
        assert play(faults) == play([""] * len(faults))
