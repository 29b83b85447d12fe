"""The last statistics of retired experts that the state no longer has."""

from collections.abc import Callable
from typing import NamedTuple

from onlinesvc.core.types import Summary
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records

RECORD = "dropped"  # the pool's. A key that format 1 stored has "dropped:" + key


class Figures(NamedTuple):
    events: float
    loss: float  # the mean
    regret: float


def read(plan: Plan, records: Records, key: str = "") -> dict[int, Figures]:
    """By number."""
    if len(plan.columns) == len(plan.expert_names):
        return {}
    stored = records.one(f"{RECORD}:{key}" if key else RECORD)
    return decode(stored, dict[int, Figures]) if stored else {}


def keep(records: Records, before: Plan, after: Plan, summarise: Callable[[], Summary]) -> None:
    """Note the figures of the experts that are leaving the state."""
    if gone := set(before.columns) - set(after.columns):
        summary = summarise()
        figures = zip(before.columns, summary.counts, summary.losses, summary.regrets, strict=True)
        final = {number: Figures(*rest) for number, *rest in figures if number in gone}
        records.put({RECORD: encode(read(before, records) | final)})


def counted_in(summary: Summary, dropped: dict[int, Figures]) -> Summary:
    """Regret is against every expert that there has been, and so are the limits on it."""
    if not (regrets := [one.regret for one in dropped.values() if one.events]):
        return summary
    bound, certificate = (
        limit and limit._replace(value=max(limit.value, *regrets))
        for limit in (summary.bound, summary.certificate)
    )
    regret = max(summary.regret, *regrets) if summary.counts.any() else max(regrets)
    return summary._replace(regret=regret, bound=bound, certificate=certificate)
