"""Tables in which a replay might learn from the future. The user is asked what they mean."""

import numpy as np

from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.calendar import NIXTLA, Column, lexical
from onlinesvc.analysis.backtest.reading.rows import Rows
from onlinesvc.analysis.tables import times
from onlinesvc.analysis.tables.times import EACH_ROW
from onlinesvc.core.types import Floats, Ints

NAME_BOTH = "Name the time when a forecast was made with --issued, and its target with --at"
_PANEL = 5  # rows of each series, if all have as many


def refuse_repeats(rows: Rows, date: Column, outcomes: Floats) -> None:
    """Rows that share a series, a time and always the outcome are forecasts made at other times."""
    if date.table is not rows.table:
        return
    if _share_outcomes(rows.codes([*rows.series, date.name]), outcomes):
        raise rows.ask(
            f'several rows forecast one outcome for the same "{date.name}"',
            f"{NAME_BOTH}; or, if they were made together, give --round {date.name}",
        )


def refuse_models_as_series(
    rows: Rows, ordered: Ints, series: list[str], targets: Ints, outcomes: Floats
) -> None:
    """A column that tells rows apart, though their outcomes are the same, names the models."""
    keys = rows.found["key"].names if "key" in rows.found else []
    for name in series:
        others = rows.table.groups([one for one in series if one != name]).codes[ordered]
        events = np.unique(lexical([others, targets]), return_inverse=True)[1]
        if name not in keys and _share_outcomes(events, outcomes[ordered]):
            raise rows.ask(
                f'rows that differ in "{name}" have the same outcomes',
                'If it names the model, call it "model", and the column of forecasts "value"; '
                f"if it names a series, give --key {name}",
            )


def refuse_series_in_turn(rows: Rows, series: Ints) -> None:
    """From the top, one series would learn from the whole future of the one before it."""
    in_turn = 1 < rows.table.count(rows.series) == np.count_nonzero(np.diff(series)) + 1
    if not in_turn:
        return
    first, top = rows.series[0], f"or --round {EACH_ROW} to take the rows from the top"
    for name in rows.periods:
        if rows.table.count([name]) < rows.table.count([*rows.series, name]) == len(rows.table):
            raise rows.ask(
                f'each "{first}" goes through "{name}" again', f"Give --round {name}, {top}"
            )
    sizes = np.bincount(series)
    is_panel = columns.SERIES_NAME.fullmatch(first) and sizes.min() == sizes.max() >= _PANEL
    if is_panel or first == rows.table.match(NIXTLA.series[0]):
        cause = f'each "{first}" comes after the last, and nothing says when its rows happened'
        raise rows.ask(cause, f"Give --round with a column of times, {top}")


def refuse_overlap(rows: Rows, rounds: Ints) -> None:
    """A round's outcomes cannot be known while later rounds still forecast their times."""
    table, name = rows.column("round")
    for horizon in rows.horizons:
        raise rows.ask(
            f'with "{horizon}", an outcome may be known only several rounds later',
            f"{NAME_BOTH}; or say with --delay how many rounds later, which may be 0",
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


def _share_outcomes(codes: Ints, outcomes: Floats) -> bool:
    """Whether many rows share a code, and those that do always share their outcome."""
    known, of_code = ~np.isnan(outcomes), np.full(codes.max() + 1, np.nan)
    codes, outcomes = codes[known], outcomes[known]
    of_code[codes] = outcomes
    repeats = len(codes) - np.count_nonzero(~np.isnan(of_code))
    alike = 4 * repeats >= len(codes) and (of_code[codes] == outcomes).all()
    return bool(alike) and len(np.unique(outcomes)) > 2
