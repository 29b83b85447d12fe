"""The sentence that opens a pool's page."""

import math
from collections.abc import Iterator

from onlinesvc.analysis.words import counted
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.statistics import ExpertStats, Stats
from onlinesvc.server.web.faults import RECENT, listing

_RECORD = 100  # events that an expert needs to be called the best, where another has as many


def verdict(plan: Plan, stats: Stats, events: int) -> str:
    """`events` have been learned: the pool's, or the key's."""
    clauses = ["nothing has been learned yet"]
    if events and not math.isnan(stats.loss):
        judged = _rewards(plan, stats, events) if plan.settings.arms else _losses(stats, events)
        clauses = [*judged, *_promises(plan, stats)]
    text = "; ".join([*clauses, *_caps(stats), *_corrections(stats)])
    return f"{text[0].upper()}{text[1:]}."


def _losses(stats: Stats, events: int) -> Iterator[str]:
    enough = max(1, min(_RECORD, max(one.count for one in stats.experts)))
    experts = [one for one in stats.experts if one.count >= enough]
    overall = {
        _named(one, events): (one.loss + one.regret / one.count, one.loss) for one in experts
    }
    recent = {
        one.name: (one.recent_pool_loss, one.recent_loss)
        for one in experts
        if not (one.retired or one.silent or math.isnan(one.recent_loss))
    }
    lately = _against((stats.recent_loss, stats.recent_mean_loss), recent)
    if events > RECENT and lately:
        yield f"lately its loss is {lately}"
    span = f"over {'all' if events > RECENT else 'its'} {counted(events, 'event')}"
    yield f"{span}, its loss is " + (
        _against((stats.loss, stats.mean_loss), overall) or f"{stats.loss:.4g}"
    )


def _named(expert: ExpertStats, events: int) -> str:
    return expert.name + f", on its {counted(expert.count, 'event')}" * (expert.count < events)


def _against(mean: tuple[float, float], experts: dict[str, tuple[float, float]]) -> str:
    """Each pair has the pool's loss and the other's, on the same events."""
    parts = [] if math.isnan(sum(mean)) else [f"{_compared(_ratio(*mean))} the plain mean's"]
    if experts:
        best = max(experts, key=lambda name: _ratio(*experts[name]))
        parts.append(f"{_compared(_ratio(*experts[best]))} the best expert's ({best})")
    return " and ".join(parts)


def _ratio(ours: float, theirs: float) -> float:
    return ours / theirs if theirs > 0 else math.inf if ours > 0 else 1.0


def _compared(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:,.1f} times" if ratio < 1000 else "far above"
    if abs(ratio - 1) < 0.005:
        return "level with"
    size = "over 99%" if ratio < 0.005 else f"{abs(ratio - 1):.0%}"
    return f"{size} {'below' if ratio < 1 else 'above'}"


def _rewards(plan: Plan, stats: Stats, events: int) -> Iterator[str]:
    highest = plan.settings.reward_range[1]
    text = f"its mean reward is {highest - stats.loss:.4g} over {counted(events, 'decision')}"
    if events > RECENT and not math.isnan(stats.recent_loss):
        text += f", and {highest - stats.recent_loss:.4g} lately"
    yield text
    if stats.verdict:
        yield stats.verdict


def _promises(plan: Plan, stats: Stats) -> Iterator[str]:
    if not math.isnan(stats.accuracy):
        yield f"it is right {stats.accuracy:.1%} of the time"
    known = [one for one in stats.covered if not math.isnan(one.share)]
    if known and plan.settings.intervals:
        level, share = min(known, key=lambda one: abs(one.level - 0.9))
        yield f"its {100 * level:g}% interval holds {share:.1%} of outcomes"
    elif len(known) == 1:
        level, share = known[0]
        yield f"{share:.1%} of outcomes are at or below its {100 * level:g}% quantile"
    elif known:
        low, high = known[0], known[-1]
        yield (
            f"{high.share - low.share:.1%} of outcomes fall between its {100 * low.level:g}% and "
            f"{100 * high.level:g}% quantiles"
        )


def _caps(stats: Stats) -> Iterator[str]:
    capped = [one for one in stats.experts if one.cap < 1 and not one.retired]
    if capped:
        yield "a cap holds " + listing([f"{one.name} to {100 * one.cap:g}%" for one in capped])


def _corrections(stats: Stats) -> Iterator[str]:
    counts = {"revision": stats.counts.revised, "retraction": stats.counts.retracted}
    made = [counted(count, noun) for noun, count in counts.items() if count]
    if stats.relearned < stats.corrections:
        yield "its latest corrections are still being learned"
    elif made:
        yield f"the pool has taken in {listing(made)}"
