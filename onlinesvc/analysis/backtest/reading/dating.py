"""Finding the column of dates by which to order a table, when none is named."""

import numpy as np
from numpy.typing import NDArray

from onlinesvc.analysis.backtest.calendar import NIXTLA, Column
from onlinesvc.analysis.backtest.reading import doubts
from onlinesvc.analysis.backtest.reading.rows import Rows
from onlinesvc.analysis.tables import Table, times
from onlinesvc.analysis.tables.times import EACH_ROW
from onlinesvc.core.types import Floats


def only_date(rows: Rows, outcomes: Floats, needed: bool, notes: list[str]) -> Column | None:
    """None if the rows are to be taken from the top."""
    table, one_step = rows.table, "or, if each outcome was known before the next forecast,"
    at, series = (table.match(names[0]) for names in (NIXTLA.at, NIXTLA.series))
    if at and series:
        cause = f'there is no column "cutoff" to say how far ahead each "{at}" was forecast'
        raise rows.ask(cause, f"Name that column with --issued; {one_step} give --at {at}")
    if (cutoff := table.match(NIXTLA.issued[0])) in rows.dates:
        cause = f'there is no column "ds" to say what time each "{cutoff}" forecast'
        raise rows.ask(cause, f"{doubts.NAME_BOTH}; {one_step} give --round {cutoff}")
    dates = [
        name
        for i, name in enumerate(rows.dates)
        if table.count([name]) > 1 and not any(_is_part(table, name, o) for o in rows.dates[:i])
    ]
    dates = [n for n in dates if not any(_is_part(table, n, o) for o in dates if o != n)]
    if len(dates) > 1 or rows.horizons:
        shown = " and ".join(f'"{name}"' for name in [*dates, *rows.horizons][:3])
        order = dates[0] if dates else EACH_ROW
        cause = f"with {shown}, it is unclear when each outcome became known"
        raise rows.ask(cause, f"{doubts.NAME_BOTH}; {one_step} give --round {order}")
    codes = rows.codes(rows.series)
    if not dates:
        doubts.refuse_series_in_turn(rows, codes)
        return None
    date = Column(table, dates[0])
    doubts.refuse_repeats(rows, date, outcomes)
    by_series = np.argsort(codes, stable=True)
    same = np.diff(codes[by_series]) == 0
    readings = [t.instants[rows.rows] for t in times.read_times(*date).values()]
    steps = [np.diff(one[by_series].view(np.int64))[same] for one in readings]
    monotonic = any((step > 0).all() or (step < 0).all() for step in steps)
    repeated = table.count(dates) < len(table)
    if any((np.diff(one[~np.isnat(one)].view(np.int64)) >= 0).all() for one in readings):
        if needed or (
            repeated and (date.name == table.match("round") or (monotonic and rows.series))
        ):
            return date
        if repeated:
            notes.append(
                f'Rows of one date learn from the rows above. Give "{date.name}" as the round if '
                "they must not."
            )
        return None
    newest_first = any((np.diff(one.view(np.int64)) <= 0).all() for one in readings)
    once_each = table.count([*rows.series, date.name]) == len(table)
    if monotonic or newest_first or (once_each and any(map(_is_regular, readings))):
        return date
    raise rows.ask(
        f'the rows are not in the order of "{date.name}"',
        f"Give --round {date.name} to sort them, or --round {EACH_ROW} to take them from the top",
    )


def _is_regular(instants: NDArray[np.datetime64]) -> bool:
    """Whether most are one step apart, as the times of a series are and birthdays are not."""
    gaps = np.diff(np.unique(instants).view(np.int64))
    return bool(np.median(gaps) < 1.2 * gaps.min())


def _is_part(table: Table, name: str, other: str) -> bool:
    """Whether one column only repeats another, or its day, week or month."""
    ours, theirs = (next(iter(times.read_times(table, one).values())) for one in (name, other))
    starts = (times.start_of(theirs.local, unit) for unit in times.UNITS)
    return np.array_equal(ours.instants, theirs.instants, True) or any(
        np.array_equal(ours.local, start, True) for start in starts
    )
