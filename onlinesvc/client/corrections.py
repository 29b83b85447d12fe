"""What a request of feedback says besides its outcomes: their times, and that it corrects."""

import re
import secrets
from collections.abc import Callable, Iterable
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc.client.align import Aligner
from onlinesvc.client.rows import Rows, message
from onlinesvc.client.values import reading
from onlinesvc.errors import InvalidInput
from onlinesvc.v1 import service_pb2 as pb


def template(pool: str, revise: bool | str, retract: bool = False) -> pb.FeedbackRequest:
    """A request with no rows. A revision has a name, by which the pool knows a retry."""
    if not (revise or retract):
        return pb.FeedbackRequest(pool=pool)
    name = revise if isinstance(revise, str) else secrets.token_hex(12)
    return message(pb.FeedbackRequest, pool=pool, revise=True, retract=retract, revision=name)


def add_times(rows: Rows, align: Aligner, happened: Any) -> None:
    """A column of times, or one for all rows."""
    if isinstance(happened, str) or not isinstance(happened, Iterable):
        happened = [happened] * len(rows.ids)
    with reading("happened"):
        rows.add("times", np.array([seconds(it) for it in align.column("happened", happened)]))


def seconds(time: Any) -> float:
    """Since 1970. A time with no zone could be any of a day's worth."""
    if isinstance(time, Real) or (isinstance(time, str) and re.fullmatch(r"\d{9,}\.?\d*", time)):
        return float(time)
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    if not isinstance(moment, datetime) or moment.tzinfo is None:
        raise InvalidInput(f"give a time with its zone, or seconds since 1970, not {time!r}")
    return moment.timestamp()


def span(since: Any, until: Any, by: str) -> Callable[[pb.EventPage], list[str]]:
    """What picks the ids of a page's events in a span of time."""
    if by not in ("predicted", "learned"):
        raise InvalidInput(f'by: give "predicted" or "learned", not {by!r}')
    with reading("since, until"):
        start, end = seconds(since), np.inf if until is None else seconds(until)

    def within(page: pb.EventPage) -> list[str]:
        times: NDArray[Any] = np.array(page.times if by == "predicted" else page.learned_times)
        return [page.ids[row] for row in np.flatnonzero((times >= start) & (times < end)).tolist()]

    return within
