"""One request of feedback: which of its rows are new, when they happened, and what they name."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.types import Floats
from onlinesvc.engine import observe, revising
from onlinesvc.engine.actuals import actuals
from onlinesvc.engine.batch import check_size
from onlinesvc.engine.feedback import Given, feedback
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Outcomes, Receipts, Status
from onlinesvc.errors import InvalidInput

_AHEAD = 86_400.0  # seconds by which a stated time may be ahead of the store's clock


class Report(NamedTuple):
    """Fields are as in service.proto."""

    ids: list[str]
    at: list[str]
    keys: list[str]
    outcomes: Outcomes
    times: Sequence[float] = ()
    ages: Sequence[float] = ()
    revise: bool = False
    retract: bool = False
    revision: str = ""
    source: str = ""
    offset: int = 0
    fallback: bool = False


def receive(pool: Pool, report: Report) -> Receipts:
    if report.ids and (report.at or report.keys):
        raise InvalidInput("give the ids of the events, or their times and keys, not both")
    check_size(count := len(report.ids or report.at))
    outcomes, faults = _outcomes(pool, report, count)
    times, how = _times(pool, report, count), None
    if report.revise or report.retract:
        if report.revision:
            names.check("revision", [report.revision], limits.ID)
        stated = times is not None
        ordered = stated or bool(report.revision or report.source)
        how = revising.Revision(stated, ordered, report.fallback)
        if not stated:
            times = np.full(count, revising.time_of(pool, report.revision))
        elif report.revision and len(report.ages):  # a try that was held up must not seem newer
            times = revising.time_of(pool, report.revision) - np.array(report.ages)
    seen = observe.advance(pool, report.source, report.offset, count, gaps=True)
    causes = {row: f"outcome: {fault}" for row, fault in faults.items()}
    given = Given(outcomes, causes, times, how, min(max(seen, 0), count))
    pool.counts.duplicates += given.seen
    if report.at:
        receipts = actuals(pool, report.at, report.keys, given)
    else:
        receipts = feedback(pool, report.ids, given)
    if receipts.causes:
        pool.counts.invalid += int(np.count_nonzero(receipts.statuses == Status.INVALID))
    return receipts


def _outcomes(pool: Pool, report: Report, count: int) -> tuple[Floats, dict[int, str]]:
    if not report.retract:
        report.outcomes.check(count, "times" if report.at else "ids")
        outcomes, faults = pool.plan.task.outcomes(report.outcomes)
        labels = report.outcomes.labels
        missing = [row for row in faults if len(labels) and not labels[row]]
        return outcomes, faults | dict.fromkeys(missing, "it is missing; to take one back, retract")
    if any(map(len, report.outcomes)):
        raise InvalidInput("retract: give no outcomes; to change them, revise")
    return np.full(count, np.nan), {}


def _times(pool: Pool, report: Report, count: int) -> Floats | None:
    """When the outcomes happened, by the store's clock, if the request says."""
    if not (len(report.times) or len(report.ages)):
        return None
    if sorted(map(len, (report.times, report.ages))) != [0, count]:
        raise InvalidInput(f"times: {count} outcomes need as many entries in one of times and ages")
    times = np.array(report.times) if len(report.times) else pool.now - np.array(report.ages)
    for time in times[~(np.isfinite(times) & (times <= pool.now + _AHEAD))][:1]:
        raise InvalidInput(f"times: {time} is not a past time, in seconds since 1970")
    return times
