"""What is wrong with a pool now. The dashboard and the alerts both show these."""

import math
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from onlinesvc.engine import feeds
from onlinesvc.engine.head import Feeds
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.statistics import ExpertStats, Stats

RECENT = 500  # events that a recent loss is over, at least
_FULL, _BEHIND_SECONDS = 0.8, 10
_RISEN, _WORSE_THAN_MEAN = 2.0, 1.25  # times the loss that it is compared with
_CLASS_NOISE = 0.05  # where errors are rare, a handful would double the recent loss
_LOST, _LOST_SHARE = 10, 0.1
_NAMED = 3  # experts in a fault's text


class FaultKind(StrEnum):
    UNREADABLE = auto()
    FULL = auto()
    STREAM_BEHIND = auto()
    PREDICTIONS_QUIET = auto()
    OUTCOMES_QUIET = auto()
    OUTCOMES_LOST = auto()
    LOSS_RISEN = auto()
    WORSE_THAN_MEAN = auto()
    EXPERT_FAILING = auto()
    EXPERT_SILENT = auto()
    EXPERT_WORSE = auto()


class Fault(NamedTuple):
    kind: FaultKind
    text: str
    since: float = 0.0  # seconds since the epoch, if that is known


def of_expert(plan: Plan, expert: ExpertStats) -> Iterator[Fault]:
    """Retiring an expert clears its faults. So does a cap of 0, unless it fails."""
    if expert.retired:
        return
    if expert.failing:
        yield Fault(FaultKind.EXPERT_FAILING, "failing")
    elif expert.cap and expert.silent and expert.last_advice:  # or it may have just been added
        yield Fault(FaultKind.EXPERT_SILENT, "silent", expert.last_advice)
    elif expert.cap and expert.count >= RECENT and _has_worsened(plan, expert):
        yield Fault(FaultKind.EXPERT_WORSE, "worse lately")


def _has_worsened(plan: Plan, expert: ExpertStats) -> bool:
    """Against its own past, and by more than the pool has: hard times raise every loss."""
    pool_loss = expert.loss + expert.regret / expert.count
    alone = expert.recent_loss * pool_loss > _RISEN * expert.loss * expert.recent_pool_loss
    return alone and _exceeds(plan, expert.recent_loss, expert.loss, _RISEN)


def _exceeds(plan: Plan, recent: float, usual: float, times: float) -> bool:
    if plan.settings.arms:  # the reward has halved, and by more than chance
        low, high = plan.settings.reward_range
        reward = max(0.0, high - low - usual)
        return recent - usual > max(reward / 2, 4 * math.sqrt(reward * max(0.0, usual) / RECENT))
    noise = _CLASS_NOISE if plan.settings.classes else 0.0
    return recent > max(times * usual, usual + noise)


def of_pool(plan: Plan, stats: Stats, pending_ratio: float) -> Iterator[Fault]:
    """Those that hold until the pool next changes."""
    if pending_ratio >= _FULL:
        yield Fault(FaultKind.FULL, f"{pending_ratio:.0%} of max_pending")
    if stats.counts.resolved >= RECENT:
        if _exceeds(plan, stats.recent_loss, stats.loss, _RISEN):
            yield Fault(FaultKind.LOSS_RISEN, "reward down" if plan.settings.arms else "loss up")
        if _exceeds(plan, stats.recent_loss, stats.recent_mean_loss, _WORSE_THAN_MEAN):
            yield Fault(FaultKind.WORSE_THAN_MEAN, "worse than the plain mean")
    found = [(one.name, fault) for one in stats.experts for fault in of_expert(plan, one)]
    for kind in FaultKind:
        if alike := [(name, fault) for name, fault in found if fault.kind == kind]:
            latest = max((fault for _, fault in alike), key=lambda fault: fault.since)
            yield latest._replace(text=f"{listing([name for name, _ in alike])} {latest.text}")


def of_feeds(found: Feeds, lag: float, now: float) -> Iterator[Fault]:
    """Those that time alone can bring or clear."""
    if lag >= _BEHIND_SECONDS:
        yield Fault(FaultKind.STREAM_BEHIND, "stream unread", now - lag)
    if feeds.is_quiet(found.predictions, now):
        yield Fault(FaultKind.PREDICTIONS_QUIET, "no predictions", found.predictions.last)
    elif feeds.is_quiet(found.outcomes, now):
        yield Fault(FaultKind.OUTCOMES_QUIET, "no outcomes", found.outcomes.last)
    lost, sent = feeds.lately(found, now)
    if lost >= max(_LOST, _LOST_SHARE * sent):
        share = lost / max(lost, sent)
        yield Fault(FaultKind.OUTCOMES_LOST, f"{share:.0%} of outcomes late, invalid or unmatched")


def listing(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
