"""A corrected pool is the pool that was right from the start."""

import numpy as np
import pytest

import onlinesvc
from onlinesvc.engine import checkpoints, relearning

TASKS = {
    "numbers": ({}, {"rule": "boa", "loss": "absolute"}),
    "intervals": ({"intervals": [0.5]}, {"rule": "hedge", "params": {"eta": 0.1}}),
    "classes": ({"classes": ["x", "y", "z"]}, {"rule": "fixed-share", "loss": "brier"}),
    "quantiles": ({"quantiles": [0.1, 0.5, 0.9]}, {}),
}
KEYS = ["", "north", "south", "east"]


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(checkpoints, "is_due", lambda head, _: _progress(head) >= 50)


def _progress(head):
    return head.counts.predicted + head.counts.resolved - head.past.progress


class Twins:
    """The same events go to two pools. One gets some wrong outcomes, which are corrected later."""

    def __init__(self, right, wrong, seed):
        self.right, self.wrong, self.random = right, wrong, np.random.default_rng(seed)
        self.both, self.count, self.pending, self.owed = (right, wrong), 0, [], []

    def events(self, count):
        pool, random, self.count = self.right, self.random, self.count + count
        advice = {}
        for at, expert in enumerate(pool.experts):
            if pool.classes:
                advice[expert] = random.dirichlet([1 + at, 1, 1], count)
            elif pool.settings.quantiles:
                advice[expert] = np.sort(random.normal(10 + at, 1, (count, 3)))
            else:
                advice[expert] = random.normal(10 + at, 1, count)
            advice[expert][random.random(count) < 0.1 * bool(at)] = np.nan
        ids = [f"e{number}" for number in range(self.count - count, self.count)]
        return ids, advice, random.choice(KEYS, count)

    def outcomes(self, count):
        classes = self.right.classes
        return self.random.choice(classes, count) if classes else self.random.normal(11, 2, count)

    def predict(self):
        ids, advice, keys = self.events(self.random.integers(1, 30))
        self.pending += ids
        at = self.count + self.random.integers(3, size=len(ids))
        return [pool.predict_many(ids, advice, keys=keys, at=at) for pool in self.both]

    def observe(self):
        ids, advice, keys = self.events(count := self.random.integers(1, 20))
        truth, told = self.outcomes(count), self.outcomes(count)
        at = self.random.permutation(count)  # so pages are not in the order of serving
        for pool, given in zip(self.both, (truth, told), strict=True):
            pool.observe(ids, advice, given, keys=keys, at=at, rounds=np.arange(count) // 3)
        self.owed += zip(ids, truth, strict=True)

    def answer(self):
        self.random.shuffle(self.pending)
        ids, self.pending = np.array(self.pending[:20]), self.pending[20:]
        truth, told = self.outcomes(len(ids)), self.outcomes(len(ids))
        fate = self.random.choice(["right", "revised", "retracted"], len(ids), p=[0.8, 0.1, 0.1])
        self.right.feedback_many(ids[fate != "retracted"], truth[fate != "retracted"])
        self.wrong.feedback_many(ids, np.where(fate == "right", truth, told))
        self.owed += zip(ids[fate == "revised"], truth[fate == "revised"], strict=True)
        self.owed += [(id_, None) for id_ in ids[fate == "retracted"]]

    def regroup(self):
        retired = self.right.experts[1:][-1:] if self.random.random() < 0.8 else []
        for pool in self.both:
            pool.add(f"new{len(pool.settings.experts)}")
            for expert in retired:
                pool.retire(expert)

    def correct(self):
        for id_, truth in self.owed:
            if truth is None:
                (receipt,) = self.wrong.retract(id_)
            else:
                receipt = self.wrong.feedback(id_, truth, revise=True)
            assert receipt.status.name in ("REVISED", "DUPLICATE")
        self.owed = []

    def live(self, steps, correcting=0.15):
        for _ in range(steps):
            moves = [self.predict, self.answer, self.observe, self.regroup]
            self.random.choice(moves, p=[0.38, 0.38, 0.1, 0.14])()
            if self.random.random() < correcting:
                self.correct()

    def check(self):
        self.correct()
        self.wrong.settle()
        for right, wrong in zip(*self.predict(), strict=True):
            for field in ("value", "probabilities", "quantiles"):
                expected = pytest.approx(getattr(right, field), abs=1e-9, rel=0, nan_ok=True)
                assert getattr(wrong, field) == expected
            bounds = [list(one.intervals.values()) for one in (right, wrong)]
            np.testing.assert_allclose(*bounds, atol=1e-9, rtol=0)
        right, wrong = (pool.stats() for pool in self.both)
        assert (wrong.loss, wrong.regret) == pytest.approx((right.loss, right.regret), nan_ok=True)


def twins(svc, name, seed, right, wrong):
    pools = (
        svc.create_pool(name + side, experts=["a", "b", "c"], **settings)
        for side, settings in (("-right", right), ("-wrong", wrong))
    )
    return Twins(*pools, seed)


@pytest.mark.parametrize("task", TASKS)
def test_revisions_retractions_and_a_new_rule_give_the_right_pool(svc, name, task):
    settings, other = TASKS[task]
    both = twins(svc, name, list(TASKS).index(task), settings, settings | other)
    both.live(30)
    both.wrong.update(rule="auto", loss=both.right.settings.loss)
    for _ in range(3):
        both.live(20)
        both.check()


@pytest.mark.parametrize("memory", [30, 150])
@pytest.mark.parametrize("task", TASKS)
def test_forgotten_events_keep_what_they_taught(name, task, memory):
    with onlinesvc.local() as svc:
        settings = TASKS[task][0] | {"memory": memory}
        both = twins(svc, name, memory, settings, settings)
        for _ in range(4):
            both.live(30, correcting=1)
            both.check()
        assert len(both.wrong.export()["id"]) < both.count / 2


@pytest.mark.parametrize("task", ["intervals", "classes"])
def test_a_pass_catches_up_with_what_happens_meanwhile(name, task, monkeypatch):
    """Other calls come between the reads of a pass, and before its commit."""
    with onlinesvc.local() as svc:
        settings, other = TASKS[task]
        both = twins(svc, name, 3, settings, settings | other)
        run, link = type(svc._link)._run, svc._link
        with monkeypatch.context() as patch:
            patch.setattr(link, "_run", lambda *given, settled=False: run(link, *given))
            both.live(40)
            both.wrong.update(rule="auto", loss=both.right.settings.loss)

            def meanwhile():
                both.live(int(both.random.random() < 0.15))

            def commit(work):
                both.live(8, correcting=0)
                link._run(both.wrong.name, work)

            for _ in range(3):
                both.correct()
                source = relearning.reader(link._registry.store, both.wrong.name, meanwhile)
                relearning.relearn(source, commit)
        assert both.wrong.stats().relearned
        both.check()


@pytest.mark.parametrize("rule", ["auto", "exp3", "exp3-s"])
def test_a_bandit_learns_its_logged_choices_again_in_their_batches(svc, name, rule):
    random, ids = np.random.default_rng(0), np.arange(600)
    settings = {"arms": ["a", "b", "c"], "unanswered": "ignore", "seed": 1}
    right = svc.create_pool(name + "-right", rule=rule, **settings)
    wrong = svc.create_pool(name + "-wrong", rule="exp3", **settings)
    keys, truth = random.choice(KEYS, 600), random.random(600)
    arms = [pool.choose_many(ids, keys=keys).arms for pool in (right, wrong)]
    assert arms[0] == arms[1]
    for rows in np.array_split(random.permutation(600), 20):
        right.feedback_many(rows[rows % 7 > 0], truth[rows[rows % 7 > 0]])
        wrong.feedback_many(rows, np.where(rows % 5, truth[rows], 0))
    wrong.feedback_many(ids[::5], truth[::5], revise=True)
    wrong.retract(ids[::7])
    right.retract(ids[::7])
    wrong.update(rule=rule)
    wrong.settle()
    for key in KEYS:
        assert wrong.stats(key).weights == pytest.approx(right.stats(key).weights, abs=1e-9)
    assert list(wrong.export()["arm"]) == [arms[0][id_] for id_ in ids if id_ % 7]


@pytest.mark.parametrize("task", TASKS)
def test_an_expert_added_with_its_history_was_there_from_the_start(svc, name, task):
    right = svc.create_pool(name + "-right", experts=["a", "b", "late"], **TASKS[task][0])
    wrong = svc.create_pool(name + "-wrong", experts=["a", "b"], **TASKS[task][0])
    both, history = Twins(right, wrong, 0), []
    for _ in range(8):
        ids, advice, keys = both.events(25)
        right.predict_many(ids, advice, keys=keys)
        history.append((ids, {"late": advice.pop("late")}))
        wrong.predict_many(ids, advice, keys=keys)
        both.pending += ids
        both.answer()
    wrong.add("late")
    for ids, advice in reversed(history):
        assert (
            wrong.backfill(ids, advice) == np.isfinite(advice["late"]).reshape(25, -1)[:, 0].sum()
        )
    both.check()
    both.live(10)
    both.check()
    assert "late" not in wrong.event("e0").advice


@pytest.mark.parametrize("task", ["intervals", "classes"])
def test_a_new_rule_after_forgetting_is_what_later_passes_arrive_at(name, task):
    """Some of the events that it learns were served before the oldest checkpoint."""
    with onlinesvc.local() as svc:
        settings, other = TASKS[task]
        both = twins(svc, name, 1, *[settings | {"memory": 150}] * 2)
        for _ in range(6):
            both.predict()
        both.live(70, correcting=1)
        pool, seen = both.right, both.right.preview(**other)
        pool.update(**other)
        before, log = pool.stats(), pool.export()
        assert 150 <= seen.events < before.resolved
        assert before.loss == pytest.approx(seen.loss)
        learned = ~np.isnan(log["learned_as"])
        ids, outcomes = (np.array(log[column])[learned] for column in ("id", "outcome"))
        pool.retract(ids)
        assert pool.stats().loss != before.loss
        pool.feedback_many(ids, outcomes, revise=True)
        assert pool.stats().loss == pytest.approx(before.loss, abs=1e-9)
        assert pool.stats().weights == pytest.approx(before.weights, abs=1e-9)
