"""The default rule: learners with a long and a short memory, and one more that blends them.

The last one's candidates are the bank's predictions and the prior's blend. For numbers there are
also that blend without its outliers, and the bank's first prediction without wild advice and under
each correction. For a quantile, one more correction restores the coverage that blending loses.
No stage needs a later one.
"""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import trackers
from onlinesvc.core.batch import Batch, Lag, Lesson, arranged, normalise
from onlinesvc.core.learner import Floats, Guarantee, Served
from onlinesvc.core.losses import Brier, Loss, NumberLoss, Pinball
from onlinesvc.core.rules import forgetful
from onlinesvc.core.rules.forgetful import Forgetful
from onlinesvc.core.rules.rule import Evidence

BANK = (np.inf, 64)  # spans, in events
BANK_CLASSES = (np.inf, 1024)  # a class says far less than a number, so 64 of them are mostly noise
OWN = 1024  # the span of a key's learner
TRACKERS = (np.inf, 32, 4, 1), (1, 1, 0, 0)  # spans and doubts
KEY_TRACKERS = (128, 2), (1, 1)
COVERAGE = (512,), (2,)
CALM, CALM_CLASSES = (3, 100), (0.01, 0.1)  # the last stage's lead and damping
OUTLIER, WILD = 3.000001, 10.00001  # median distances from the median advice; off the likely ties
MANY = -2.0  # in `State.seen`
HELD = (
    "the prior is held until outcomes of two classes have been seen; if silence stands for a "
    'class, set "unanswered"'
)


class State(NamedTuple):
    bank: forgetful.State
    top: forgetful.State
    trackers: trackers.State | tuple[()]
    coverage: trackers.State | tuple[()]
    seen: Floats  # (1,): the only class so far; -1 before any, and MANY after two


