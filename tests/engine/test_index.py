from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import Status
from onlinesvc.engine import index
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.filters import Filters, filter_of
from onlinesvc.engine.head import IndexHead
from onlinesvc.engine.index import Index, IndexCache
from onlinesvc.engine.records import Cache, Records
from onlinesvc.store.memory import MemoryStore
from tests.engine.tiny import tiny_index

IDS = [f"é{number}" for number in range(40)]
STEPS = st.tuples(
    st.integers(0, 1), st.sets(st.sampled_from(IDS)), st.sets(st.sampled_from(IDS)), st.booleans()
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(STEPS, min_size=4, max_size=12))
def test_two_servers_find_every_live_id_through_seals_and_failed_commits(steps):
    store, caches, live, place = MemoryStore(), [IndexCache(), IndexCache()], {}, 0
    with pytest.MonkeyPatch.context() as patch:
        tiny_index(patch, run=8)
        for server, adding, forgetting, committed in steps:
            records = Records(partial(store.read, "space"), cache := Cache())
            head = decode(records.one("head") or encode(IndexHead()), IndexHead)
            its = Index(records, head, caches[server])
            found = dict(zip(IDS, its.find(IDS).tolist(), strict=True))
            assert {id_: at for id_, at in found.items() if at in live.values()} == live
            after = {id_: at for id_, at in live.items() if id_ not in forgetting}
            new = sorted(adding - after.keys())
            its.add(new, places := np.arange(place + 1, place + 1 + len(new)))
            after |= dict(zip(new, places.tolist(), strict=True))
            its.tidy(len(after), partial(np.isin, test_elements=list(after.values())))
            records.put({"head": encode(head)})
            if committed:  # or else the same places go to other ids
                store.commit("space", cache.version, records.changes(None))
                its.note_committed()
                live, place = after, place + len(new)


def test_filters_miss_no_hash_and_pass_few_others_as_runs_come_and_go():
    random = np.random.default_rng(0)
    hashes = {run: random.integers(2**64, size=(50, 2), dtype=np.uint64) for run in range(75)}
    hashes[0] = random.integers(2**64, size=(index.RUN, 2), dtype=np.uint64)
    filters = Filters()
    for runs in (range(70), range(5, 75), range(3)):
        filters.hold(list(runs), lambda some: [filter_of(hashes[run]) for run in some])
        for run, its in hashes.items():
            found = {one: len(rows) for one, rows in filters.suspects(its)}
            assert found == ({run: len(its)} if run in runs else {})
    assert filters.size <= 4 << 20
    strangers = random.integers(2**64, size=(200_000, 2), dtype=np.uint64)
    assert sum(len(rows) for _, rows in filters.suspects(strangers)) <= 4


def test_the_index_stays_small_and_keeps_an_event_that_outlasts_many_runs(monkeypatch):
    monkeypatch.setattr(index, "RUN", 64)
    with onlinesvc.local() as svc:
        pool = svc.create_pool("long", experts=["a"], memory=100)
        pool.predict("patient", {"a": 1})
        assert pool.feedback("early", 3).status is Status.WAITING
        for batch in range(40):
            ids = [f"{batch}-{row}" for row in range(50)]
            pool.predict_many(ids, np.ones((50, 1)))
            pool.feedback_many(ids, np.ones(50))
        assert svc._link._run("long", lambda it: it.head.index.sealed) <= 200
        assert pool.feedback("39-0", 1).status is Status.DUPLICATE
        assert pool.feedback("patient", 2).status is Status.APPLIED
        pool.predict("early", {"a": 1})
        assert pool.event("early").outcome == 3
        assert pool.predict("36-0", {"a": 7}).value != 1  # forgotten, so its id is free
        assert pool.feedback("36-0", 2).status is Status.APPLIED
