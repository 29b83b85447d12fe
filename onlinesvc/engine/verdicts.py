"""Whether a bandit has a winner, in words."""

from typing import NamedTuple

import numpy as np

from onlinesvc import names
from onlinesvc.core.bandits.comparing import MOST_ARMS, leader_of
from onlinesvc.core.types import Summary
from onlinesvc.engine.plan import Plan

_EVERYWHERE = 0.9  # the share of an arm that is best whatever the features


class Verdict(NamedTuple):
    winner: str = ""
    words: str = ""


def verdict(plan: Plan, summary: Summary) -> Verdict:
    if summary.arms is None or summary.advantages is None:
        return Verdict()
    arms, leader = plan.task.option_names, leader_of(summary.arms, summary.advantages)
    rivals = np.flatnonzero(plan.task.offered & (np.arange(len(arms)) != leader))
    name, (mean, low, high) = names.quoted(arms[leader]), summary.advantages[rivals].T
    if not len(rivals):
        return Verdict(words=f"{name} is the only arm")
    if summary.by_context and summary.arms[leader, 0] < _EVERYWHERE:
        return Verdict(words="no single winner: the pool chooses by the features")
    if len(arms) > MOST_ARMS:
        return Verdict(words=f"no winner is named among more than {MOST_ARMS} arms")
    if np.isnan(mean).all():
        return Verdict(words="no winner yet: the arms have not been compared")
    at = int(np.nanargmax(high))
    rival = names.quoted(arms[rivals[at]])
    if (high < 0).all():
        lead = f"{-mean[at]:.3g} ({-high[at]:.3g} to {-low[at]:.3g})"
        return Verdict(arms[leader], f"{name} wins: it earns {lead} more a decision than {rival}")
    wins = np.count_nonzero(high < 0)
    beaten = f", and has beaten {wins} of {len(rivals)} others" if wins else ""
    if np.isnan(high).any():
        rival = names.quoted(arms[rivals[np.isnan(high).argmax()]])
        return Verdict(words=f"no winner yet: {name} leads{beaten}, but has not met {rival}")
    doubt = f"{rival} may be up to {high[at]:.3g} a decision better"
    return Verdict(words=f"no winner yet: {name} leads{beaten}, but {doubt}")
