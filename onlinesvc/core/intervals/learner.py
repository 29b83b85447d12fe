"""A learner of numbers that also serves intervals.

An error is expected to be of some `scale`, given its series, its horizon and the advice. The errors
of all series, in those scales, give the interval its `bounds`, which are stretched or narrowed
until they cover what they should: Gibbs and Candes (2021), "Adaptive conformal inference under
distribution shift".

>>> import numpy as np
>>> from onlinesvc.core import catalog, learner, schedule, types
>>> pool = catalog.make_learner(types.Settings("regression", "ml-poly", intervals=(0.9,)))
>>> events = pool.clean(types.Events(np.full((2000, 1), 100)))
>>> outcomes = np.random.default_rng(0).normal(100, 3, 2000)
>>> order = schedule.in_rounds(np.ones(2000, bool))
>>> run = learner.Run(pool, pool.start(types.Shape(1, 0)), events, order, outcomes=outcomes)
>>> served = run.advance().served.prediction
>>> served[0], served[1000:].mean(axis=0).round()
(array([100.,  nan,  nan]), array([100.,  95., 105.]))
"""

from collections import namedtuple
from functools import lru_cache
from typing import Any

import numpy as np

from onlinesvc.core.forecaster import Forecaster
from onlinesvc.core.intervals import state as states
from onlinesvc.core.intervals.series import Series
from onlinesvc.core.intervals.steps import PARTS, STEPS
from onlinesvc.core.learner import Addition
from onlinesvc.core.loop import Setup, Steps, compile_loop
from onlinesvc.core.losses import WIS, Loss
from onlinesvc.core.tally import shares
from onlinesvc.core.types import Floats, Shape

LOOP = compile_loop("intervals", STEPS)


class WithIntervals(Forecaster):
    """An interval's parts are named for its coverage, so they outlast a change of the others."""

    def __init__(self, plain: Forecaster) -> None:
        self._plain, coverages = plain, np.array(plain.settings.intervals)
        self._names = [
            "interval_" + np.format_float_positional(one).replace(".", "_") for one in coverages
        ]
        super().__init__(plain.settings, plain.loss, 0, plain.method, plain.rule)
        pool, key, _ = plain.forms(Shape(1, 0))
        self.addition = Addition(
            LOOP,
            Setup(Loss(WIS, levels=(1 - coverages) / 2)),
            (plain.prediction_width, plain.parts_width),
            (len(pool.sizes), len(key.sizes)),
        )
        self.prediction_width += 2 * len(coverages)
        self.parts_width += PARTS

    def steps(self) -> Steps:
        return self._plain.steps()

    def blank(self, shape: Shape, prior: Floats | None = None) -> tuple[Any, Any]:
        pool, key = super().blank(shape, prior)
        return (
            self._extended(pool, states.Pool.start(), states.Interval.start()),
            self._extended(key, Series.start(), states.Count.start()),
        )

    def _coverage(self, own: Any, of_key: bool) -> Floats:
        counts = (one if of_key else one.counts for one in own[-len(self._names) :])
        return np.concatenate([shares(count.covered, count.served) for count in counts])

    def _extended(self, state: Any, shared: Any, each: Any) -> Any:
        kind = _named_tuple((*state._fields, "intervals", *self._names))
        return kind(*state, shared, *[each] * len(self._names))


@lru_cache(maxsize=64)
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("Extended", fields)
