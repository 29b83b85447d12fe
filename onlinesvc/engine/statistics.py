"""A pool's statistics. Fields are as in service.proto."""

from typing import NamedTuple

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.bandits.comparing import leader_of
from onlinesvc.core.tally import share
from onlinesvc.core.types import Floats, Guarantee, Summary
from onlinesvc.engine import dropped, pauses
from onlinesvc.engine.head import Counts, Failures
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.tasks.task import ClassStats
from onlinesvc.engine.verdicts import verdict
from onlinesvc.errors import NotFound

_STANDINGS = {1.0: "better", -1.0: "worse", 0.0: "undecided"}


class ExpertStats(NamedTuple):
    name: str
    weight: float
    count: int  # type: ignore[assignment]
    loss: float
    regret: float
    retired: bool
    asleep: bool
    failures: int
    last_failure: str
    last_failure_time: float
    failing: bool
    cap: float
    recent_loss: float
    recent_pool_loss: float
    silent: bool
    last_advice: float
    standing: str


class ArmStats(NamedTuple):
    name: str
    share: float
    count: int  # type: ignore[assignment]
    value: float
    low: float
    high: float
    retired: bool
    advantage: float
    advantage_low: float
    advantage_high: float


class Covered(NamedTuple):
    level: float
    share: float


class Stats(NamedTuple):
    counts: Counts
    loss: float
    regret: float
    bound: Guarantee | None
    certificate: Guarantee | None
    correction: float
    experts: list[ExpertStats]
    arms: list[ArmStats]
    notes: list[str]
    coverage: float
    accuracy: float
    covered: list[Covered]
    corrections: int
    relearned: int
    mean_loss: float
    recent_loss: float
    recent_mean_loss: float
    leader: str
    classes: list[ClassStats]
    winner: str
    verdict: str


def stats(pool: Pool, key: str = "") -> Stats:
    plan, head = pool.plan, pool.head
    summary = pool.summary(_key_row(pool, key) if key else None)
    shares = [] if summary.coverage is None else summary.coverage.tolist()
    return Stats(
        head.counts,
        summary.loss,
        summary.regret,
        summary.bound,
        summary.certificate,
        summary.correction,
        _experts(pool, summary, key),
        _arms(pool, summary),
        _notes(pool, summary, shares),
        plan.task.coverage(head),
        summary.accuracy if key else share(head.right, head.answered),
        list(map(Covered, plan.task.levels, shares)),
        head.past.corrections,
        head.past.relearned,
        summary.mean_loss,
        summary.recent_loss,
        summary.recent_mean_loss,
        _leader(pool, summary),
        [] if key else plan.task.class_stats(head),
        *verdict(plan, summary),
    )


def _notes(pool: Pool, summary: Summary, shares: list[float]) -> list[str]:
    plan, head, notes = pool.plan, pool.head, list(summary.notes)
    if head.counts.asked and plan.silence is None:
        notes.append("Losses are over the labelled events, which review makes the harder ones.")
    if (used := pool.delays.outstanding / plan.max_pending) >= 0.8:
        notes.append(
            f"Pending events are at {used:.0%} of max_pending, past which predictions are refused. "
            "Raise it, or set a wait."
        )
    elif (expected := _pending_after_wait(pool)) > plan.max_pending:
        notes.append(
            f"At this rate, {expected:,.0f} events will be pending before the first wait ends, and "
            f"max_pending is {plan.max_pending:,}. Raise it, shorten the wait, or set "
            "score_when_full."
        )
    if plan.config.slots and not (plan.reads_features or plan.hosted):
        notes.append('Features are kept for exports. Only the rule "auto" learns from them.')
    if head.past.stale:
        notes.append("Corrections are being learned. These figures do not show them yet.")
    if plan.settings.intervals and np.isnan(shares).any():
        notes.append("Intervals are NaN until the pool has seen enough of its own errors.")
    return notes


def _pending_after_wait(pool: Pool) -> float:
    """From the rate since the oldest unlearned event, once there is a minute of that."""
    elapsed, wait = pool.now - pool.head.tickets.time, pool.plan.settings.wait
    return pool.delays.outstanding * wait / elapsed if 60 <= elapsed < wait else 0.0


def _key_row(pool: Pool, key: str) -> Floats:
    names.check("key", [key], limits.ID)
    keyed = pool.key_states([key])
    if keyed is None or keyed.unknown():
        raise NotFound(f"key: {names.unknown('key', key, {}, pool.plan.name)}")
    row: Floats = keyed.keys.rows[0]
    return row


def _leader(pool: Pool, summary: Summary) -> str:
    if not pool.counts.resolved:
        return ""
    if summary.arms is not None:
        return str(pool.plan.task.option_names[leader_of(summary.arms, summary.advantages)])
    return str(pool.plan.column_names[summary.weights.argmax()])


def _experts(pool: Pool, summary: Summary, key: str) -> list[ExpertStats]:
    plan, learned = pool.plan, bool(summary.counts.any())
    columns = np.column_stack((summary.weights, summary.counts, summary.losses, summary.regrets))
    gone = dropped.read(plan, pool.records, plan.key_names([key])[0])
    figures = {number: [0.0, *rest] for number, rest in gone.items()}
    figures |= zip(plan.columns, columns.tolist(), strict=False)
    leader = summary.weights.argmax()
    paused, found = pauses.read(pool.records, pool.head, plan), []
    for name, number in plan.experts.items():
        weight, count, loss, regret = figures.get(number, (0.0, 0, np.nan, 0.0))
        expert, at = plan.settings.experts[number], plan.column_of[number]
        failures = pool.head.failures.get(number) or Failures()
        recent, standing = (np.nan, np.nan), ""
        if at >= 0 and summary.recent is not None and summary.standings is not None:
            recent, standing = summary.recent[at], _STANDINGS.get(summary.standings[at], "")
            standing = "leader" if at == leader and learned else standing
        found.append(
            ExpertStats(
                name=name,
                weight=weight,
                count=round(count),
                loss=loss,
                regret=regret,
                retired=expert.retired,
                asleep=learned and not count and number in figures,
                failures=failures.count,
                last_failure=failures.last,
                last_failure_time=failures.time,
                failing=failures.failing and not expert.retired,
                cap=1.0 if expert.cap is None else expert.cap,
                recent_loss=recent[0],
                recent_pool_loss=recent[1],
                silent=bool(at >= 0 and paused.silent[at]),
                last_advice=paused.last_advice[at] if at >= 0 else 0.0,
                standing=standing,
            )
        )
    return found


def _arms(pool: Pool, summary: Summary) -> list[ArmStats]:
    if summary.arms is None:
        return []
    ahead = np.full((len(summary.arms), 3), np.nan)
    if summary.advantages is not None:
        rivals = np.arange(len(ahead)) != leader_of(summary.arms, summary.advantages)
        ahead[rivals] = summary.advantages[rivals]
    rows = zip(pool.plan.settings.arms, summary.arms.tolist(), ahead.tolist(), strict=True)
    # A name that was retired and added again means the newer one.
    arms = {
        arm.name: ArmStats(arm.name, part, round(count), value, low, high, arm.retired, *advantage)
        for arm, (part, count, value, low, high), advantage in rows
    }
    return list(arms.values())
