"""What a rule is: a state, the weights that follow from it, and an update by one event's regrets.

A state is a named tuple of vectors, each with one entry or with one for each expert.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from onlinesvc.core import losses
from onlinesvc.core.compiler import jitable
from onlinesvc.core.losses import Loss
from onlinesvc.core.method import Event
from onlinesvc.core.parameters import Range
from onlinesvc.core.tally import Tally
from onlinesvc.core.types import Delays, Floats, Guarantee

RATE = Range(1e-100, 1e100)
NEEDS_NO_DELAY = "the bound needs each outcome learned before the next prediction"
UNPROVEN = "no bound is proven in advance for this rule"


@jitable
def true_regrets(event: Event, prediction: Floats, outcome: float, importance: float) -> Floats:
    """The prediction's loss less each expert's; 0 for those asleep."""
    ours, regrets = losses.value(event.loss, prediction, outcome), event.scratch[0]
    for i in range(len(regrets)):
        regrets[i] = (ours - event.losses[i]) * event.awake[i] * importance
    return regrets  # type: ignore[no-any-return]


@jitable
def linear_regrets(event: Event, prediction: Floats, outcome: float, importance: float) -> Floats:
    """The same under the loss's tangent, with which a rule competes with every fixed mix."""
    regrets = event.scratch[0]
    losses.linearise(event.loss, prediction, event.advice, outcome, regrets)
    for i in range(len(regrets)):
        regrets[i] *= event.awake[i] * importance
    return regrets  # type: ignore[no-any-return]


class Rule(NamedTuple):
    start: Callable[..., Any]  # (prior, loss, **params): a state that has seen nothing
    # These three are `jitable`. For `weights` the prior is 0 where asleep; `update` works in place.
    weights: Callable[[Any, Floats], Floats]  # (state, prior)
    update: Callable[[Any, Floats, Floats], None]  # (state, regrets, prior)
    regrets: Callable[[Event, Floats, float, float], Floats] = true_regrets
    # (states, prior, first): set the entries of the experts from `first` on, who have just
    # joined. It works in place, and each part has a row for each of many states.
    admit: Callable[[Any, Floats, int], None] = lambda states, prior, first: None
    # A limit on regret that was proven in advance, or why there is none.
    bound: Callable[[Any, "Evidence"], Guarantee | str] = lambda state, evidence: UNPROVEN
    # A limit on regret that follows from the state.
    certificate: Callable[[Any, "Evidence"], Guarantee | None] = lambda state, evidence: None
    parameters: Mapping[str, Range] = {}
    losses: tuple[str, ...] = ()  # if it fits only some; the first is its default
    votes: bool = False  # see `Setup`
    randomized: bool = False

    @property
    def gradient(self) -> bool:
        return self.regrets is not true_regrets


class Evidence(NamedTuple):
    """What a guarantee may depend on, besides the rule's own state."""

    rule: Rule
    loss: Loss
    prior: Floats
    tally: Tally
    delays: Delays
    dropped: float  # how far the log of the prior has risen as retired experts were dropped

    @property
    def events(self) -> float:
        return self.tally.events.item()

    @property
    def complexity(self) -> float:
        """ln N, or more under an uneven prior."""
        return self.dropped - math.log(self.prior.min())

    @property
    def always_awake(self) -> bool:
        return not self.dropped and bool((self.tally.counts == self.events).all())
