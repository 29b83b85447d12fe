"""Placing the rows of a table in time. Where the table leaves that in doubt, the user is asked."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.calendar import NIXTLA, Calendar, Column, Layout, read_calendar
from onlinesvc.analysis.backtest.roles import EACH_ROW, Columns, Timing
from onlinesvc.analysis.backtest.rounds import number_rounds
from onlinesvc.analysis.tables import Table, times
from onlinesvc.analysis.tables.times import Duration
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput

_PANEL = 5  # rows of each series, if all have as many
_NAME_BOTH = "Name the time when a forecast was made with --issued, and its target with --at"


class Order(NamedTuple):
    rows: Ints  # in order of time
    rounds: Ints | None
    calendar: Calendar | None
    series: list[str]  # the columns that tell series apart


class Rows:
    """The rows with advice, and the columns that may say when and of what they are."""

    def __init__(
        self, table: Table, found: dict[str, Columns], labels: dict[str, str], rows: Ints
    ) -> None:
        self.table, self.found, self.rows = table, found, rows
        self.dates = [
            name for name, why in labels.items() if why != "text" and _has_dates(table, name)
        ]
        self.horizons = [
            n for n in labels if columns.HORIZON_NAME.fullmatch(n) and self.count([n]) > 1
        ]
        self.periods = [n for n in labels if columns.PERIOD_NAME.fullmatch(n)]
        keys = found["key"].names if "key" in found and found["key"].table is table else []
        of_time = {*self.dates, *self.horizons, *self.periods}
        of_time |= {name for name, why in labels.items() if why == columns.DATE}
        self.series = [name for name in keys if not columns.HORIZON_NAME.fullmatch(name)]
        # The likeliest first, and then only those that tell more.
        for name in sorted(labels, key=lambda name: not columns.SERIES_NAME.fullmatch(name)):
            repeats = name not in of_time and self.count([name]) < len(table)
            if repeats and self.count([*self.series, name]) > self.count(self.series):
                self.series.append(name)

    def count(self, names: list[str]) -> int:
        return len(self.table.groups(names).firsts)

    def codes(self, names: list[str]) -> Ints:
        return self.table.groups(names).codes[self.rows]

    def column(self, role: str) -> Column:
        return Column(self.found[role].table, self.found[role].names[0])

    def ask(self, cause: str, question: str) -> InvalidInput:
        return InvalidInput(f"{self.table.source}: {cause}. {question}")


def place(rows: Rows, timing: Timing, advice: Floats, outcomes: Floats, notes: list[str]) -> Order:
    """`advice` and `outcomes` have an entry for each row of the table."""
    found, delay = rows.found, timing.delay
    lag = delay if isinstance(delay, Duration) else None
    if "issued" in found and "at" not in found:
        cause = "an outcome is known only after the time that its forecast is for"
        raise rows.ask(cause, "Name that time's column with --at")
    together, dated = None, None
    if "round" in found:
        column = rows.column("round")
        together = number_rounds(*column, rows.rows, rows.codes(rows.series), timing.unit)
        if "at" not in found and delay is None:
            _refuse_overlap(rows, together)
        if "at" not in found and (lag or timing.unit):
            dated = column
    elif "at" not in found and timing.unit != EACH_ROW:
        dated = _only_date(rows, outcomes[rows.rows], lag is not None, notes)
    if "at" in found:
        dated = rows.column("at")
        if "issued" not in found:
            _refuse_repeats(rows, dated, outcomes[rows.rows])
    if dated:
        issued = rows.column("issued") if "issued" in found else dated
        calendar = read_calendar(issued, dated, rows.rows, timing.layout, lag, together)
        if "issued" not in found and "round" not in found:
            known = (
                calendar.assumed if lag else f'It knows the outcomes of each earlier "{dated.name}"'
            )
            assumed = f"Each row is taken as a forecast one step ahead. {known}"
            calendar = calendar._replace(assumed=assumed)
        elif "issued" not in found and timing.unit and not lag:
            assumed = f"The rows of one {timing.unit} are predicted together, from earlier ones"
            calendar = calendar._replace(assumed=assumed)
        order = _by_calendar(rows, calendar, timing.layout, advice, notes)
        if order.calendar and advice.shape[1] == 1:
            _refuse_models_as_series(rows, order, order.calendar.targets, outcomes)
        return order
    if lag:
        raise rows.ask("a delay that is a duration needs dates", "Name their column with --round")
    if together is None:
        return Order(rows.rows, None, None, rows.series)
    if (np.diff(together) < 0).any():
        notes.append("The rows were put in the order of their rounds.")
    by_time = np.argsort(together, stable=True)
    rounds = np.cumsum(np.diff(together[by_time], prepend=together.min()) > 0, dtype=np.int64)
    return Order(rows.rows[by_time], rounds, None, rows.series)


def _by_calendar(
    rows: Rows, calendar: Calendar, layout: Layout | None, advice: Floats, notes: list[str]
) -> Order:
    """Within a round by key and then by target, so that the order of the rows does not matter."""
    keys = rows.found.get("key", Columns(rows.table, []))
    ranks = [keys.table.ranks(name)[rows.rows] for name in keys.names]
    sort_keys, series = [calendar.rounds, *ranks], [n for n in rows.series if n in keys.names]
    spare = [name for name in rows.series if name not in keys.names]
    while True:
        places = lexical([*sort_keys, calendar.targets])
        order = np.argsort(places, stable=True)
        tied = np.flatnonzero(np.diff(places[order]) == 0)
        if not len(tied) or not spare:
            break
        series.append(spare.pop(0))
        sort_keys.append(rows.table.ranks(series[-1])[rows.rows])
    if len(tied):
        if layout and "round" not in rows.found:
            first, second = (rows.table.where(rows.rows[order[tied[0] + i]]) for i in (0, 1))
            raise InvalidInput(
                f"{second} has the series and times of {first}; keep one, or name the columns "
                "that tell series apart with --key"
            )
        # With one date to a row, their order in the table is the only finer time.
        given = advice[rows.rows].reshape(len(places), -1).T if "issued" in rows.found else ()
        hours = (rows.table.ranks(name)[rows.rows] for name in reversed(rows.periods))
        order = np.lexsort((*given, *hours, calendar.ahead, places))
    elif series and not keys.names:
        hint = " ".join(f"--key {name}" for name in series)
        notes.append(f"All series share one set of weights. With {hint}, each has its own.")
    calendar = calendar.take(order)
    return Order(rows.rows[order], calendar.rounds, calendar, [] if len(tied) else series)


def lexical(keys: list[Ints]) -> Ints:
    """One number that sorts as several do."""
    merged = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        if merged.max(initial=0) > 1 << 30:
            merged = np.unique(merged, return_inverse=True)[1]
        merged = merged * (key.max(initial=0) + 1) + key
    return merged


def _only_date(rows: Rows, outcomes: Floats, needed: bool, notes: list[str]) -> Column | None:
    """The column by which to order a table for which none was named. None is from the top."""
    table, one_step = rows.table, "or, if each outcome was known before the next forecast,"
    at, series = (table.match(names[0]) for names in (NIXTLA.at, NIXTLA.series))
    if at and series:
        cause = f'there is no column "cutoff" to say how far ahead each "{at}" was forecast'
        raise rows.ask(cause, f"Name that column with --issued; {one_step} give --at {at}")
    if (cutoff := table.match(NIXTLA.issued[0])) in rows.dates:
        cause = f'there is no column "ds" to say what time each "{cutoff}" forecast'
        raise rows.ask(cause, f"{_NAME_BOTH}; {one_step} give --round {cutoff}")
    dates = [
        name
        for i, name in enumerate(rows.dates)
        if rows.count([name]) > 1 and not any(_is_part(table, name, o) for o in rows.dates[:i])
    ]
    dates = [n for n in dates if not any(_is_part(table, n, o) for o in dates if o != n)]
    if len(dates) > 1 or rows.horizons:
        shown = " and ".join(f'"{name}"' for name in [*dates, *rows.horizons][:3])
        order = dates[0] if dates else EACH_ROW
        cause = f"with {shown}, it is unclear when each outcome became known"
        raise rows.ask(cause, f"{_NAME_BOTH}; {one_step} give --round {order}")
    codes = rows.codes(rows.series)
    if not dates:
        _refuse_series_in_turn(rows, codes)
        return None
    date = Column(table, dates[0])
    _refuse_repeats(rows, date, outcomes)
    by_series = np.argsort(codes, stable=True)
    same = np.diff(codes[by_series]) == 0
    readings = [t.instants[rows.rows] for t in times.read_times(*date).values()]
    steps = [np.diff(one[by_series].view(np.int64))[same] for one in readings]
    in_step = any((step > 0).all() or (step < 0).all() for step in steps)
    shared = rows.count(dates) < len(table)
    if any((np.diff(one[~np.isnat(one)].view(np.int64)) >= 0).all() for one in readings):
        if needed or (shared and (date.name == table.match("round") or (in_step and rows.series))):
            return date
        if shared:
            notes.append(
                f'Rows of one date learn from the rows above. Give "{date.name}" as the round if '
                "they must not."
            )
        return None
    newest_first = any((np.diff(one.view(np.int64)) <= 0).all() for one in readings)
    once_each = rows.count([*rows.series, date.name]) == len(table)
    if in_step or newest_first or (once_each and any(map(_is_regular, readings))):
        return date
    raise rows.ask(
        f'the rows are not in the order of "{date.name}"',
        f"Give --round {date.name} to sort them, or --round {EACH_ROW} to take them from the top",
    )


def _is_regular(instants: NDArray[np.datetime64]) -> bool:
    """Whether most are one step apart, as the times of a series are and birthdays are not."""
    gaps = np.diff(np.unique(instants).view(np.int64))
    return bool(np.median(gaps) < 1.2 * gaps.min())


def _has_dates(table: Table, name: str) -> bool:
    kind = table.kind(name)
    return kind == "date" and bool(times.read_times(table, name))


def _is_part(table: Table, name: str, other: str) -> bool:
    """Whether one column only repeats another, or its day, week or month."""
    ours, theirs = (next(iter(times.read_times(table, one).values())) for one in (name, other))
    starts = (times.start_of(theirs.local, unit) for unit in times.UNITS)
    return np.array_equal(ours.instants, theirs.instants, True) or any(
        np.array_equal(ours.local, start, True) for start in starts
    )


def _is_alike(codes: Ints, outcomes: Floats) -> bool:
    """Whether many rows share a code, and those that do always share their outcome."""
    known, of_code = ~np.isnan(outcomes), np.full(codes.max() + 1, np.nan)
    codes, outcomes = codes[known], outcomes[known]
    of_code[codes] = outcomes
    repeats = len(codes) - np.count_nonzero(~np.isnan(of_code))
    alike = 4 * repeats >= len(codes) and (of_code[codes] == outcomes).all()
    return bool(alike) and len(np.unique(outcomes)) > 2


def _refuse_repeats(rows: Rows, date: Column, outcomes: Floats) -> None:
    """Rows that share a series, a time and always the outcome are forecasts made at other times."""
    if date.table is not rows.table:
        return
    if _is_alike(rows.codes([*rows.series, date.name]), outcomes):
        raise rows.ask(
            f'several rows forecast one outcome for the same "{date.name}"',
            f"{_NAME_BOTH}; or, if they were made together, give --round {date.name}",
        )


def _refuse_models_as_series(rows: Rows, order: Order, targets: Ints, outcomes: Floats) -> None:
    """A column that tells rows apart, though their outcomes are the same, names the models."""
    keys = rows.found["key"].names if "key" in rows.found else []
    for name in order.series:
        others = rows.table.groups([one for one in order.series if one != name]).codes[order.rows]
        events = np.unique(lexical([others, targets]), return_inverse=True)[1]
        if name not in keys and _is_alike(events, outcomes[order.rows]):
            raise rows.ask(
                f'rows that differ in "{name}" have the same outcomes',
                'If it names the model, call it "model", and the column of forecasts "value"; '
                f"if it names a series, give --key {name}",
            )


def _refuse_series_in_turn(rows: Rows, series: Ints) -> None:
    """From the top, one series would learn from the whole future of the one before it."""
    in_turn = 1 < rows.count(rows.series) == np.count_nonzero(np.diff(series)) + 1
    if not in_turn:
        return
    first, top = rows.series[0], f"or --round {EACH_ROW} to take the rows from the top"
    for name in rows.periods:
        if rows.count([name]) < rows.count([*rows.series, name]) == len(rows.table):
            raise rows.ask(
                f'each "{first}" goes through "{name}" again', f"Give --round {name}, {top}"
            )
    sizes = np.bincount(series)
    is_panel = columns.SERIES_NAME.fullmatch(first) and sizes.min() == sizes.max() >= _PANEL
    if is_panel or first == rows.table.match(NIXTLA.series[0]):
        cause = f'each "{first}" comes after the last, and nothing says when its rows happened'
        raise rows.ask(cause, f"Give --round with a column of times, {top}")


def _refuse_overlap(rows: Rows, rounds: Ints) -> None:
    """A round's outcomes cannot be known while later rounds still forecast their times."""
    table, name = rows.column("round")
    for horizon in rows.horizons:
        raise rows.ask(
            f'with "{horizon}", an outcome may be known only several rounds later',
            f"{_NAME_BOTH}; or say with --delay how many rounds later, which may be 0",
        )
    if table is not rows.table or not rows.dates:
        return
    issues = next(iter(times.read_times(table, name).values()), None)
    for other in rows.dates if issues else ():
        targets = next(iter(times.read_times(table, other).values()))
        is_later = issues and (targets.local >= issues.local)[rows.rows].mean() > 0.5
        codes = rows.codes([other])
        if is_later and len(np.unique(lexical([codes, rounds]))) > len(np.unique(codes)):
            raise rows.ask(
                f'several rounds forecast the same "{other}"',
                f"Give --issued {name} --at {other}; or, if each round's outcomes were known "
                "before the next, add --delay 0",
            )
