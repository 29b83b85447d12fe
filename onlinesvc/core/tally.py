"""True losses, counted the same way whatever the rule."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch
from onlinesvc.core.learner import Floats, Guarantee, Summary
from onlinesvc.core.sums import total


class Tally(NamedTuple):
    pool: Floats  # (..., 2): events, and the pool's summed loss
    counts: Floats  # (..., experts): events awake
    losses: Floats  # (..., experts): summed while awake
    charged: Floats  # (..., experts): the pool's summed loss over the same events

    @classmethod
    def start(cls, experts: int) -> "Tally":
        return cls(np.zeros(2), *np.zeros((3, experts)))

    @classmethod
    def each(cls, batch: Batch, ours: Floats, theirs: Floats) -> "Tally":
        """One tally an event, from the pool's losses (events, 1) and the experts'."""
        ones = np.ones_like(ours)
        pool = np.concatenate((ones.T, ours.T)).T  # long columns are quick to sum
        return cls(pool, batch.masked(ones), batch.masked(theirs), batch.masked(ours))

    def plus(self, events: "Tally") -> "Tally":
        return Tally(*map(total, self, events))

    @property
    def regrets(self) -> Floats:
        return self.charged - self.losses

    def summary(
        self, weights: Floats, bound: Guarantee | None, certificate: Guarantee | None
    ) -> Summary:
        events, loss = self.pool.tolist()
        seen = self.counts > 0
        means = np.divide(self.losses, self.counts, out=np.full(len(seen), np.nan), where=seen)
        regret = float(self.regrets[seen].max()) if events else 0.0
        mean = loss / events if events else np.nan
        return Summary(weights, self.counts, means, self.regrets, mean, regret, bound, certificate)
