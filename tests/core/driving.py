"""Ways to drive a learner, shared by the tests of the core."""

import numpy as np
from river import datasets

from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Delays, Events, Keys, Served, Settings, Shape
from onlinesvc.core.replay import replay

POLLSTERS = ("gallup", "ipsos", "morning_consult", "rasmussen", "you_gov")


class Pool:
    """A learner with its state. Advice with three axes makes it a classification."""

    def __init__(self, like, rule="auto", loss="", params=None, prior=None, keys=0):
        like = np.asarray(like)
        self.shape = Shape(like.shape[1], like.shape[2] if like.ndim == 3 else 0)
        task = "classification" if self.shape.options else "regression"
        self.learner = make_learner(Settings(task, rule, params or {}, loss), self.shape.options)
        self.state = self.learner.start(self.shape, None if prior is None else np.array(prior))
        self.rows = np.full((keys, self.learner.key_width(self.shape)), np.nan)
        self.delays = Delays()

    def events(self, advice):
        return self.learner.clean(Events(np.asarray(advice, float)))

    def keys(self, of_event):
        return None if of_event is None else Keys(self.rows, np.asarray(of_event))

    def serve(self, advice, keys=None):
        draws = np.full(len(advice), 0.4)
        return self.learner.serve(
            self.state, self.events(advice), self.keys(keys), draws, self.delays
        )

    def learn(self, advice, served, outcomes, keys=None, importance=None):
        events, outcomes = self.events(advice), np.asarray(outcomes, float)
        self.state, rows = self.learner.learn(
            self.state, events, self.keys(keys), served, outcomes, importance
        )
        self.rows = self.rows if rows is None else rows

    def play(self, advice, outcomes, keys=None, **options):
        """Replay, and return what was served."""
        options.setdefault("draws", np.full(len(advice), 0.4))
        events, outcomes = self.events(advice), np.asarray(outcomes, float)
        self.state, rows, served, self.delays = replay(
            self.learner,
            self.state,
            events,
            outcomes,
            self.keys(keys),
            delays=self.delays,
            **options,
        )
        self.rows = self.rows if rows is None else rows
        return served

    def add(self):
        old, self.shape = self.shape, self.shape._replace(experts=self.shape.experts + 1)
        self.state = self.learner.grow(self.state, self.shape)
        self.rows = self.learner.grow_keys(self.state, self.rows, old)

    def summary(self, key=None, retired=()):
        active = np.ones((1, *(size for size in self.shape if size)))
        active[0, list(retired)] = np.nan
        row = None if key is None else self.rows[key]
        return self.learner.summary(self.state, Events(active), self.delays, row)

    def saved(self):
        return self.learner.save(self.state)


def part(served, rows):
    return Served(*(column[rows] for column in served))


def stream(classes, events, experts=4, seed=0, absent=0.0):
    """Advice and outcomes in which the first expert is the best and the last never sleeps."""
    rng = np.random.default_rng(seed)
    noise = np.linspace(0.3, 2, experts)
    if classes:
        truth = rng.normal(size=(events, 1, classes)) * 2
        odds = np.exp(truth + rng.normal(size=(events, experts, classes)) * noise[:, None])
        advice = odds / odds.sum(axis=-1, keepdims=True)
        outcomes = (truth[:, 0] + rng.gumbel(size=(events, classes))).argmax(axis=1) * 1.0
    else:
        truth = 30 + rng.normal(size=events)
        advice = truth[:, None] + rng.normal(size=(events, experts)) * noise
        outcomes = truth + rng.normal(size=events) * 0.3
    advice[:, :-1][rng.random((events, experts - 1)) < absent] = np.nan
    return advice, outcomes


def polls():
    rows = list(datasets.TrumpApproval())
    advice = [[features[name] for name in POLLSTERS] for features, _ in rows]
    return np.array(advice), np.array([outcome for _, outcome in rows])


def error(served, outcomes, rows=slice(None)):
    return np.mean((served.prediction[rows, 0] - outcomes[rows]) ** 2)
