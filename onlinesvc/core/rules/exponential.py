"""Exponential weights: the arithmetic that Hedge, Bayes and the majority rules share.

States hold regrets, not weights, so nothing underflows for good. `heat` is 1 over the rate.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson
from onlinesvc.core.learner import Floats, Guarantee
from onlinesvc.core.rules.rule import Evidence, Rule, Swept
from onlinesvc.core.sums import running, total

COLD = 1e-150  # a heat at which only the leaders have weight
CERTIFIED = "Regret against any expert is at most this, whatever the delays and absences were."


def tilt(regret: Floats, heat: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """The softmax of `ln(prior) + regret / heat`, and its potential, a soft maximum of regret."""
    even = prior.ndim == 1 and prior.min() == prior.max()  # then it need not touch every weight
    if not even and np.count_nonzero(prior) < prior.size:
        regret = np.where(prior > 0, regret, -np.inf)
    lead = np.maximum.reduce(regret, axis=-1, keepdims=True)
    weights = regret - lead
    weights *= 1 / heat
    np.exp(np.maximum(weights, -600.0, out=weights), out=weights)  # an underflow is slow
    weights *= weights > 1e-260
    if not even:
        weights = weights * prior
    mass = np.add.reduce(weights, axis=-1, keepdims=True)
    weights *= 1 / mass
    return weights, lead + heat * np.log(mass * prior[0] if even else mass)


def level_joiners(regret: Floats, heat: Floats, prior: Floats, first: int) -> Floats:
    """Start joiners at the potential: each then has its prior as its weight."""
    regret = regret.copy()
    regret[..., first:] = tilt(regret[..., :first], heat, prior[:first] / prior[:first].sum())[1]
    return regret


def certify(regret: Floats, limit: Floats, evidence: Evidence) -> Guarantee:
    """From a limit on the state's regrets, in which a joiner may have started below zero."""
    return Guarantee((limit + (evidence.tally.regrets - regret).max(initial=0)).item(), CERTIFIED)


def spread(regrets: Floats) -> Floats:
    """The widest range of one event's regrets, or losses."""
    return (regrets.max(axis=-1) - regrets.min(axis=-1)).max(axis=0)[..., None]  # type: ignore[no-any-return]


def charges(lesson: Lesson, losses: Floats) -> Floats:
    """Losses (events, points) as they count."""
    return losses if lesson.importance is None else losses * lesson.importance[:, None]


class State(NamedTuple):
    regret: Floats  # (..., experts)
    heat: Floats  # (..., 1): set at the start, so that a joiner does not change it
    spread: Floats  # (..., 1)


class FixedRate(Rule[State]):
    @abstractmethod
    def heat(self, experts: int) -> float: ...

    def start(self, prior: Floats) -> State:
        return State(np.zeros_like(prior), np.array([self.heat(len(prior))]), np.zeros(1))

    def weights(self, state: State, prior: Floats) -> Floats:
        return tilt(state.regret, state.heat, prior)[0]

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        widest = np.maximum(state.spread, spread(regrets))
        return State(total(state.regret, regrets), state.heat, widest)

    def admit(self, state: State, prior: Floats, first: int) -> State:
        return state._replace(regret=level_joiners(state.regret, state.heat, prior, first))

    def certificate(self, state: State, evidence: Evidence) -> Guarantee | None:
        potential = tilt(state.regret, state.heat, evidence.prior)[1]
        return certify(state.regret, potential + state.heat * evidence.surprise, evidence)

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> Swept[State]:
        if batch.awake is not None:
            return super().sweep(state, prior, batch, lesson, lag)
        # With everyone awake, the pool's own loss adds the same to all regrets and can wait.
        weights, regret = self.path(state, prior, lesson)
        weights = weights if lag.prompt else weights[lag.seen]
        prediction = self.predict(batch, weights)
        ours = charges(lesson, self.loss.values(prediction[:, None], lesson.outcomes)).sum()
        widest = np.maximum(state.spread, spread(charges(lesson, lesson.losses)))
        return State(regret + ours, state.heat, widest), weights, prediction

    def path(self, state: State, prior: Floats, lesson: Lesson) -> tuple[Floats, Floats]:
        """The weights before each event, and the last regret less the pool's loss."""
        regret = running(state.regret, -charges(lesson, lesson.losses))
        return tilt(regret[:-1], state.heat, prior)[0], regret[-1]
