"""The keys' stage of a sweep: a busy key goes alone, stage by stage, and the rest move in step."""

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson
from onlinesvc.core.groups import latest, waves
from onlinesvc.core.keys import KEEP, SHARED_KEEP, Key, Proposal, Series, Terms
from onlinesvc.core.learner import Floats, Ints
from onlinesvc.core.packing import overwrite, pack, unpack
from onlinesvc.core.sums import running

BUSY = 16  # a busy key has more than so many events, and more than one in so many of them all


class KeySweep:
    """Events that all have keys, with the pool's predictions. `lag` gives the keys' candidates."""

    def __init__(
        self, series: Series, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag, pooled: Floats
    ) -> None:
        self.series, self.prior, self.like = series, prior, series.start(prior)
        self.batch, self.lesson, self.lag, self.pooled = batch, lesson, lag, pooled
        events, options = pooled.shape
        self.records = np.empty((events, len(self.like.record)))
        self.proposal = Proposal(
            np.empty((events, len(prior))),
            np.empty((events, series.candidates, options)),
            np.empty_like(self.records),
            np.empty((events, 1 if series.trackers else 0)),
        )

    def run(self, rows: Floats, of_event: Ints, shared: Floats) -> tuple[Proposal, Floats]:
        """Learn into `rows`. Returns what each event is served from, and `shared` at that time."""
        busy = np.bincount(of_event) > max(BUSY, len(of_event) / BUSY)
        for key in np.flatnonzero(busy):
            self._alone(unpack(rows[key], self.like), np.flatnonzero(of_event == key))
        if len(rest := np.flatnonzero(~busy[of_event])):
            self._in_step(rows, of_event[rest], rest)
        return self.proposal, running(shared, self.records, SHARED_KEEP)[self.lag.seen]

    def _alone(self, key: Key, events: Ints) -> None:
        rule, trackers, pooled = self.series.rule, self.series.trackers, self.pooled[events]
        batch, lesson, lag = (
            self.batch.take(events),
            self.lesson.take(events),
            self.lag.take(events),
        )
        own, weights, prediction = rule.sweep(
            key.own, self.prior, batch, lesson, lag.giving(slice(1, 2))
        )
        candidates = self.proposal.candidates[events]
        candidates[:, 0], candidates[:, 1] = pooled, prediction
        candidates[: len(lag.given)] = lag.given
        tracked, negatives = key.trackers, weights[:, :0]
        if trackers and tracked:
            negatives = running(tracked.negatives, (lesson.outcomes[:, None] < 0).astype(float))
            negatives = negatives[lag.seen]
            tracked, candidates[:, 2:, 0] = trackers.sweep(
                tracked, candidates[:, 0], lesson, lag.giving(slice(2, None))
            )
        terms = self.series.terms(candidates, batch, lesson)
        record = running(key.record, terms.record, KEEP)
        self._keep(events, Proposal(weights, candidates, record[lag.seen], negatives), terms)
        overwrite(key, key._replace(own=own, trackers=tracked, record=record[-1]))

    def _in_step(self, rows: Floats, of_event: Ints, events: Ints) -> None:
        lag = self.lag.take(events)
        # Each key's row at the start, then each event's key once that event is learned.
        history = np.concatenate((rows, np.empty((len(events), rows.shape[1]))))
        last = latest(of_event, lag.seen)
        sources = np.where(last < 0, of_event, len(rows) + last)
        for wave in waves(of_event):
            these, keys = events[wave], of_event[wave]
            batch, key = self.batch.take(these), unpack(history[sources[wave]], self.like)
            proposal = self.series.propose(key, self.prior, batch, self.pooled[these])
            if len(lag.given):
                pending = wave < len(lag.given)
                proposal.candidates[pending] = lag.given[wave[pending]]
            terms = self.series.terms(proposal.candidates, batch, self.lesson.take(these))
            self._keep(these, proposal, terms)
            block = Terms(*(column[None] for column in terms))
            key = self.series.learn(unpack(rows[keys], self.like), self.prior, block)
            rows[keys] = history[len(rows) + wave] = pack(key, len(keys))

    def _keep(self, events: Ints, proposal: Proposal, terms: Terms) -> None:
        self.records[events] = terms.record
        for whole, part in zip(self.proposal, proposal, strict=True):
            whole[events] = part
