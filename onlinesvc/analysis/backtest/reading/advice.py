"""Finding the advice in a table or an array, whether of numbers, classes or quantiles."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.history import Form
from onlinesvc.analysis.backtest.reading import classes, quantiles
from onlinesvc.analysis.backtest.reading.classes import Advice
from onlinesvc.analysis.backtest.reading.leaks import computed_from
from onlinesvc.analysis.backtest.reading.long import Wide
from onlinesvc.analysis.tables import Table, as_table
from onlinesvc.core.types import Floats
from onlinesvc.errors import InvalidInput

NO_QUANTILES = "no quantiles"  # why a column is left out


class Wanted(NamedTuple):
    """What a caller says of the advice."""

    experts: list[str] | None
    classes: Sequence[str] | None
    benchmarks: list[str]
    of_classes: bool  # even if the outcomes are numbers
    asked: quantiles.Asked


class Found(NamedTuple):
    advice: Advice  # of the experts and the benchmarks
    benchmarks: list[str]
    left_out: Mapping[str, str] = {}  # the other columns, each with the reason
    levels: Sequence[float] = ()
    form: Form | None = None

    @property
    def labels(self) -> dict[str, str]:
        """The columns that describe a row."""
        return {name: why for name, why in self.left_out.items() if why in columns.LABELS}


def in_table(wide: Wide, free: list[str], wanted: Wanted, notes: list[str]) -> Found:
    """`free` are the columns that have no role."""
    offered, asked = wide.offered, wanted.asked.quantiles
    if not offered and not wanted.of_classes and asked is not False:
        offered = _quantile_columns(
            wide, free, wanted.experts, wanted.benchmarks, bool(asked), notes
        )
    if not offered:
        return _of_columns(wide, free, wanted, notes)
    others = [name for name in free if name not in offered.columns]
    left_out = dict.fromkeys(others, NO_QUANTILES) | columns.label_columns(wide.table, others)
    return _of_quantiles(wide, offered, wanted, notes)._replace(left_out=left_out)


def in_array(values: Floats, wide: Wide, wanted: Wanted, notes: list[str]) -> Found:
    source, [outcome] = wide.found["outcome"]
    names = _axis_names(wanted.experts, values.shape[1], "experts")
    if wanted.asked.quantiles:
        levels = [round(level, 9) for level in wanted.asked.levels]
        return _of_quantiles(
            wide, quantiles.of_array(values, names, levels, "levels"), wanted, notes
        )
    if values.ndim == 3:
        known = _axis_names(wanted.classes, values.shape[2], "classes")
        classes.check_size(source, outcome, len(names), len(known))
        outcomes = classes.indices(source, outcome, classes.labels_of(source, outcome), known)
        advice = Advice(names, known, values, outcomes)
    elif wanted.of_classes:
        table = as_table(dict(zip(names, values.T, strict=True)))
        advice = classes.read(table, names, source, outcome)
    else:
        advice = Advice(names, [], values, source.numbers(outcome))
    return Found(advice, wanted.benchmarks)


def as_array(data: Any) -> Floats:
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


def _of_quantiles(
    wide: Wide, offered: quantiles.Offered, wanted: Wanted, notes: list[str]
) -> Found:
    source, [outcome] = wide.found["outcome"]
    names, levels, values = quantiles.gather(
        wide.table, offered, wanted.experts, wanted.benchmarks, wanted.asked.levels, notes
    )
    advice = Advice(names, [], values, source.numbers(outcome))
    return Found(advice, wanted.benchmarks, levels=levels, form=offered.form)


def _of_columns(wide: Wide, free: list[str], wanted: Wanted, notes: list[str]) -> Found:
    """Numbers or classes."""
    table, (source, [outcome]) = wide.table, wide.found["outcome"]
    of_classes = wanted.of_classes or source.kind(outcome) == "text"
    of_classes = of_classes or classes.names_classes(source, outcome, free)
    benchmarks = _columns_of(table, free, wanted.benchmarks, of_classes)
    others = [name for name in free if name not in benchmarks]
    if wanted.experts is None and not wide.models:
        left_out = _no_advice(table, others, benchmarks, source, outcome, of_classes, notes)
        names = [name for name in others if name not in left_out]
    else:
        names = wide.models
        if wanted.experts is not None:
            names = _columns_of(table, free, wanted.experts, of_classes)
        names = [name for name in names if name not in benchmarks]
        unused = [name for name in others if name not in {*names, *wide.models}]
        left_out = columns.label_columns(table, unused)
    if all(table.kind(name) == "empty" for name in names):
        reasons = "".join(f'; "{name}" is {why}' for name, why in list(left_out.items())[:20])
        raise InvalidInput(f"{table.source} has no column of advice{reasons}")
    if of_classes:
        advice = classes.read(table, names + benchmarks, source, outcome)
        benchmarks = [one if one in advice.experts else classes.split(one)[0] for one in benchmarks]
    else:
        values = np.column_stack([table.numbers(name) for name in names + benchmarks])
        advice = Advice(names + benchmarks, [], values, source.numbers(outcome))
    return Found(advice, benchmarks, left_out)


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
    if source.kind(outcome) == "text" or classes.names_classes(source, outcome, free):
        return None
    if offered.form == "levels":  # ridge:0.1 may as well be a model and its parameter
        notes.append(f'If columns such as "{offered.columns[0]}" are quantiles, give --loss wis.')
        return None
    if experts is None:
        others = [name for name in free if name not in {*offered.columns, *benchmarks}]
        left_out = _no_advice(table, others, [], source, outcome, False, [])
        experts = [name for name in others if name not in left_out]
    if lacking := [name for name in (*experts, *benchmarks) if name not in offered.advice]:
        notes.append(
            f'"{lacking[0]}" has no bounds, so point forecasts are blended. '
            "--loss wis blends the quantiles of the models that have them."
        )
        return None
    notes.append("The bounds are blended as quantiles. For point forecasts, give --loss square.")
    return offered


def _no_advice(
    table: Table,
    free: list[str],
    benchmarks: list[str],
    source: Table,
    outcome: str,
    of_classes: bool,
    notes: list[str],
) -> dict[str, str]:
    """The columns that are no experts, each with the reason."""
    bounds = columns.bounds(free + benchmarks)
    left_out = {name: columns.BOUND + bounds[name] for name in free if name in bounds}
    left_out = columns.label_columns(table, free) | left_out
    if source.kind(outcome) == "number" or not of_classes:
        numbers = [name for name in free if name not in left_out]
        outcomes = source.readable_numbers(outcome)
        leaks = computed_from(outcomes, table, numbers + benchmarks, of_classes)
        left_out |= {name: why for name, why in leaks.items() if name in numbers}
    if of_classes:
        labels = classes.labels_of(source, outcome)
        return {
            name: why
            for name, why in left_out.items()
            if why != "text" or not classes.is_vote(table, name, labels)
        }
    numbers = [name for name in free if name not in left_out]
    whole, other = columns.far_from(source.numbers(outcome), table, numbers)
    notes += [f'"{name}" is far from the outcomes. Is it an expert?' for name in other]
    return left_out | dict.fromkeys(whole, columns.FAR)


def _columns_of(
    table: Table, free: list[str], experts: Sequence[str], of_classes: bool
) -> list[str]:
    """The columns of these experts."""
    names = []
    for expert in experts:
        of_expert = [name for name in free if of_classes and classes.split(name)[0] == expert]
        names += of_expert or [table.find(expert)]
    for name in names:
        if name not in free:
            raise InvalidInput(
                f'"{name}" cannot be both an expert and the outcome, a time, a key or an id'
            )
    return list(dict.fromkeys(names))


def _axis_names(given: Sequence[str] | None, size: int, what: str) -> list[str]:
    names = [str(name) for name in (range(size) if given is None else given)]
    if len(set(names)) != len(names) or len(names) != size:
        raise InvalidInput(f"the advice has {size} {what}; give as many different names")
    return names
