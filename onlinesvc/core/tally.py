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
        self, weights: Floats, bound: Guarantee | str, certificate: Guarantee | None
    ) -> Summary:
        """`bound` may be the reason that there is none."""
        regrets = self.regrets
        proven, notes = (None, (bound,)) if isinstance(bound, str) else (bound, ())
        return Summary(
            weights,
            self.counts.copy(),
            shares(self.losses, self.counts),
            regrets,
            share(self.loss.item(), self.events.item()),
            max(regrets[self.counts > 0].tolist(), default=0.0),
            proven,
            certificate,
            notes=notes,
        )


def shares(sums: Floats, counts: Floats) -> Floats:
    """NaN where the count is 0."""
    return sums / np.where(counts > 0, counts, np.nan)


def share(summed: float, count: float) -> float:
    return summed / count if count > 0 else np.nan


@jitable
def count(tally: Tally, awake: Floats, ours: float, theirs: Floats) -> None:
    tally.events[0] += 1
    tally.loss[0] += ours
    for i in range(len(awake)):
        tally.counts[i] += awake[i]
        tally.losses[i] += awake[i] * theirs[i]
        tally.charged[i] += awake[i] * ours
