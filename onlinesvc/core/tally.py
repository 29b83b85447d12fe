"""True losses, counted the same way whatever the rule."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.types import Floats, Guarantee, Summary


class Tally(NamedTuple):
    events: Floats  # (1,)
    loss: Floats  # (1,): the pool's, summed
    counts: Floats  # (experts,): events awake
    losses: Floats  # (experts,): summed while awake
    charged: Floats  # (experts,): the pool's summed loss over the same events

    @classmethod
    def start(cls, experts: int) -> "Tally":
        return cls(scalar(), scalar(), *np.zeros((3, experts)))

    @property
    def regrets(self) -> Floats:
        return self.charged - self.losses

    def summary(
        self, weights: Floats, bound: Guarantee | None, certificate: Guarantee | None
    ) -> Summary:
        events, seen = self.events.item(), self.counts > 0
        means = shares(self.losses, self.counts)
        regret = float(self.regrets[seen].max()) if seen.any() else 0.0
        mean = self.loss.item() / events if events else np.nan
        counts = self.counts.copy()
        return Summary(weights, counts, means, self.regrets, mean, regret, bound, certificate)


def shares(sums: Floats, counts: Floats) -> Floats:
    """NaN where the count is 0."""
    result: Floats = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
    return result


@jitable
def count(tally: Tally, awake: Floats, ours: float, theirs: Floats) -> None:
    tally.events[0] += 1
    tally.loss[0] += ours
    for i in range(len(awake)):
        tally.counts[i] += awake[i]
        tally.losses[i] += awake[i] * theirs[i]
        tally.charged[i] += awake[i] * ours
