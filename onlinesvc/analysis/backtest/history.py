"""A user's table, or arrays, as events in order of time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onlinesvc import identity
from onlinesvc.analysis.backtest import classes as labelled
from onlinesvc.analysis.backtest import columns, exports, quantiles
from onlinesvc.analysis.backtest.actuals import find_actuals, joined
from onlinesvc.analysis.backtest.calendar import Calendar, recognise
from onlinesvc.analysis.backtest.leaks import computed_from
from onlinesvc.analysis.backtest.long import Wide, widened
from onlinesvc.analysis.backtest.ordering import Rows, lexical, place
from onlinesvc.analysis.backtest.roles import Columns, find_roles, telling
from onlinesvc.analysis.tables import Table, as_table, doubts_about_spelling, read_table
from onlinesvc.core.schedule import Schedule, in_rounds
from onlinesvc.core.types import Floats, Ints, Task
from onlinesvc.errors import InvalidEvent, InvalidInput, hint

_UP_TO_THE_TABLE = quantiles.Asked()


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
    levels: list[float]  # of quantiles
    form: quantiles.Form | None  # in which the table has them
    written: list[tuple[str, str]]  # as in `long.Wide`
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
        order, by_key = schedule.order, np.zeros(len(self.rows), np.int64)
        if self.keys is not None:
            names = [*self.key_names, ""]
            by_key = np.argsort(identity.calendar_order([""] * len(names), names))[self.keys]
        groups = np.arange(schedule.rounds).repeat(np.diff(schedule.learned))
        turns = lexical([groups, self.calendar.targets[order], by_key[order]])
        return schedule._replace(order=order[np.argsort(turns, stable=True)])

    def cuts(self, size: int, start: int = 0) -> list[int]:
        """The edges of runs of events, each at most `size` long or else one whole round."""
        edges = np.arange(start + size, len(self.rows), size)
        if self.rounds is not None:
            cut = self.rounds[edges]
            edges = np.searchsorted(self.rounds, np.append(cut, cut + 1)).clip(start)
        return sorted({start, *edges.tolist(), len(self.rows)})

    def blame(self, fault: InvalidEvent) -> InvalidInput:
        """The same error, pointing into the table."""
        where = self.table.where(int(self.rows[fault.row]))
        expert = "" if fault.expert is None else f', expert "{self.experts[fault.expert]}"'
        return InvalidInput(f"{where}{expert}: {fault.reason}")


def read_history(
    data: Any,
    outcome: Any = None,
    *,
    experts: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    benchmark: Sequence[str] = (),
    delay: Any = None,
    of_classes: bool = False,
    asked: quantiles.Asked = _UP_TO_THE_TABLE,
    **given: Any,
) -> History:
    """See `replay` for the arguments. `given` has the round, key, id, issued and at.

    `of_classes` takes an outcome of numbers for classes.
    """
    is_path = isinstance(data, str | os.PathLike)
    is_table = is_path or isinstance(data, Table) or hasattr(data, "items") or hasattr(data, "lazy")
    if is_table:
        table = read_table(data) if is_path else as_table(data)
    else:
        data = _as_advice(data)
        if outcome is None:
            raise InvalidInput("an array of advice needs its outcomes as the second argument")
        table = as_table({"(row)": np.arange(len(data))})
    if not len(table):
        raise InvalidInput(f"{table.source} has no rows below its header")
    if outcome is None:
        outcome = columns.default_outcome(table)
    given = {role: value for role, value in given.items() if value is not None}
    benchmark = _listed(benchmark)
    if exported := exports.is_export(table):
        asked = asked._replace(quantiles=exports.has_quantiles(table) or asked.quantiles)
        if given.keys() & {"round", "issued", "at"} or not str(delay or 0).isdecimal():
            raise InvalidInput(f"{table.source} is a pool's export, which has its own calendar")
        given = exports.roles(table) | given
        experts = exports.advice_columns(table, None if experts is None else _listed(experts))
        if exports.has_quantiles(table):
            experts = exports.models(table, experts)
        benchmark = exports.advice_columns(table, benchmark)
    named = [one if isinstance(one := given.get(role), str) else None for role in ("issued", "at")]
    actuals = find_actuals(outcome, table, recognise(table, *named)[1][1])
    found, timing = find_roles(table, {"outcome": None if actuals else outcome, **given}, delay)
    tables = [table, *(one.table for one in found.values())]
    notes: list[str] = []
    wide = widened(table, found, asked, notes)
    table, found, models, offered, written = wide
    if "key" in found and "key" not in given:  # the other targets may have been skipped
        found["key"] = Columns(table, telling(table, found["key"].names))
    if actuals:
        by = found["key"].names if "key" in found and found["key"].table is table else []
        found["outcome"] = Columns(
            joined(actuals, table, found["at"].names[0], by), [actuals.outcome]
        )
    roles = {role: names for role, (source, names) in found.items() if source is table}
    source, [outcome] = found["outcome"]

    left_out: dict[str, str] = {}
    labels: dict[str, str] = {}
    taken = {name for names in roles.values() for name in names}
    if actuals and table.match(outcome):  # older outcomes, and no advice
        taken.add(table.find(outcome))
    free = [name for name in table.names if name not in taken]
    levels: list[float] = []
    experts = None if experts is None else _listed(experts)
    if not is_table and asked.quantiles:
        names = _axis_names(experts, data.shape[1], "experts")
        offered = quantiles.of_array(data, names, [round(q, 9) for q in asked.levels], "levels")
    elif not offered and not of_classes and asked.quantiles is not False:
        offered = _quantile_columns(wide, free, experts, benchmark, bool(asked.quantiles), notes)
    if offered:
        names, levels, advice = quantiles.gather(
            table, offered, experts, benchmark, asked.levels, notes
        )
        read = labelled.Classified(names, [], advice, source.numbers(outcome))
        others = [name for name in free if is_table and name not in offered.columns]
        labels = columns.label_columns(table, others)
        left_out = {} if exported else dict.fromkeys(others, "no quantiles")
        left_out |= labels
    elif is_table:
        of_classes = of_classes or source.kind(outcome) == "text"
        of_classes = of_classes or labelled.names_classes(source, outcome, free)
        rivals = _chosen(table, free, benchmark, of_classes)
        if experts is not None:
            names = _chosen(table, free, experts, of_classes)
        elif models:
            names = models
        else:
            others = [name for name in free if name not in rivals]
            left_out = _other_columns(table, others, rivals, source, outcome, of_classes, notes)
            names = [name for name in free if name not in left_out]
        names = [name for name in names if name not in rivals]
        labels = {name: why for name, why in left_out.items() if why in columns.LABELS}
        if experts is not None or models:
            others = [name for name in free if name not in {*names, *rivals, *models}]
            left_out = labels = columns.label_columns(table, others)
        if all(table.kind(name) == "empty" for name in names):
            reasons = "".join(f'; "{name}" is {why}' for name, why in list(left_out.items())[:20])
            raise InvalidInput(f"{table.source} has no column of advice{reasons}")
        if of_classes:
            read = labelled.classify(table, names + rivals, source, outcome)
            benchmark = [name if name in read[0] else labelled.split(name)[0] for name in rivals]
        else:
            advice = _side_by_side([table.numbers(name) for name in names + rivals])
            read = labelled.Classified(names + rivals, [], advice, source.numbers(outcome))
            benchmark = rivals
    else:
        read = _name_array(data, experts, classes, source, outcome, of_classes)
    names, classes, advice, outcomes = read
    names, advice, benchmarks = _set_apart(names, advice, benchmark)

    rows = _advised(table, advice, notes)
    if exported:
        order, outcomes = exports.order(table, rows), exports.learned(table, outcomes)
        names = [name.removeprefix(exports.ADVICE) for name in names]
        benchmarks = {name.removeprefix(exports.ADVICE): one for name, one in benchmarks.items()}
    else:
        order = place(Rows(table, found, labels, rows), timing, advice, outcomes, notes)
    rows, calendar = order.rows, order.calendar
    if len(rows) < len(table) or (np.diff(rows) < 0).any():
        advice, outcomes = advice[rows], outcomes[rows]
    keys, key_names = _coded(found.get("key"), rows)
    for name in found["key"].names if "key" in found else ():
        notes += doubts_about_spelling(found["key"].table.codes(name, keep_na=True)[1], "keys")
    series = keys, key_names
    if calendar and order.series and order.series != roles.get("key"):
        series = _coded(Columns(table, order.series), rows)
    late = timing.delay if isinstance(timing.delay, int) else 0
    if calendar and calendar.assumed:
        notes.insert(0, f"{calendar.assumed}.")
    if source is not table and source.source != "the outcome":
        notes.append(f'The outcomes are column "{outcome}" of {source.source}.')
    tables += [table, source]
    notes[:0] = dict.fromkeys(note for one in tables for note in one.notes)
    return History(
        table=table,
        rows=rows,
        advice=advice,
        outcomes=outcomes,
        rounds=order.rounds,
        calendar=calendar,
        exported=exported,
        delay=late,
        keys=keys,
        series=series[0],
        experts=names,
        benchmarks={name: values[rows] for name, values in benchmarks.items()},
        classes=classes,
        levels=levels,
        form=offered.form if offered else None,
        written=written,
        key_names=key_names,
        series_names=series[1],
        roles=roles,
        left_out=left_out,
        notes=notes,
    )


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _quantile_columns(
    wide: Wide,
    free: list[str],
    experts: list[str] | None,
    benchmarks: list[str],
    wanted: bool,
    notes: list[str],
) -> quantiles.Offered | None:
    """Unless quantiles are `wanted`, only if every expert and benchmark has bounds."""
    table, (source, [outcome]) = wide.table, wide.found["outcome"]
    offered = quantiles.in_columns(free)
    if wanted and not offered:
        raise InvalidInput(
            f"{table.source} has no quantiles: no column of levels, and none named as gbm-lo-90 "
            "or gbm:0.05 is. For intervals around point forecasts, give --intervals 0.9"
        )
    if wanted or not offered:
        return offered
    if source.kind(outcome) == "text" or labelled.names_classes(source, outcome, free):
        return None
    if offered.form == "levels":  # ridge:0.1 may as well be a model and its parameter
        notes.append(f'If columns such as "{offered.columns[0]}" are quantiles, give --loss wis.')
        return None
    if experts is None:
        others = [name for name in free if name not in {*offered.columns, *benchmarks}]
        left_out = _other_columns(table, others, [], source, outcome, False, [])
        experts = [name for name in others if name not in left_out]
    if lacking := [name for name in (*experts, *benchmarks) if name not in offered.advice]:
        notes.append(
            f'"{lacking[0]}" has no bounds, so point forecasts are blended. '
            "--loss wis blends the quantiles of the models that have them."
        )
        return None
    notes.append("The bounds are blended as quantiles. For point forecasts, give --loss square.")
    return offered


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


def _coded(given: Columns | None, rows: Ints) -> tuple[Ints | None, list[str]]:
    """Each row's index in the names of the keys, or -1."""
    if given is None:
        return None, []
    table, names = given
    groups = table.groups(names)
    distinct = as_table({"key": table.take(groups.firsts, names).labels(names)})
    codes, labels = distinct.codes("key", keep_na=True)
    return codes[groups.codes[rows]], labels


