"""The estimates for one log, with what a reader must know before trusting them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from onlinesvc.analysis.offpolicy import policies
from onlinesvc.analysis.offpolicy.estimates import Estimate, Range, estimate
from onlinesvc.analysis.offpolicy.log import Log
from onlinesvc.analysis.offpolicy.policies import Policies


class Evaluation(NamedTuple):
    decisions: int
    arms: int
    logged: Estimate
    policies: list[Estimate]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        judged = [_as_json(policy) for policy in self.policies]
        return self._asdict() | {"logged": _as_json(self.logged), "policies": judged}


def evaluate(log: Log, given: Sequence[Policies] = ()) -> Evaluation:
    """Judge the given policies in their order; with none, each fixed arm, the best first."""
    judged = [one for group in given or [policies.each_arm(log)] for one in estimate(log, group)]
    if not given:
        sign = 1 if log.costs else -1
        judged.sort(key=lambda one: (not one.matches, one.matches and sign * one.snips, one.policy))
    [logged] = estimate(log, policies.logged(log))
    notes = [*log.notes, *_cautions(judged)]
    return Evaluation(len(log.arm), len(log.arms), logged, judged, notes)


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
            "describes only the decisions that are covered."
        )
    return notes


def _as_json(one: Estimate) -> dict[str, Any]:
    fields = {
        name: value._asdict() if isinstance(value, Range) else value
        for name, value in one._asdict().items()
    }
    return fields | {"snips": None if math.isnan(one.snips) else one.snips}
