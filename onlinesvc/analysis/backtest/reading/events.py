"""The steps from a table or an array to events: roles, advice, order, keys."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.calendar import recognise
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.reading import advice, exports, quantiles
from onlinesvc.analysis.backtest.reading.actuals import find_actuals, joined
from onlinesvc.analysis.backtest.reading.advice import Wanted
from onlinesvc.analysis.backtest.reading.long import Wide, widened
from onlinesvc.analysis.backtest.reading.ordering import place
from onlinesvc.analysis.backtest.reading.roles import Columns, Timing, find_roles, varying
from onlinesvc.analysis.backtest.reading.rows import Rows
from onlinesvc.analysis.tables import Table, as_table, doubts_about_spelling, read_table
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput, hint

_NOTHING_ASKED = quantiles.Asked()


def read_history(
    data: Any,
    outcome: Any = None,
    *,
    experts: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    benchmark: Sequence[str] = (),
    delay: Any = None,
    of_classes: bool = False,
    asked: quantiles.Asked = _NOTHING_ASKED,
    **given: Any,
) -> History:
    """See `replay` for the arguments. `given` has the round, key, id, issued and at.

    `of_classes` takes an outcome of numbers for classes.
    """
    table, array = _opened(data, outcome)
    outcome = columns.default_outcome(table) if outcome is None else outcome
    given = {role: value for role, value in given.items() if value is not None}
    named = None if experts is None else _listed(experts)
    wanted = Wanted(named, classes, _listed(benchmark), of_classes, asked)
    if exported := exports.is_export(table):
        given, wanted = exports.roles(table, given, delay), exports.wanted(table, wanted)

    notes: list[str] = []
    wide, timing, free, sources = _with_roles(table, outcome, given, delay, wanted.asked, notes)
    if array is None:
        found = advice.in_table(wide, free, wanted, notes)
    else:
        found = advice.in_array(array, wide, wanted, notes)
    history = _in_order(wide, found, timing, exported, notes)
    notes[:0] = dict.fromkeys(note for one in sources for note in one.notes)
    return history


def _opened(data: Any, outcome: Any) -> tuple[Table, Floats | None]:
    """The table. An array of advice is returned beside a table of its row numbers."""
    if isinstance(data, str | os.PathLike):
        table = read_table(data)
    elif isinstance(data, Table) or hasattr(data, "items") or hasattr(data, "lazy"):
        table = as_table(data)
    else:
        array = advice.as_array(data)
        if outcome is None:
            raise InvalidInput("an array of advice needs its outcomes as the second argument")
        return as_table({"(row)": np.arange(len(array))}), array
    if not len(table):
        raise InvalidInput(f"{table.source} has no rows below its header")
    return table, None


def _with_roles(
    table: Table,
    outcome: Any,
    given: dict[str, Any],
    delay: Any,
    asked: quantiles.Asked,
    notes: list[str],
) -> tuple[Wide, Timing, list[str], list[Table]]:
    """A row for each event, with its outcome; the columns with no role; the tables it came from."""
    named = [one if isinstance(one := given.get(role), str) else None for role in ("issued", "at")]
    _, (_, at) = recognise(table, *named)
    actuals = find_actuals(outcome, table, at)
    found, timing = find_roles(table, {"outcome": None if actuals else outcome, **given}, delay)
    sources = [table, *(one.table for one in found.values())]
    wide = widened(table, found, asked, notes)
    table, found = wide.table, wide.found
    if "key" in found and "key" not in given:  # the other targets may have been skipped
        found["key"] = Columns(table, varying(table, found["key"].names))
    taken = {name for names in wide.roles.values() for name in names}
    if actuals:
        by = wide.roles.get("key", [])
        found["outcome"] = Columns(
            joined(actuals, table, found["at"].names[0], by), [actuals.outcome]
        )
        taken.add(table.match(actuals.outcome) or "")  # older outcomes, and no advice
    free = [name for name in table.names if name not in taken]
    return wide, timing, free, [*sources, table, found["outcome"].table]


def _in_order(
    wide: Wide, found: advice.Found, timing: Timing, exported: bool, notes: list[str]
) -> History:
    table, roles, (source, [outcome]) = wide.table, wide.roles, wide.found["outcome"]
    names, classes, values, outcomes, positive = found.advice
    names, values, benchmarks = _set_apart(names, values, found.benchmarks)
    rows, left_out = _advised(table, values, notes), dict(found.left_out)
    if exported:
        order, outcomes = exports.order(table, rows), exports.learned(table, outcomes)
        names = [name.removeprefix(exports.ADVICE) for name in names]
        benchmarks = {name.removeprefix(exports.ADVICE): one for name, one in benchmarks.items()}
        left_out = {name: why for name, why in left_out.items() if why != advice.NO_QUANTILES}
    else:
        order = place(Rows(table, wide.found, found.labels, rows), timing, values, outcomes, notes)
    rows, calendar = order.rows, order.calendar
    if len(rows) < len(table) or (np.diff(rows) < 0).any():
        values, outcomes = values[rows], outcomes[rows]

    series, series_names = keys, key_names = _coded(key := wide.found.get("key"), rows)
    if calendar and order.series and order.series != roles.get("key"):
        series, series_names = _coded(Columns(table, order.series), rows)
    for name in key.names if key else ():
        notes += doubts_about_spelling(wide.found["key"].table.codes(name, keep_na=True)[1], "keys")
    if calendar and calendar.assumed:
        notes.insert(0, f"{calendar.assumed}.")
    if source is not table and source.source != "the outcome":
        notes.append(f'The outcomes are column "{outcome}" of {source.source}.')
    return History(
        table=table,
        rows=rows,
        advice=values,
        outcomes=outcomes,
        rounds=order.rounds,
        calendar=calendar,
        exported=exported,
        delay=timing.delay if isinstance(timing.delay, int) else 0,
        keys=keys,
        series=series,
        experts=names,
        benchmarks={name: one[rows] for name, one in benchmarks.items()},
        classes=classes,
        positive=positive,
        levels=list(found.levels),
        form=found.form,
        written=wide.written,
        key_names=key_names,
        series_names=series_names,
        roles=roles,
        left_out=left_out,
        notes=notes,
    )


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _set_apart(
    names: list[str], advice: Floats, benchmarks: Sequence[str]
) -> tuple[list[str], Floats, dict[str, Floats]]:
    """The experts and their advice, and the advice of each benchmark."""
    for name in benchmarks:
        if name not in names:
            raise InvalidInput(f'no advice "{name}" to be the benchmark{hint(name, names)}')
    kept = [i for i, name in enumerate(names) if name not in benchmarks]
    if not kept:
        raise InvalidInput("a benchmark is not blended, so no expert is left")
    apart = {name: advice[:, names.index(name)] for name in benchmarks}
    return [names[i] for i in kept], advice.take(kept, 1) if apart else advice, apart


def _advised(table: Table, advice: Floats, notes: list[str]) -> Ints:
    """The rows in which some expert is awake."""
    silent = np.isnan(advice).reshape(len(advice), -1).all(1)
    if silent.all():
        raise InvalidInput(f"{table.source} has no row with advice")
    if silent.any():
        notes.append(
            f"Rows without any advice were skipped: {silent.sum():,}, "
            f"the first at {table.where(int(silent.argmax()))}."
        )
    return np.flatnonzero(~silent)


def _coded(given: Columns | None, rows: Ints) -> tuple[Ints | None, list[str]]:
    """Each row's index in the names of the keys, or -1."""
    if given is None:
        return None, []
    table, names = given
    groups = table.groups(names)
    distinct = as_table({"key": table.take(groups.firsts, names).labels(names)})
    codes, labels = distinct.codes("key", keep_na=True)
    return codes[groups.codes[rows]], labels