class Auto:
    def __init__(self, loss: Loss, classes: int) -> None:
        self.loss, self.options = loss, classes or 1
        guide = loss if loss.convex else Brier()
        self.bank = Forgetful(guide, BANK_CLASSES if classes else BANK)
        self.rule = Forgetful(guide, OWN)
        # Candidates differ little and are all sensible, so the last stage can afford to be calm.
        self.top = Forgetful(guide, np.inf, *(CALM_CLASSES if classes else CALM))
        self.trackers = self.key_trackers = None
        if isinstance(loss, NumberLoss):
            self.trackers = trackers.Trackers(loss, *TRACKERS)
            self.key_trackers = trackers.Trackers(loss, *KEY_TRACKERS)
        self.coverage = trackers.Trackers(loss, *COVERAGE) if isinstance(loss, Pinball) else None
        # At first the bank as a whole counts about as much as any other blend. For classes it
        # counts more: what was served before the first outcomes cannot tell the two apart, and
        # a little weight on a loud expert swamps a small probability.
        blends = [1 / len(BANK)] * len(BANK) + ([2 / 3, 1.0, 2 / 3] if self.trackers else [0.1])
        corrections = [1 / 3] * (self.trackers.count if self.trackers else 0)
        self.blends, self.even = len(blends), normalise(np.array(blends + corrections))
        # The blend whose weights each candidate has: a corrected one has the first's.
        self.sources = np.eye(self.blends)[[*range(self.blends)] + [0] * len(corrections)]
        # A memo is the candidates and then, if the coverage is corrected, their blend.
        self.memo_width = len(self.even) * self.options + bool(self.coverage)

    def start(self, prior: Floats) -> State:
        return State(
            self.bank.start(prior),
            self.top.start(self.even),
            self.trackers.start() if self.trackers else (),
            self.coverage.start() if self.coverage else (),
            np.array([MANY if self.trackers else -1.0]),
        )

    def admit(self, state: State, prior: Floats, first: int) -> State:
        return state

    def serve(self, state: State, prior: Floats, batch: Batch) -> Served:
        awake = batch.masked(prior).reshape(-1, len(prior))
        learned = self.bank.weights(state.bank, awake[:, None])
        weights = self._blends(learned, awake, batch, _begun(state))
        candidates = batch.mix(weights)
        if self.trackers and state.trackers:
            corrected = self.trackers.correct(state.trackers, candidates[:, 0])
            candidates = np.concatenate((candidates, corrected[..., None]), axis=1)
        served = self._served(self.top.weights(state.top, self.even), weights, candidates)
        if self.coverage and state.coverage:
            return _covered(served, self.coverage.correct(state.coverage, served.prediction))
        return served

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
        blended, memo, covered = served.prediction, served.memo, state.coverage
        if self.coverage and covered:
            memo, blended = memo[:, :-1], memo[:, -1:]
            terms = self.coverage.terms(blended, served.prediction, lesson.evened())
            covered = self.coverage.update(covered, terms)
        candidates = arranged(memo.reshape(len(memo), -1, self.options))
        regrets = self.bank.regrets(candidates[:, : len(BANK)], batch, lesson)
        bank = self.bank.update(state.bank, regrets, prior)
        regrets = self.top.regrets(blended[:, None], Batch(candidates), lesson)
        top = self.top.update(state.top, regrets[:, 0], self.even)
        tracked = state.trackers
        if self.trackers and tracked:
            corrected = candidates[:, self.blends :, 0]
            terms = self.trackers.terms(candidates[:, 0], corrected, lesson.evened())
            tracked = self.trackers.update(tracked, terms)
        return State(bank, top, tracked, covered, state.seen)

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> tuple[State, Served]:
        count, stage = len(self.even), lag.giving(slice(len(BANK)))
        bank, learned, _ = self.bank.sweep(state.bank, prior, batch, lesson, stage)
        begun = np.full((len(learned) + 1, 1), _begun(state))
        if lesson.gauge is not None:
            begun[1:] |= np.logical_or.accumulate(lesson.gauge[:, :1] > 0)
        weights = self._blends(learned, batch.masked(prior), batch, begun[lag.seen])
        candidates, tracked = batch.mix(weights), state.trackers
        candidates[: len(lag.given)] = lag.given[:, : self.blends]
        if self.trackers and tracked:
            stage = lag.giving(slice(self.blends, count))
            tracked, shifted = self.trackers.sweep(
                tracked, candidates[:, 0], lesson.evened(), stage
            )
            candidates = np.concatenate((candidates, shifted[..., None]), axis=1)
        stage = lag.giving(slice(count, count + 1))
        top, shares, _ = self.top.sweep(state.top, self.even, Batch(candidates), lesson, stage)
        served, covered = self._served(shares, weights, candidates), state.coverage
        if self.coverage and covered:
            served.prediction[: len(lag.given)] = stage.given[:, 0]
            covered, prediction = self.coverage.sweep(
                covered, served.prediction, lesson.evened(), lag.giving(slice(-1, None))
            )
            served = _covered(served, prediction)
        return State(bank, top, tracked, covered, state.seen), served

    def correction(self, state: State) -> float:
        if not (self.trackers and state.trackers):
            return 0.0
        shares = self.top.weights(state.top, self.even)[self.blends :]
        shift = shares @ self.trackers.shifts(state.trackers)
        if self.coverage and state.coverage:
            shift += self.coverage.shifts(state.coverage)[0]
        return float(shift)

    def guarantees(self, state: State, evidence: Evidence) -> tuple[Guarantee | str, None]:
        return HELD if state.seen[0] != MANY else self.rule.bound(state.top, evidence), None

    def _blends(self, learned: Floats, awake: Floats, batch: Batch, begun: Any) -> Floats:
        """(events, blends, experts). Until something is learned, all of them are the prior."""
        events, experts, _ = batch.advice.shape
        weights = np.empty_like(batch.advice, shape=(events, self.blends, experts))
        weights[:, : len(BANK)], weights[:, len(BANK)] = learned, normalise(awake)
        if self.trackers:
            advice, trimmed = batch.advice[..., 0], weights[:, -2:]
            distance = np.abs(advice - batch.median(advice))
            usual = np.where(begun, batch.median(distance), 1e300)
            np.multiply(distance <= OUTLIER * usual, awake, out=trimmed[:, 0])
            np.multiply(distance <= WILD * usual, learned[:, 0] + 1e-9 * awake, out=trimmed[:, 1])
            trimmed /= np.add.reduce(trimmed, axis=-1, keepdims=True)
        return weights

    def _served(self, shares: Floats, weights: Floats, candidates: Floats) -> Served:
        effective = np.einsum("...b,...bn->...n", shares.dot(self.sources), weights)
        memo = candidates.reshape(len(candidates), -1)
        return Served(Batch(candidates).mix(shares), effective, memo)


def _covered(blended: Served, prediction: Floats) -> Served:
    memo = np.concatenate((blended.memo, blended.prediction), axis=1)
    return Served(prediction, blended.weights, memo)


def _begun(state: State) -> bool:
    return bool(state.trackers and state.trackers.counts[0] > 0)
