"""The default rule: learners with memories of several lengths, and one more that blends them.

The last one's candidates are the bank's predictions and the prior's blend. For numbers there are
also that blend without its outliers, and the bank's first prediction under each correction.
No stage needs a later one.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core import trackers
from onlinesvc.core.batch import Batch, Lag, Lesson, arranged, normalise
from onlinesvc.core.learner import Bools, Floats, Guarantee, Served
from onlinesvc.core.losses import Brier, Loss, NumberLoss
from onlinesvc.core.rules import forgetful
from onlinesvc.core.rules.forgetful import Forgetful
from onlinesvc.core.rules.rule import Evidence

BANK = (np.inf, 256, 16)  # spans, in events
OWN = 1024  # the span of a key's learner
TRACKERS = (np.inf, 32, 4, 1), (1, 1, 0, 0)  # spans and doubts
KEY_TRACKERS = (128, 2), (1, 1)
CALM, CALM_CLASSES = (3, 100), (0.01, 0.1)  # the last stage's lead and damping
OUTLIER = 3  # median distances from the median advice
MANY = -2.0  # in `State.seen`
HELD = (
    "the prior is held until outcomes of two classes have been seen; if silence stands for a "
    'class, set "unanswered"'
)


class State(NamedTuple):
    bank: forgetful.State
    top: forgetful.State
    trackers: trackers.State | tuple[()]
    seen: Floats  # (1,): the only class so far; -1 before any, and MANY after two


class Auto:
    def __init__(self, loss: Loss, classes: int) -> None:
        self.loss, self.options = loss, classes or 1
        guide = loss if loss.convex else Brier()
        self.bank, self.rule = Forgetful(guide, BANK), Forgetful(guide, OWN)
        # Candidates differ little and are all sensible, so the last stage can afford to be calm.
        self.top = Forgetful(guide, np.inf, *(CALM_CLASSES if classes else CALM))
        self.trackers = self.key_trackers = None
        if isinstance(loss, NumberLoss):
            self.trackers = trackers.Trackers(loss, *TRACKERS)
            self.key_trackers = trackers.Trackers(loss, *KEY_TRACKERS)
        # The bank as a whole counts as much, at first, as one blend that learns nothing.
        blends = [1 / len(BANK)] * len(BANK) + [1.0] * (2 if self.trackers else 1)
        corrections = [1 / len(BANK)] * (self.trackers.count if self.trackers else 0)
        self.blends, self.even = len(blends), normalise(np.array(blends + corrections))
        # The blend whose weights each candidate has: a corrected one has the first's.
        self.sources = np.eye(self.blends)[[*range(self.blends)] + [0] * len(corrections)]
        self.memo_width = len(self.even) * self.options

    def start(self, prior: Floats) -> State:
        return State(
            self.bank.start(prior),
            self.top.start(self.even),
            self.trackers.start() if self.trackers else (),
            np.array([MANY if self.trackers else -1.0]),
        )

    def admit(self, state: State, prior: Floats, first: int) -> State:
        return state

    def serve(self, state: State, prior: Floats, batch: Batch) -> Served:
        awake = batch.masked(prior).reshape(-1, len(prior))
        learned = self.bank.weights(state.bank, awake[:, None])
        fixed = self._fixed(awake, batch, _begun(state))
        candidates = self._candidates(learned, fixed, batch)
        if self.trackers and state.trackers:
            corrected = self.trackers.correct(state.trackers, candidates[:, 0])
            candidates[:, self.blends :, 0] = corrected
        return self._served(self.top.weights(state.top, self.even), learned, fixed, candidates)

    def screen(self, state: State, lesson: Lesson) -> tuple[State, Lesson]:
        """Someone who reports only frauds would teach that the loudest alarm is the best."""
        if state.seen[0] != MANY:
            first = lesson.outcomes[0] if state.seen[0] < 0 else state.seen[0]
            varied = np.logical_or.accumulate(lesson.outcomes != first)
            state = state._replace(seen=np.array([MANY if varied[-1] else first]))
            lesson = lesson.weighted(varied.astype(float))
        return state, self.rule.limit(lesson)

    def learn(
        self, state: State, prior: Floats, batch: Batch, served: Served, lesson: Lesson
    ) -> State:
        candidates = arranged(served.memo.reshape(len(served.memo), -1, self.options))
        regrets = self.bank.regrets(candidates[:, : len(BANK)], batch, lesson)
        bank = self.bank.update(state.bank, regrets, prior)
        regrets = self.top.regrets(served.prediction[:, None], Batch(candidates), lesson)
        top = self.top.update(state.top, regrets[:, 0], self.even)
        tracked = state.trackers
        if self.trackers and tracked:
            corrected = candidates[:, self.blends :, 0]
            terms = self.trackers.terms(candidates[:, 0], corrected, lesson.evened())
            tracked = self.trackers.update(tracked, terms)
        return State(bank, top, tracked, state.seen)

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> tuple[State, Served]:
        stage = lag.giving(slice(len(BANK)))
        bank, learned, _ = self.bank.sweep(state.bank, prior, batch, lesson, stage)
        begun = np.full((len(learned) + 1, 1), _begun(state))
        if lesson.gauge is not None:
            begun[1:] |= np.logical_or.accumulate(lesson.gauge[:, :1] > 0)
        fixed = self._fixed(batch.masked(prior), batch, begun[lag.seen])
        candidates, tracked = self._candidates(learned, fixed, batch), state.trackers
        candidates[: len(lag.given)] = lag.given[:, :-1]
        if self.trackers and tracked:
            stage = lag.giving(slice(self.blends, -1))
            tracked, candidates[:, self.blends :, 0] = self.trackers.sweep(
                tracked, candidates[:, 0], lesson.evened(), stage
            )
        stage = lag.giving(slice(-1, None))
        top, shares, _ = self.top.sweep(state.top, self.even, Batch(candidates), lesson, stage)
        served = self._served(shares, learned, fixed, candidates)
        return State(bank, top, tracked, state.seen), served

    def correction(self, state: State) -> float:
        if not (self.trackers and state.trackers):
            return 0.0
        shares = self.top.weights(state.top, self.even)[self.blends :]
        return float(shares @ self.trackers.shifts(state.trackers))

    def guarantees(self, state: State, evidence: Evidence) -> tuple[Guarantee | str, None]:
        return HELD if state.seen[0] != MANY else self.rule.bound(state.top, evidence), None

    def _fixed(self, awake: Floats, batch: Batch, begun: bool | Bools) -> list[Floats]:
        """The weights of the blends that learn nothing. At first no advice is an outlier."""
        if not self.trackers:
            return [normalise(awake)]
        advice = batch.advice[..., 0]
        distance = np.abs(advice - batch.median(advice))
        outlier = distance > OUTLIER * (1 + 1e-6) * batch.median(distance)
        return [normalise(awake), normalise(awake * ~(outlier & begun))]

    def _candidates(self, learned: Floats, fixed: list[Floats], batch: Batch) -> Floats:
        """(events, candidates, options), with the corrected ones left to fill in."""
        shape = len(batch.advice), len(self.even), self.options
        candidates = np.empty_like(batch.advice, shape=shape)
        candidates[:, : len(BANK)] = batch.mix(learned)
        for place, weights in enumerate(fixed, len(BANK)):
            candidates[:, place] = batch.mix(weights)
        return candidates

    def _served(
        self, shares: Floats, learned: Floats, fixed: list[Floats], candidates: Floats
    ) -> Served:
        blended = shares @ self.sources
        effective = np.einsum("...b,...bn->...n", blended[..., : len(BANK)], learned)
        for place, weights in enumerate(fixed, len(BANK)):
            effective = effective + blended[..., place, None] * weights
        memo = candidates.reshape(len(candidates), -1)
        return Served(Batch(candidates).mix(shares), effective, memo)


def _begun(state: State) -> bool:
    return bool(state.trackers and state.trackers.counts[0] > 0)
