"""Past events in order of time, with their advice and outcomes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from onlinesvc import identity
from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.calendar import Calendar, lexical
from onlinesvc.analysis.tables import Table
from onlinesvc.core.schedule import Schedule, in_rounds
from onlinesvc.core.types import Floats, Ints, Task
from onlinesvc.errors import InvalidEvent, InvalidInput

# How a table holds quantiles: a row for each, Nixtla's columns of bounds, or `expert:level`.
Form = Literal["long", "bounds", "levels"]


@dataclass(frozen=True)
class History:
    """The rows of a table in which an expert is awake, as events."""

    table: Table
    rows: Ints  # (events,): where each is in the table
    advice: Floats  # (events, experts), or (events, experts, classes or levels)
    outcomes: Floats  # (events,): a number or the index of a class; NaN if unknown
    rounds: Ints | None  # (events,): rising from 0
    calendar: Calendar | None
    exported: bool  # by a pool
    delay: int  # rounds, on top of the calendar
    keys: Ints | None  # (events,): index into `key_names`, or -1
    series: Ints | None  # likewise into `series_names`: the keys, or what a calendar shows
    experts: list[str]
    benchmarks: dict[str, Floats]  # advice that is scored and not blended
    classes: list[str]
    positive: str  # of two classes, the one whose probability the table gives alone, or ""
    levels: list[float]  # of quantiles
    form: Form | None  # in which the table has them
    written: list[tuple[str, str]]  # as in `reading.long.Wide`
    key_names: list[str]
    series_names: list[str]
    roles: dict[str, list[str]]  # the columns of the outcome, round, issued, at, key and id
    left_out: dict[str, str]  # other columns, each with the reason
    notes: list[str]

    @property
    def labels(self) -> list[str]:
        """The columns that describe a row, such as its date, series or id."""
        described = (name for name, why in self.left_out.items() if why in columns.LABELS)
        given = (name for role, names in self.roles.items() if role != "outcome" for name in names)
        return list(dict.fromkeys([*given, *described]))

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "quantiles" if self.levels else "regression"

    @property
    def options(self) -> list[str]:
        """The names along the last axis of the advice. Numbers have none."""
        return self.classes or list(map(str, self.levels))

    @property
    def event_keys(self) -> list[str]:
        """Each event's key, which is empty if it has none."""
        if self.keys is None:
            return [""] * len(self.rows)
        return list(np.array([*self.key_names, ""], object)[self.keys].tolist())

    @property
    def key_ranks(self) -> Ints:
        """Of each event, in the order in which a pool learns the actuals of one time."""
        if self.keys is None:
            return np.zeros(len(self.rows), np.int64)
        names = [*self.key_names, ""]
        return np.argsort(identity.calendar_order([""] * len(names), names))[self.keys]

    @property
    def waits(self) -> int | Ints:
        """How many more rounds are predicted before each event's outcome is learned."""
        if self.calendar is None:
            return self.delay
        return self.calendar.known - self.calendar.rounds - 1 + self.delay

    @cached_property
    def steps(self) -> Ints | None:
        """How far ahead each event is, from 1: its rank among its series' targets in its round."""
        if self.exported and self.table.match("horizon"):
            return np.nan_to_num(self.table.numbers("horizon")[self.rows]).astype(np.int64)
        if self.calendar is None or "at" not in self.roles:
            return None
        starts = np.diff(self.calendar.rounds, prepend=-1) != 0
        if self.series is not None:
            starts |= np.diff(self.series, prepend=-1) != 0
        moves = np.cumsum(np.diff(self.calendar.targets, prepend=-1) != 0, dtype=np.int64)
        return moves - np.maximum.accumulate(np.where(starts, moves, 0)) + 1

    @cached_property
    def schedule(self) -> Schedule:
        """Outcomes of a calendar that come together are learned as a pool's actuals are."""
        schedule = in_rounds(~np.isnan(self.outcomes), self.rounds, self.waits)
        if self.calendar is None:
            return schedule
        order = schedule.order
        groups = np.arange(schedule.rounds).repeat(np.diff(schedule.learned))
        turns = lexical([groups, self.calendar.targets[order], self.key_ranks[order]])
        return schedule._replace(order=order[np.argsort(turns, stable=True)])

    def class_names(self, indices: Floats) -> NDArray[np.object_]:
        """None for NaN."""
        names: NDArray[np.object_] = np.array([*self.classes, None], object)
        return names.take(np.nan_to_num(indices, nan=-1).astype(int))

    def where(self, event: int) -> str:
        """The start of a message about an event."""
        return self.table.where(int(self.rows[event]))

    def cuts(self, size: int, start: int = 0) -> list[int]:
        """The edges of runs of events, each at most `size` long or else one whole round."""
        edges = np.arange(start + size, len(self.rows), size)
        if self.rounds is not None:
            cut = self.rounds[edges]
            edges = np.searchsorted(self.rounds, np.append(cut, cut + 1)).clip(start)
        return sorted({start, *edges.tolist(), len(self.rows)})

    def blame(self, fault: InvalidEvent) -> InvalidInput:
        """The same error, pointing into the table."""
        expert = "" if fault.expert is None else f', expert "{self.experts[fault.expert]}"'
        return InvalidInput(f"{self.where(fault.row)}{expert}: {fault.reason}")