def _other_columns(
    table: Table,
    free: list[str],
    benchmarks: list[str],
    source: Table,
    outcome: str,
    of_classes: bool,
    notes: list[str],
) -> dict[str, str]:
    bounds = columns.bounds(free + benchmarks)
    left_out = {name: columns.BOUND + bounds[name] for name in free if name in bounds}
    left_out = columns.label_columns(table, free) | left_out
    if source.kind(outcome) == "number" or not of_classes:
        numbers = [name for name in free if name not in left_out]
        outcomes = source.readable_numbers(outcome)[0]
        leaks = computed_from(outcomes, table, numbers + benchmarks, of_classes)
        left_out |= {name: why for name, why in leaks.items() if name in numbers}
    if of_classes:
        labels = labelled.labels_of(source, outcome)
        return {
            name: why
            for name, why in left_out.items()
            if why != "text" or not labelled.is_vote(table, name, labels)
        }
    numbers = [name for name in free if name not in left_out]
    whole, other = columns.far_from(source.numbers(outcome), table, numbers)
    notes += [f'"{name}" is far from the outcomes. Is it an expert?' for name in other]
    return left_out | dict.fromkeys(whole, columns.FAR)


def _chosen(table: Table, free: list[str], experts: Sequence[str], of_classes: bool) -> list[str]:
    names = []
    for expert in _listed(experts):
        of_expert = [name for name in free if of_classes and labelled.split(name)[0] == expert]
        names += of_expert or [table.find(expert)]
    for name in names:
        if name not in free:
            raise InvalidInput(
                f'"{name}" cannot be both an expert and the outcome, a time, a key or an id'
            )
    return list(dict.fromkeys(names))


