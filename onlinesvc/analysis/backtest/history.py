"""A user's table, or arrays, as events in order of time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onlinesvc.analysis.backtest import classes as labelled
from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.leaks import computed_from
from onlinesvc.analysis.backtest.roles import Columns, locate
from onlinesvc.analysis.backtest.rounds import doubts_about_order, number_rounds
from onlinesvc.analysis.tables import Table, as_table, doubts_about_spelling, read_table
from onlinesvc.core.learner import Bools, Floats, Ints, Task
from onlinesvc.errors import InvalidEvent, InvalidInput


@dataclass(frozen=True)
class History:
    """The rows of a table in which an expert is awake, as events."""

    table: Table
    rows: Ints  # (events,): where each is in the table
    advice: Floats  # (events, experts) or (events, experts, classes)
    outcomes: Floats  # (events,): a number or the index of a class; NaN if unknown
    rounds: Ints | None  # (events,): rising from 0
    keys: Ints | None  # (events,): index into `key_names`, or -1
    experts: list[str]
    classes: list[str]
    key_names: list[str]
    roles: dict[str, list[str]]  # the columns of the "outcome", "round", "key" and "id"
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
        return "classification" if self.classes else "regression"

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


def _advised(advice: Floats) -> Bools:
    """The rows in which some expert is awake."""
    return np.asarray(~np.isnan(advice).reshape(len(advice), -1).all(1))


def read_history(
    data: Any,
    outcome: Any = None,
    *,
    experts: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    round: Any = None,
    key: Any = None,
    id: Any = None,
    of_classes: bool = False,
) -> History:
    """See `replay` for the arguments. `of_classes` takes an outcome of numbers for classes."""
    is_path = isinstance(data, str | os.PathLike)
    is_table = is_path or isinstance(data, Table) or hasattr(data, "items") or hasattr(data, "lazy")
    if is_table:
        table = read_table(data) if is_path else as_table(data)
    else:
        data = _as_advice(data)
        if outcome is None:
            raise InvalidInput("an array of advice needs its outcomes as the second argument")
        table = as_table({"row": np.arange(len(data))})
    if not len(table):
        raise InvalidInput(f"{table.source} has no rows below its header")
    if outcome is None:
        outcome = columns.default_outcome(table)
    found = locate(table, {"outcome": outcome, "round": round, "key": key, "id": id})
    roles = {role: names for role, (source, names) in found.items() if source is table}
    source, [outcome] = found["outcome"]
    notes: list[str] = []

    left_out: dict[str, str] = {}
    if is_table:
        taken = {name for names in roles.values() for name in names}
        free = [name for name in table.names if name not in taken]
        of_classes = of_classes or source.kind(outcome) == "text"
        of_classes = of_classes or labelled.names_classes(source, outcome, free)
        if experts is None:
            left_out = _other_columns(table, free, source, outcome, of_classes, notes)
            names = [name for name in free if name not in left_out]
        else:
            names = _chosen(table, free, experts, of_classes)
        if all(table.kind(name) == "empty" for name in names):
            reasons = "".join(f'; "{name}" is {why}' for name, why in list(left_out.items())[:20])
            raise InvalidInput(f"{table.source} has no column of advice{reasons}")
        if of_classes:
            names, classes, advice, outcomes = labelled.classify(table, names, source, outcome)
        else:
            classes, outcomes = [], source.numbers(outcome)
            advice = _side_by_side([table.numbers(name) for name in names])
    else:
        names, classes, advice, outcomes = _name_array(
            data, experts, classes, source, outcome, of_classes
        )

    rows = np.flatnonzero(_advised(advice))
    if not len(rows):
        raise InvalidInput(f"{table.source} has no row with advice")
    if len(rows) < len(table):
        first = int(np.setdiff1d(np.arange(len(table)), rows, assume_unique=True)[0])
        notes.append(
            f"Rows without any advice were skipped: {len(table) - len(rows):,}, "
            f"the first at {table.where(first)}."
        )
    rounds = None
    if "round" in found:
        rounds = number_rounds(found["round"].table, found["round"].names[0], rows)
        if (np.diff(rounds) < 0).any():
            notes.append("The rows were put in the order of their rounds.")
            order = np.argsort(rounds, stable=True)
            rows, rounds = rows[order], rounds[order]
        rounds = np.cumsum(np.diff(rounds, prepend=rounds[0]) > 0)
    else:
        notes += doubts_about_order(table, [n for n, why in left_out.items() if why == "a date"])
    keys, key_names = None, list[str]()
    if "key" in found:
        keys, key_names = _keys(found["key"], notes)
        keys = keys[rows]
    if len(rows) < len(table) or (np.diff(rows) < 0).any():
        advice, outcomes = advice[rows], outcomes[rows]
    if source is not table and source.source != "the outcome":
        notes.append(f'The outcomes are column "{outcome}" of {source.source}.')
    tables = dict.fromkeys([table, *(given.table for given in found.values())])
    notes[:0] = [note for one in tables for note in one.notes]
    arrays = rows, advice, outcomes, rounds, keys
    return History(table, *arrays, names, classes, key_names, roles, left_out, notes)


def _keys(given: Columns, notes: list[str]) -> tuple[Ints, list[str]]:
    table, names = given
    for name in names:
        codes, labels = table.codes(name, keep_na=True)
        notes += doubts_about_spelling(labels, "keys")
    if len(names) > 1:
        return as_table({"key": table.labels(names)}).codes("key", keep_na=True)
    return codes, labels


def _other_columns(
    table: Table, free: list[str], source: Table, outcome: str, of_classes: bool, notes: list[str]
) -> dict[str, str]:
    left_out = columns.label_columns(table, free)
    if source.kind(outcome) == "number" or not of_classes:
        numbers = [name for name in free if name not in left_out]
        left_out |= computed_from(source.readable_numbers(outcome)[0], table, numbers)
    if of_classes:
        outcomes = labelled.labels_of(source, outcome)
        return {
            name: why
            for name, why in left_out.items()
            if why != "text" or not labelled.is_vote(table, name, outcomes)
        }
    numbers = [name for name in free if name not in left_out]
    whole, other = columns.far_from(source.numbers(outcome), table, numbers)
    notes += [f'"{name}" is far from the outcomes. Is it an expert?' for name in other]
    return left_out | dict.fromkeys(whole, columns.FAR)


def _chosen(table: Table, free: list[str], experts: Sequence[str], of_classes: bool) -> list[str]:
    names = []
    for expert in [experts] if isinstance(experts, str) else map(str, experts):
        of_expert = [name for name in free if of_classes and labelled.split(name)[0] == expert]
        names += of_expert or [table.find(expert)]
    for name in names:
        if name not in free:
            raise InvalidInput(
                f'"{name}" cannot be both an expert and the outcome, round, key or id'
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
