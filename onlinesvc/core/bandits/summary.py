"""The statistics of a bandit pool, or of one key."""

import numpy as np

from onlinesvc.core.bandits.intervals import interval
from onlinesvc.core.bandits.rule import BanditRule, History
from onlinesvc.core.bandits.state import Key, Pool, Tally
from onlinesvc.core.types import Delays, Floats, Guarantee, Summary

_ESTIMATE = "Regret is an estimate, since only the chosen arm's reward is seen: "
_OF_ARMS = "what the best-proven arm's value would have earned in every decision, less the rewards."
_OF_EXPERTS = "it weights each reward by the experts' advice, over the probability of its decision."
_CONTEXT = (
    "An arm's value is its mean where it was chosen, and arms were chosen in different "
    'circumstances. "onlinesvc evaluate" compares them on equal terms.'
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
    return bound._replace(value=min(bound.value, decisions))


def cautions(rule: BanditRule, pool: Pool, key: Key | None) -> list[str]:
    """Why the arms' values may not explain their shares."""
    notes, bandit = [], pool if key is None else key
    memory, learned = rule.memory(bandit.rule), bandit.tally.pulls.sum()
    if memory < learned:
        notes.append(
            f"Rewards changed, so shares rest on the last {memory:,.0f} decisions. "
            f"Counts and values cover all {learned:,.0f}."
        )
    if rule.takes_advice or pool.restricted[0] or (pool.keyed[0] and key is None):
        notes.append(_CONTEXT)
    return notes


def summarise(
    tally: Tally, weights: Floats, shares: Floats, bound: Guarantee | str, remarks: list[str]
) -> Summary:
    """`weights` run over the rule's choices, and `shares` over the arms."""
    pulls, rewards, awake, awake_rewards, backing, backed_rewards = tally
    values = _ratio(rewards, pulls)
    low, high = interval(rewards, pulls)
    arms = np.column_stack([shares, pulls, values, low, high])
    if len(awake):
        counts, values = awake, _ratio(backed_rewards, backing)
        regrets = np.nan_to_num(awake * values - awake_rewards)
        regret = regrets.max()
    else:
        counts, regrets = pulls, np.nan_to_num(pulls.sum() * values - rewards.sum())
        # The highest value often belongs to an arm that was lucky in a few pulls.
        regret = max(regrets[np.lexsort((pulls, low))[-1]], 0)
    notes = [_ESTIMATE + (_OF_EXPERTS if len(awake) else _OF_ARMS)]
    if isinstance(bound, str):
        notes.append(f"There is no bound: {bound}.")
    return Summary(
        weights=weights,
        counts=counts,
        losses=1 - values,
        regrets=regrets,
        loss=float(1 - _ratio(rewards.sum(), pulls.sum())),
        regret=float(regret),
        bound=None if isinstance(bound, str) else bound,
        certificate=None,
        notes=(*notes, *remarks),
        arms=arms,
    )


def _ratio(sums: Floats, counts: Floats) -> Floats:
    return sums / np.where(counts > 0, counts, np.nan)
