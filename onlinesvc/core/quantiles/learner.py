"""The learner of quantile pools, whose one rule is `auto`.

It is ML-Poly with one weight for all levels, learned from the pool's events and again from each
series' own. Advice far from the median counts less, and the blend is stretched or narrowed until it
covers what its levels say. Read `state`, then `serving`, then `learning`.

>>> import numpy as np
>>> from onlinesvc.core import catalog, learner, schedule, types
>>> pool = catalog.make_learner(types.Settings("quantiles", quantiles=(0.1, 0.5, 0.9)), 3)
>>> events = pool.clean(types.Events(np.tile([[8, 10, 12], [18, 20, 22]], (200, 1, 1))))
>>> outcomes = np.resize([7.0, 9, 9, 9, 10, 10, 11, 11, 11, 13], 200)
>>> order = schedule.in_rounds(np.ones(200, bool))
>>> run = learner.Run(pool, pool.start(types.Shape(2, 3)), events, order, outcomes=outcomes)
>>> run.advance().served.prediction[[0, -1]].round()
array([[13., 15., 17.],
       [ 8., 10., 12.]])
"""

from typing import Any

import numpy as np

from onlinesvc.core import checks
from onlinesvc.core.forecaster import Forecaster
from onlinesvc.core.losses import Loss
from onlinesvc.core.method import Method
from onlinesvc.core.quantiles.learning import learn
from onlinesvc.core.quantiles.serving import serve
from onlinesvc.core.quantiles.state import PARTS, start
from onlinesvc.core.rules.ml_poly import RULE
from onlinesvc.core.rules.rule import UNPROVEN
from onlinesvc.core.tally import shares
from onlinesvc.core.types import Events, Floats, Settings

METHOD = Method(
    "auto-quantiles",
    start,
    lambda levels: PARTS,
    serve,
    learn,
    lambda pool, evidence: (UNPROVEN, None),
)


class Quantiles(Forecaster):
    def __init__(self, settings: Settings, loss: Loss) -> None:
        super().__init__(settings, loss, len(settings.quantiles), METHOD, RULE)

    def clean(self, events: Events) -> Events:
        advice = checks.clean_quantiles(np.asarray(events.advice, dtype=float))
        return Events(advice, horizon=events.horizon)

    def faults(self, outcomes: Floats) -> dict[int, str]:
        return checks.outcome_faults(outcomes, self.loss, 0)

    def _coverage(self, own: Any, of_key: bool) -> Floats:
        return shares(own.method.coverage.below, own.method.coverage.events)
