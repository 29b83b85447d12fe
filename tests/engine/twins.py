"""A pool that is told the truth, beside one that is corrected."""

import numpy as np
import pytest

TASKS = {
    "numbers": ({}, {"rule": "boa", "loss": "absolute"}),
    "intervals": ({"intervals": [0.5]}, {"rule": "hedge", "params": {"eta": 0.1}}),
    "classes": ({"classes": ["x", "y", "z"]}, {"rule": "fixed-share", "loss": "brier"}),
    "quantiles": ({"quantiles": [0.1, 0.5, 0.9]}, {}),
}
KEYS = ["", "north", "south", "east"]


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
