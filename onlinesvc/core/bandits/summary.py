"""The statistics of a bandit pool, or of one key."""

from typing import Any

import numpy as np

from onlinesvc.core.bandits.intervals import interval
from onlinesvc.core.bandits.rule import BanditRule, History
from onlinesvc.core.bandits.state import Key, Pool, Tally
from onlinesvc.core.tally import share, shares
from onlinesvc.core.types import Bools, Delays, Floats, Guarantee, Summary

_ESTIMATE = "Regret is an estimate, since only the chosen arm's reward is seen: "
_OF_ARMS = "what the best-proven arm's value would have earned in every decision, less the rewards."
_OF_EXPERTS = "it weights each reward by the experts' advice, over the probability of its decision."
_CONTEXT = (
    "An arm's value is its mean where it was chosen, and arms were chosen in different "
    "circumstances. Its advantage compares it on equal terms."
)


def guarantee(rule: BanditRule, pool: Pool, delays: Delays) -> Guarantee | str:
    """The rule's bound if it covers what the pool has seen, or the reason that it does not."""
    decisions, arms = pool.tally.pulls.sum() + delays.outstanding, len(pool.tally.pulls)
    choices, restricted = len(pool.tally.awake) or arms, bool(pool.restricted[0])
    bound = rule.bound(pool.rule, History(decisions, delays.total, arms, choices, restricted))
    if isinstance(bound, str):
        return bound
    if pool.grown[0]:
        return "the theorem does not cover arms or experts added on the way"
    if pool.keyed[0]:
        return "the theorem does not cover keys, which borrow from the pool"
    if pool.steered[0]:
        return "the theorem does not cover caps, or following the caller's policy"
    return bound._replace(value=min(bound.value, decisions))


def cautions(rule: BanditRule, pool: Pool, key: Key | None, lately: Any) -> list[str]:
    """What the arms' values cover."""
    notes, recent, learned = [], lately.pulls.sum(), (key or pool).tally.pulls.sum()
    if recent < learned:
        notes.append(
            f"Rewards changed, so values and comparisons cover the last {recent:,.0f} decisions. "
            f"Counts cover all {learned:,.0f}."
        )
    uneven = rule.takes_advice or pool.restricted[0] or pool.steered[0] or len(pool.context)
    if uneven or (pool.keyed[0] and key is None):
        notes.append(_CONTEXT)
    return notes


def summarise(
    tally: Tally,
    lately: Any,
    offered: Bools,
    weights: Floats,
    of_arms: Floats,
    bound: Guarantee | str,
    remarks: list[str],
) -> Summary:
    """`weights` run over the rule's choices, and the shares `of_arms` over the arms."""
    pulls, rewards, awake, awake_rewards, backing, backed_rewards = tally
    values = shares(rewards, pulls)
    shown = np.where(offered, lately.rewards, rewards), np.where(offered, lately.pulls, pulls)
    arms = np.column_stack([of_arms, pulls, shares(*shown), *interval(*shown)])
    if len(awake):
        counts, values = awake, shares(backed_rewards, backing)
        regrets = np.nan_to_num(awake * values - awake_rewards)
        regret = regrets.max()
    else:
        counts, regrets = pulls, np.nan_to_num(pulls.sum() * values - rewards.sum())
        # The highest value often belongs to an arm that was lucky in a few pulls.
        regret = max(regrets[np.lexsort((pulls, interval(rewards, pulls)[0]))[-1]], 0)
    notes = [_ESTIMATE + (_OF_EXPERTS if len(awake) else _OF_ARMS)]
    if isinstance(bound, str):
        notes.append(f"There is no bound: {bound}.")
    return Summary(
        weights=weights,
        counts=counts,
        losses=1 - values,
        regrets=regrets,
        loss=float(1 - share(rewards.sum(), pulls.sum())),
        regret=float(regret),
        bound=None if isinstance(bound, str) else bound,
        certificate=None,
        notes=(*notes, *remarks),
        arms=arms,
    )
