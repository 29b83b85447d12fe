"""The estimates for one log, with what a reader must know before trusting them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from onlinesvc.analysis.offpolicy import policies
from onlinesvc.analysis.offpolicy.estimates import Estimate, Range, estimate
from onlinesvc.analysis.offpolicy.log import Log
from onlinesvc.analysis.offpolicy.policies import Policies
from onlinesvc.analysis.offpolicy.rewards import RewardModel


class Evaluation(NamedTuple):
    decisions: int
    arms: int
    features: list[str]  # of the reward model
    logged: Estimate
    policies: list[Estimate]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        judged = [_as_json(policy) for policy in self.policies]
        return self._asdict() | {"logged": _as_json(self.logged), "policies": judged}


def evaluate(log: Log, given: Sequence[Policies] = ()) -> Evaluation:
    """Judge the given policies in their order; with none, each fixed arm, the best first."""
    rewards = RewardModel(log)
    groups = given or [policies.each_arm(log)]
    judged = [one for group in groups for one in estimate(log, group, rewards)]
    if not given:
        sign = 1 if log.costs else -1
        judged.sort(key=lambda one: (not one.matches, one.matches and sign * one.snips, one.policy))
    [logged] = estimate(log, policies.logged(log), rewards)
    features = [*log.context.names, *(log.actions.names if log.actions else ())]
    notes = [*log.notes, *(note for group in groups for note in group.notes), *_cautions(judged)]
    if log.costs:
        notes.insert(
            0, f'The values are costs, from "{log.results[-1]}", so the lowest is the best.'
        )
    return Evaluation(len(log.arm), len(log.arms), features, logged, judged, notes)


def _cautions(judged: list[Estimate]) -> list[str]:
    notes = []
    if thin := sum(one.thin for one in judged):
        notes.append(
            f"The data are too thin for {thin} of {len(judged)} policies: too few decisions or "
            "rewards count, once weighted. Trust only their guaranteed intervals."
        )
    if uncovered := sum(one.uncovered for one in judged):
        notes.append(
            f"The log does not cover {uncovered} of {len(judged)} policies: their weights do not "
            "average 1. Their arms were at times not eligible or very unlikely, or the logged "
            "probabilities are wrong. IPS is then biased, and the self-normalised estimate "
            "describes only the decisions that are covered. The doubly robust interval allows for "
            "the rest, unless the log shows that they were not eligible."
        )
    return notes


def _as_json(one: Estimate) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, Range):
            return value._asdict()
        return None if isinstance(value, float) and math.isnan(value) else value

    return {name: plain(value) for name, value in one._asdict().items()}