def _side_by_side(arrays: list[Floats]) -> Floats:
    """As `column_stack`, in blocks that fit the cache."""
    stacked = np.empty((len(arrays[0]), len(arrays)))
    for start in range(0, len(stacked), 4096):
        stacked[start : start + 4096] = np.array([a[start : start + 4096] for a in arrays]).T
    return stacked


def _as_advice(data: Any) -> Floats:
    try:
        advice: Floats = np.ascontiguousarray(np.ma.filled(np.ma.asarray(data, float), np.nan))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"the advice is not an array of numbers: {error}") from None
    if advice.ndim not in (2, 3) or not advice.size:
        raise InvalidInput(
            f"the advice has shape {advice.shape}, not (events, experts) or "
            "(events, experts, classes)"
        )
    return advice


def _name_array(
    advice: Floats,
    experts: Sequence[str] | None,
    classes: Sequence[str] | None,
    source: Table,
    outcome: str,
    of_classes: bool,
) -> labelled.Classified:
    names = _axis_names(experts, advice.shape[1], "experts")
    if advice.ndim == 3:
        classes = _axis_names(classes, advice.shape[2], "classes")
        labelled.check_size(source, outcome, len(names), len(classes))
        outcomes = labelled.indices(source, outcome, labelled.labels_of(source, outcome), classes)
        return labelled.Classified(names, classes, advice, outcomes)
    if of_classes:
        table = as_table(dict(zip(names, advice.T, strict=True)))
        return labelled.classify(table, names, source, outcome)
    return labelled.Classified(names, [], advice, source.numbers(outcome))


def _axis_names(given: Sequence[str] | None, size: int, what: str) -> list[str]:
    names = [str(name) for name in (range(size) if given is None else given)]
    if len(set(names)) != len(names) or len(names) != size:
        raise InvalidInput(f"the advice has {size} {what}; give as many different names")
    return names
