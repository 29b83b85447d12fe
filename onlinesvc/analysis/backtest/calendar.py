"""When each forecast was issued, which time it is for, and when its outcome became known."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc.analysis.tables import Table, times
from onlinesvc.analysis.tables.times import Duration, Times
from onlinesvc.core.types import Ints
from onlinesvc.errors import InvalidInput


class Layout(NamedTuple):
    """The names that a tool gives to its columns, and what it means by them."""

    issued: tuple[str, ...]
    at: tuple[str, ...]
    series: tuple[str, ...]
    strict: bool  # an outcome is not yet known to a forecast that is issued at its very time


NIXTLA = Layout(("cutoff",), ("ds",), ("unique_id",), strict=False)
HUBVERSE = Layout(
    ("reference_date", "origin_date", "forecast_date"),
    ("target_end_date", "target_date"),
    ("location", "target", "age_group"),
    strict=True,
)


class Column(NamedTuple):
    table: Table
    name: str


class Calendar(NamedTuple):
    """Arrays run over the events."""

    rounds: Ints  # by the time of issue, from 0
    targets: Ints  # the rank of the time that it is for
    known: Ints  # the first round that knows its outcome
    ahead: NDArray[Any]  # the time from issue to target: a timedelta, or a number
    assumed: str

    def take(self, events: Ints) -> "Calendar":
        rounds, targets, known, ahead, assumed = self
        return Calendar(rounds[events], targets[events], known[events], ahead[events], assumed)


def recognise(table: Table, issued: str | None, at: str | None) -> tuple[Layout | None, list[Any]]:
    """The layout that a table's columns follow, and those of issue and target, named or found."""
    for layout in (NIXTLA, HUBVERSE):
        usual = [table.matches(names) for names in (layout.issued, layout.at)]
        found = [
            given or next(iter(names), None)
            for given, names in zip((issued, at), usual, strict=True)
        ]
        if all(found) and found[0] != found[1] and (found[0] in usual[0] or found[1] in usual[1]):
            return layout if found[0] in usual[0] and found[1] in usual[1] else None, found
    return None, [issued, at]


def read_calendar(
    issued: Column,
    at: Column,
    rows: Ints,
    layout: Layout | None,
    lag: Duration | None,
    together: Ints | None,
) -> Calendar:
    """Rows with one value of `together` are all predicted when the first of them was issued."""
    readings = _readings(issued, at, rows, needs_dates=lag is not None)
    forward = [(made, due) for made, due in readings if (due.instants >= made.instants).all()]
    calendars = []
    for made, due in forward or readings:
        known, late = due.instants, [lag.text] if lag else []
        if layout is None and (unit := _period(made, due)):
            known = times.duration(f"1 {unit}").after(known)
            late.insert(0, f"1 {unit}")
        known = lag.after(known) if lag else known
        backward = known < made.instants
        if backward.any() and (known.dtype.kind != "M" or backward.mean() > 0.5):
            raise InvalidInput(
                f'{at.table.where(rows[backward.argmax()])}: "{at.name}" is before '
                f'"{issued.name}", so the outcome would be known already. Check which is --issued '
                "and which is --at, or say with --delay how late outcomes come"
            )
        strict = issued == at or bool(layout and layout.strict)
        rounds, targets, first = _schedule(made.instants, due.instants, known, strict, together)
        after = "after" if strict or (known == made.instants).any() else "at or after"
        assumed = (
            f"An outcome is known to the forecasts whose {issued.name} is {after} "
            f"{' plus '.join([f'its {at.name}', *late])}"
        )
        if backward.any():
            assumed += ", once its time is no longer being forecast"
        ahead = due.local - made.local if due.zoned else due.instants - made.instants
        calendars.append(Calendar(rounds, targets, first, ahead, assumed))
    first_way, *others = calendars
    if not all(np.array_equal(first_way[:3], other[:3]) for other in others):
        raise times.day_or_month(*at, rows[0])
    return first_way._replace(ahead=first_way.targets * np.nan) if others else first_way


def _schedule(
    issued: NDArray[Any], at: NDArray[Any], known: NDArray[Any], strict: bool, together: Ints | None
) -> tuple[Ints, Ints, Ints]:
    """A calendar's `rounds`, `targets` and `known`."""
    issues, rounds = np.unique(issued, return_inverse=True)
    if together is not None:
        earliest = np.full(together.max() + 1, len(issues))
        np.minimum.at(earliest, together, rounds)
        used, rounds = np.unique(earliest[together], return_inverse=True)
        issues = issues[used]
    _, firsts, targets = np.unique(at, return_index=True, return_inverse=True)
    first = np.searchsorted(issues, known[firsts], "right" if strict else "left")
    # An outcome is not known in any round that still forecasts its time.
    np.maximum.at(first, targets, rounds + 1)
    return rounds, targets, first[targets]


def _period(issued: Times, at: Times) -> str | None:
    """The period that each target names, such as a day, if forecasts are issued within it."""
    if at.local.dtype.kind != "M" or len(targets := np.unique(at.local)) < 3:
        return None
    issues = np.unique(issued.local)
    for unit in ("year", "quarter", "month", "week", "day"):
        if (times.start_of(targets, unit) == targets).all():
            return None if (times.start_of(issues, unit) == issues).all() else unit
    return None


def _readings(
    issued: Column, at: Column, rows: Ints, needs_dates: bool
) -> list[tuple[Times, Times]]:
    """Every way to read both columns alike."""
    made, due = (_column_readings(column, rows) for column in (issued, at))
    pairs = [
        (one, other)
        for form, one in made.items()
        for other_form, other in due.items()
        if form == other_form or not form or not other_form
    ]
    pairs = [(a, b) for a, b in pairs if (a.local.dtype, a.zoned) == (b.local.dtype, b.zoned)]
    if not pairs:
        cells = (f'"{table.cell(rows[0], name)}" in "{name}"' for table, name in (issued, at))
        raise InvalidInput(
            f"{at.table.where(rows[0])}: {' cannot be compared with '.join(cells)}; write both as "
            "dates, with or without a time zone, or both as numbers"
        )
    if needs_dates and pairs[0][0].local.dtype.kind != "M":
        raise InvalidInput(f'"{at.name}" holds no dates, so give the delay as a number of rounds')
    return pairs


def _column_readings(column: Column, rows: Ints) -> dict[str, Times]:
    table, name = column
    readings = times.read_times(table, name)
    if not readings:
        numbers = table.readable_numbers(name)
        if faults := table.faults(name, most=1):
            codes, labels = table.codes(name)
            odd = next((i for i, one in enumerate(labels[:500]) if not times.is_time(one)), None)
            where = f'{table.source}, column "{name}": the times are not all written alike'
            if odd is not None:
                row = int((codes == odd).argmax()) if odd else min(faults)
                where = f'{table.where(row, name)}: "{table.cell(row, name)}" is no time'
            raise InvalidInput(f"{where}; write dates as 2024-01-31, or times as numbers")
        readings = {"": Times(numbers, numbers)}  # type: ignore[arg-type]
    found = {form: Times(t.instants[rows], t.local[rows], t.zoned) for form, t in readings.items()}
    for row in rows[np.isnan(next(iter(found.values())).local)][:1]:
        raise InvalidInput(f"{table.where(row, name)}: the time is missing")
    return found


def lexical(keys: list[Ints]) -> Ints:
    """One integer key with the lexicographic order of these."""
    merged = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        if merged.max(initial=0) > 1 << 30:
            merged = np.unique(merged, return_inverse=True)[1]
        merged = merged * (key.max(initial=0) + 1) + key
    return merged
