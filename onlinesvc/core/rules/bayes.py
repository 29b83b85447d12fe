"""Bayesian averaging: each weight is the prior times the likelihood of the outcomes so far.

Cesa-Bianchi and Lugosi (2006), "Prediction, learning, and games", chapter 9.

>>> import onlinesvc
>>> advice = [[[0.1, 0.9], [0.7, 0.3]]]
>>> onlinesvc.replay(advice, ["yes"], classes=["no", "yes"], rule="bayes").summary.weights
array([0.75, 0.25])
"""

from onlinesvc.core.losses import Loss
from onlinesvc.core.rules import exponential
from onlinesvc.core.rules.exponential import State
from onlinesvc.core.rules.rule import NEEDS_NO_DELAY, Evidence
from onlinesvc.core.types import Floats, Guarantee


def start(prior: Floats, loss: Loss) -> State:
    return exponential.start(prior, temperature=1.0)


def bound(state: State, evidence: Evidence) -> Guarantee | str:
    if evidence.delays.total:
        return NEEDS_NO_DELAY
    return Guarantee(
        evidence.complexity,
        "Regret against any expert is at most this, as long as each outcome is learned "
        "before the next prediction.",
    )


RULE = exponential.rule(start, bound, losses=("log",))
