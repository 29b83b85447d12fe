"""Ways to drive a learner, shared by the tests of the core."""

import numpy as np
from river import datasets
from scipy.stats import norm

from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Run, Stored
from onlinesvc.core.types import Delays, Events, Keys, Served, Settings, Shape

POLLSTERS = ("gallup", "ipsos", "morning_consult", "rasmussen", "you_gov")


class Driver:
    """A learner with its state and its keys."""

    def __init__(self, settings, shape, prior=None, keys=0):
        self.learner, self.delays = make_learner(settings, shape.options), Delays()
        self.state = self.learner.start(shape, None if prior is None else np.array(prior))
        self.rows = self.learner.start_keys(self.state, keys)

    @property
    def shape(self):
        return self.state.shape

    def run(self, events, order, keys=None, **given):
        keyed = None if keys is None else Keys(self.rows, np.asarray(keys))
        run = Run(self.learner, self.state, events, order, keys=keyed, delays=self.delays, **given)
        run.advance()
        self.state, self.rows = run.state, self.rows if keys is None else run.key_rows
        return run

    def reshape(self, shape, kept=None):
        old, forms = self.shape, self.learner.forms(self.shape)
        kept = range(old.experts) if kept is None else kept
        stored = Stored(self.state.vector[None], forms.pool.sizes, old, kept)
        self.state = self.learner.reshape(stored, shape)
        stored = Stored(self.rows, forms.key.sizes, old, kept)
        self.rows = self.learner.reshape_keys(stored, self.state)

    def saved(self):
        return self.state.vector


class Pool(Driver):
    """Advice with three axes is of classes, or under "wis" of quantiles. `play` counts delays."""

    def __init__(self, like, rule="auto", loss="", params=None, prior=None, keys=0, intervals=()):
        like = np.asarray(like)
        shape = Shape(like.shape[1], like.shape[2] if like.ndim == 3 else 0)
        task = "classification" if shape.options else "regression"
        settings = Settings(task, rule, params or {}, loss, intervals=intervals)
        if loss == "wis":
            settings = settings._replace(task="quantiles", quantiles=levels(shape.options))
        super().__init__(settings, shape, prior, keys)

    def events(self, advice):
        return self.learner.clean(Events(np.asarray(advice, float)))

    def serve(self, advice, keys=None):
        order, draws = schedule.serving(len(advice)), np.full(len(advice), 0.4)
        return self.run(self.events(advice), order, keys, draws=draws).served

    def learn(self, advice, served, outcomes, keys=None, importance=None):
        given = {"served": served, "outcomes": outcomes, "importance": importance}
        self.run(self.events(advice), schedule.learning(len(advice)), keys, **given)

    def play(self, advice, outcomes, keys=None, draws=None, **timing):
        """Replay, and return what was served."""
        order = schedule.in_rounds(~np.isnan(np.asarray(outcomes, float)), **timing)
        draws = np.full(len(advice), 0.4) if draws is None else draws
        run = self.run(self.events(advice), order, keys, outcomes=outcomes, draws=draws)
        self.delays = run.delays
        return run.served

    def add(self):
        self.reshape(self.shape._replace(experts=self.shape.experts + 1))

    def summary(self, key=None, retired=()):
        active = np.ones((1, *(size for size in self.shape if size)))
        active[0, list(retired)] = np.nan
        row = None if key is None else self.rows[key]
        return self.learner.summary(self.state, Events(active), self.delays, row)


def part(served, rows):
    return Served(*(column[rows] for column in served))


def levels(count):
    return tuple((np.arange(count) + 0.5) / count)


def stream(classes, events, experts=4, seed=0, absent=0.0):
    """Advice and outcomes in which the first expert is the best and the last never sleeps.

    A negative number of classes asks for so many quantiles.
    """
    if classes < 0:
        advice, outcomes = stream(0, events, experts, seed, absent)
        return advice[..., None] + 0.4 * norm.ppf(levels(-classes)), outcomes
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
