"""Exp4: experts advise a distribution over the arms, and anytime Exp3 learns whom to follow.

Auer, Cesa-Bianchi, Freund and Schapire (2002), in the anytime form on losses of Bubeck and
Cesa-Bianchi (2012), section 4.2.

>>> import onlinesvc
>>> pool = onlinesvc.local().create_pool(
...     "p", arms=["a", "b"], experts=["right", "wrong"], rule="exp4", unanswered="ignore"
... )
>>> for _ in range(200):
...     choice = pool.choose(advice={"right": "b", "wrong": "a"})
...     _ = pool.feedback(choice.id, choice.arm == "b")
>>> pool.stats().weights["right"] > 0.9
True
"""

import math

from onlinesvc.core.bandits import exp3
from onlinesvc.core.bandits.exponential import unmet_assumption
from onlinesvc.core.bandits.rule import History
from onlinesvc.core.types import Guarantee


def bound(state: exp3.State, history: History) -> Guarantee | str:
    if history.delay:
        return unmet_assumption(history)
    return Guarantee(
        2 * math.sqrt(history.decisions * history.arms * math.log(history.choices)),
        "Averaged over runs, regret against any expert is at most this, "
        "over the decisions where it was awake.",
    )


RULE = exp3.RULE._replace(bound=bound, parameters={}, takes_advice=True)
