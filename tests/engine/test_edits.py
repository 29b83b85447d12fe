"""A ledger reads the same whether its changes were logged or written."""

from functools import partial

import numpy as np
import pytest

import onlinesvc
from onlinesvc import Status
from onlinesvc.engine import edits, ledger
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.edits import Edits, EditsCache
from onlinesvc.engine.head import EditsHead
from onlinesvc.engine.ledger import Ledger, Ledgers, Stage, entries
from onlinesvc.engine.places import SLOTS
from onlinesvc.engine.records import Cache, Records
from onlinesvc.engine.relearning import Draft
from onlinesvc.store.memory import MemoryStore
from tests.engine.tiny import tiny_edits

PAGES, SIZE, LONGEST = [-2, -1, 1, 2, 3, 4, 5, 6], 3, 10
PLACES = np.array([page * SLOTS + slot for page in PAGES for slot in range(SIZE)])


class Space:
    """Ledgers whose outcomes only rise, beside an array of what they should be."""

    def __init__(self, seed):
        self.random, self.store = np.random.default_rng(seed), MemoryStore()
        self.caches, self.outcomes = [EditsCache(), EditsCache()], np.zeros(len(PLACES))
        records, self.step = Records(partial(self.store.read, "space"), Cache()), 0
        page = entries(SIZE, Stage.PENDING, 0, np.zeros(SIZE)).tobytes()
        records.put({f"L{number}": page for number in PAGES} | {"head": encode(EditsHead())})
        self.store.commit("space", None, records.changes(None))

    def change(self):
        """By either server. One commit in five fails."""
        records = Records(partial(self.store.read, "space"), Cache())
        head, self.step = decode(records.one("head"), EditsHead), self.step + 1
        log = Edits(records, head, self.caches[self.random.integers(2)])
        ledgers = Ledgers(records, log)
        assert ledgers.read(PAGES)[0]["outcome"].tolist() == self.outcomes.tolist()
        rows = self.random.choice(len(PLACES), self.random.integers(1, 6), replace=False)
        Ledger(ledgers, PLACES[rows]).mark(slice(None), Stage.RESOLVED, self.step)
        assert len(log) <= LONGEST + len(PAGES)
        if self.random.random() < 0.8:
            records.put({"head": encode(head)})
            self.store.commit("space", records.cache.version, records.changes(None))
            self.outcomes[rows] = self.step

    def read_among_changes(self, names):
        found = []
        for name in names:
            for _ in range(self.random.integers(3)):
                self.change()
            found.append(self.store.read("space", [name]).records[0] or b"")
        return found


@pytest.mark.parametrize("seed", range(3))
def test_two_servers_read_the_same_through_failed_commits(seed, monkeypatch):
    tiny_edits(monkeypatch, LONGEST)
    space = Space(seed)
    for _ in range(300):
        space.change()
    assert space.outcomes.all()


@pytest.mark.parametrize("seed", range(3))
def test_a_reader_that_checks_no_version_misses_no_change_before_its_head(seed, monkeypatch):
    tiny_edits(monkeypatch, LONGEST)
    space, cache = Space(seed), EditsCache()
    for _ in range(60):
        draft = Draft(space.read_among_changes)
        head, then = decode(draft.one("head"), EditsHead), space.outcomes.copy()
        found = Ledgers(draft, Edits(draft, head, cache)).read(PAGES)[0]["outcome"]
        assert (then <= found).all()
        assert (found <= space.outcomes).all()


def test_an_interrupt_while_edits_are_taken_in_leaves_none_of_them(monkeypatch):
    def interrupted(start, step):
        yield start
        raise KeyboardInterrupt

    with onlinesvc.local() as svc:
        pool = svc.create_pool("p", experts=["a"])
        pool.predict_many(range(2_000), np.ones((2_000, 1)))
        pool.feedback_many(range(0, 2_000, 100), np.ones(20))
        with monkeypatch.context() as patch:
            patch.setattr(edits, "count", interrupted)
            with pytest.raises(KeyboardInterrupt):
                pool.feedback_many(ids := range(1, 2_000, 100), np.ones(20))
        assert set(pool.feedback_many(ids, np.ones(20)).statuses) == {Status.APPLIED}
        assert pool.stats().resolved == 40


def test_a_commit_that_frees_room_logs_nothing():
    records = Records(partial(Space(0).store.read, "space"), Cache())
    ledgers = Ledgers(records, log := Edits(records, EditsHead(), EditsCache()))
    for frees_room, logged in ((True, 0), (False, len(PAGES))):
        records.frees_room = frees_room
        Ledger(ledgers, PLACES[::SIZE]).mark(slice(None), Stage.EXPIRED)
        assert len(log) == logged


def test_outcomes_in_random_order_are_logged_and_give_the_same_pool(svc, name, monkeypatch):
    monkeypatch.setattr(edits, "_LONGEST", 1_000)
    random, count = np.random.default_rng(0), 6_000
    advice, outcomes = random.normal(size=(count, 2)), random.normal(size=count)
    order = random.permutation(count)

    def play(name):
        pool, longest = svc.create_pool(name, experts=["a", "b"], memory=3_000), 0
        pool.predict_many(range(count), advice)
        for ids in order[:5_500].reshape(-1, 100):
            assert set(pool.feedback_many(ids, outcomes[ids]).statuses) == {Status.APPLIED}
            longest = max(longest, svc._link._run(name, lambda it: len(it.pages.ledgers._edits)))
        assert set(pool.feedback_many(ids, outcomes[ids]).statuses) == {Status.DUPLICATE}
        pool.feedback_many(ids[:50], outcomes[ids[:50]] + 1, revise=True)
        pool.retract(ids[50:])
        pool.settle()
        kept, stats = pool.export(), pool.stats()
        seen = list(kept["id"]), np.nan_to_num(kept["outcome"]).tolist()
        return longest, (*seen, stats.weights, stats.loss, stats.pending, stats.retracted)

    longest, logged = play(f"{name}-logged")
    monkeypatch.setattr(ledger, "is_scattered", lambda *_: False)
    assert 500 < longest <= 1_200
    assert play(f"{name}-written") == (0, logged)
