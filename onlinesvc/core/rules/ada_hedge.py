"""AdaHedge: Hedge that warms up as fast as hedging turns out to cost, on losses of any scale.

De Rooij, van Erven, Grunwald and Koolen (2014), "Follow the leader if you can, hedge if you
must". The gap is measured from what was served, which keeps the certificate true under delay.
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson
from onlinesvc.core.learner import Floats, Guarantee
from onlinesvc.core.rules.exponential import COLD, certify, charges, level_joiners, tilt
from onlinesvc.core.rules.rule import Evidence, Rule, Swept
from onlinesvc.core.sums import running


class State(NamedTuple):
    regret: Floats  # (..., experts)
    heat: Floats  # (..., 1): never falls
    gap: Floats  # (..., 1): summed rises of the potential


class AdaHedge(Rule[State]):
    additive = False

    def start(self, prior: Floats) -> State:
        return State(np.zeros_like(prior), np.array([COLD]), np.zeros(1))

    def weights(self, state: State, prior: Floats) -> Floats:
        return tilt(state.regret, state.heat, prior)[0]

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        """A block is one step: the rate changes only after it."""
        regret = state.regret + regrets.sum(axis=0)
        before, after = tilt(np.array((state.regret, regret)), state.heat, prior)[1]
        gap = state.gap + (after - before)
        return State(regret, np.maximum(state.heat, _heat(gap, prior)), gap)

    def admit(self, state: State, prior: Floats, first: int) -> State:
        return state._replace(regret=level_joiners(state.regret, state.heat, prior, first))

    def certificate(self, state: State, evidence: Evidence) -> Guarantee:
        return certify(state.regret, state.gap + state.heat * evidence.surprise, evidence)

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> Swept[State]:
        """Guess the heats of many events, work out the heats that follow, and repeat.

        All events up to the first wrong guess are settled, and the next guess is far better.
        """
        if batch.awake is not None or not lag.prompt:
            return super().sweep(state, prior, batch, lesson, lag)
        events = len(lesson.outcomes)
        regret = running(state.regret, -charges(lesson, lesson.losses))  # less the pool's loss
        weights, prediction = np.empty_like(lesson.losses), np.empty_like(batch.advice[:, 0])
        heat, ours = np.full((events + 1, 1), state.heat), np.empty((events, 1))
        gap, done, reach, guessed = state.gap, 0, events, 0
        while done < events:
            stop = min(events, done + reach)
            now, then = slice(done, stop), slice(done + 1, stop + 1)
            heat[guessed + 1 : stop + 1], guessed = heat[guessed], max(guessed, stop)
            weights[now], before = tilt(regret[now], heat[now], prior)
            prediction[now] = batch.take(now).mix(weights[now])
            part = lesson.take(now)
            ours[now] = charges(part, self.loss.values(prediction[now, None], part.outcomes))
            gaps = running(gap, ours[now] + (tilt(regret[then], heat[now], prior)[1] - before))
            found = np.maximum.accumulate(np.maximum(_heat(gaps[1:], prior), heat[done]))
            wrong = np.abs(found - heat[then])[:, 0] > 1e-12 * found[:, 0]
            settled = int(wrong.argmax()) + 1 if wrong.any() else len(wrong)
            heat[then], gap, done = found, gaps[settled], done + settled
            reach = 2 * reach if done == stop else max(64, reach - reach // 8)
        return State(regret[-1] + ours.sum(), heat[-1], gap), weights, prediction


def _heat(gap: Floats, prior: Floats) -> Floats:
    return gap / math.log(max(len(prior), 2))
