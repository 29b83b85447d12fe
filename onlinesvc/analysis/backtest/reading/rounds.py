"""Putting the labels of rounds in the order in which they happened."""

import re

import numpy as np

from onlinesvc.analysis.tables import Table, times
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput

_IN_A_YEAR = re.compile(r"(?i)(iso|epi)?[ _]?(week|month|quarter)")
_LAST_OF_A_CYCLE = (4, 6, 7, 12, 23, 24, 28, 29, 30, 31, 52, 53, 365, 366)


def number_rounds(table: Table, name: str, rows: Ints, series: Ints, unit: str = "") -> Ints:
    """The round of each of these rows, counted in order of time wherever the labels tell it.

    `series` has a code for each of the rows. With a `unit`, a round is the day or week of a time.
    """
    readings = times.read_times(table, name).values()
    if unit and not readings:
        raise InvalidInput(f'{table.source}, column "{name}": only dates have a {unit}')
    stamps = [(times.start_of(t.local, unit) if unit else t.instants)[rows] for t in readings]
    absent = np.isnat(stamps[0]) if stamps else table.codes(name)[0][rows] < 0
    for row in rows[absent][:1]:
        raise InvalidInput(f"{table.where(row, name)}: the round is missing")
    if stamps:
        orders = [np.unique(one, return_inverse=True)[1] for one in stamps]
        if all(np.array_equal(order, orders[0]) for order in orders):
            return orders[0]
        for direction in (1, -1):  # oldest first, or newest
            for order in orders:
                if (direction * np.diff(order) >= 0).all():
                    return order
        raise times.day_or_month(table, name, rows[0])

    _, firsts, codes = np.unique(table.codes(name)[0][rows], return_index=True, return_inverse=True)
    codes = np.argsort(np.argsort(firsts))[codes]  # by first appearance
    adjacent = bool((np.diff(codes) >= 0).all())
    values = table.readable_numbers(name)[rows]
    if not np.isnan(values).any():
        if not adjacent:
            _refuse_several_years(table, name, rows, codes)
        if (wrapped := _around_a_new_year(table, name, values, series)) is not None:
            return wrapped
        if not adjacent or (np.diff(values) <= 0).all():
            return np.unique(values, return_inverse=True)[1]
    # Words are taken in the order in which they first appear, if each then follows the one before.
    for first in np.sort(firsts)[1:] if not adjacent else ():
        if codes[first] != codes[first - 1] + 1:
            raise _unclear(table, name, rows[first])
    return codes


def _around_a_new_year(table: Table, name: str, values: Floats, series: Ints) -> Ints | None:
    """The ranks of numbers that start again, as weeks 51, 52, 1, 2 do, if the rows say so."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if distinct[-1] not in _LAST_OF_A_CYCLE or distinct[0] not in (0, 1) or (distinct % 1).any():
        return None
    steps = np.flatnonzero(np.diff(ranks))
    within = steps[series[steps] == series[steps + 1]]
    steps = within if len(within) else steps

    def against(cut: int) -> int:
        """How many steps go the wrong way, if the sequence starts at this rank."""
        rises = np.count_nonzero(np.diff((ranks - cut) % len(distinct))[steps] > 0)
        return int(min(rises, len(steps) - rises))

    gaps = np.diff(distinct)
    has_gap = distinct[-1] in (12, 52, 53) and gaps.max() > distinct[-1] / 4
    # Without a gap, only series that each go one way show where the year was cut.
    cuts = [int(gaps.argmax()) + 1] if has_gap else [ranks[0], ranks[-1]]
    cut = min(cuts, key=against)
    is_clear = against(cut) <= (len(steps) / 3 if has_gap else 0)
    if is_clear and against(cut) < against(0) + (has_gap and len(distinct) == 2):
        return (ranks - cut) % len(distinct)
    if has_gap and against(0) > len(steps) / 3:
        raise InvalidInput(
            f'{table.source}, column "{name}": it is unclear whether {distinct[-1]:g} came before '
            f"{distinct[0]:g}; sort the rows by time, or use dates"
        )
    return None


def _refuse_several_years(table: Table, name: str, rows: Ints, codes: Ints) -> None:
    if (year := table.match("year")) and _IN_A_YEAR.fullmatch(name):
        years, of_code = table.codes(year)[0][rows], np.zeros(codes.max() + 1, int)
        of_code[codes] = years
        for row in rows[of_code[codes] != years][:1]:
            raise InvalidInput(
                f"{table.where(row, name)}: {table.cell(row, name)} comes in several years; "
                "use dates, or rounds such as 2024-W09, 2024-03 or 2024Q1"
            )


def _unclear(table: Table, name: str, row: int) -> InvalidInput:
    return InvalidInput(
        f'{table.where(row, name)}: it is unclear when round "{table.cell(row, name)}" came; '
        "sort the rows by time, or use numbers or dates"
    )
