"""Advice as sets of quantiles: a hub's levels, Nixtla's bounds, or columns named `expert:level`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onlinesvc.analysis.backtest.history import Form
from onlinesvc.analysis.backtest.reading.classes import MOST_CELLS
from onlinesvc.analysis.tables import Table
from onlinesvc.core.types import Floats
from onlinesvc.errors import InvalidInput, hint

_BOUND = re.compile(r"(?i)(.+)[-._ ](lo|hi)[-._ ](\d+(?:\.\d+)?)")  # also as R renames it
LEVEL = r"0?\.\d+|[\d.]+e-\d+"
_LEVEL = re.compile(f"(.+):({LEVEL})")
_MEDIAN = "-median"
_NAMED = 5  # experts in a note


class Asked(NamedTuple):
    """What a caller wants of a table that has quantiles."""

    quantiles: bool | None = None  # None leaves it to the table
    levels: Sequence[float] = ()
    level: float = 0.5  # the one to read, if not all


class Offered(NamedTuple):
    """The quantiles that a table has."""

    form: Form
    # By model: its levels, and a column for each or their values, shaped (rows, levels).
    advice: Mapping[str, tuple[Sequence[float], list[str] | Floats]]
    columns: Sequence[str] = ()  # that hold them


class Quantiles(NamedTuple):
    names: list[str]
    levels: list[float]
    advice: Floats  # (rows, names, levels), rising; all NaN if asleep


def in_columns(names: Sequence[str]) -> Offered | None:
    """Of a table with a column for each model and level. A model's own column is its median."""
    found: dict[str, dict[float, str]] = {}
    form: Form = "levels"
    for name in names:
        if match := _BOUND.fullmatch(name):
            half = float(match[3]) / (-200 if match[2].lower() == "lo" else 200)
            found.setdefault(match[1], {})[round(0.5 + half, 9)], form = name, "bounds"
        elif match := _LEVEL.fullmatch(name):
            found.setdefault(match[1], {})[float(match[2])] = name
    used = [name for levels in found.values() for name in levels.values()]
    for model, levels in found.items() if form == "bounds" else ():
        for name in {model, model + _MEDIAN}.intersection(names):
            if 0.5 not in levels or name != model:
                levels[0.5] = name
            used.append(name)
    advice = {model: (list(at), list(at.values())) for model, at in found.items()}
    return Offered(form, advice, used) if found else None


def of_array(advice: Floats, names: Sequence[str], levels: Sequence[float], form: Form) -> Offered:
    """`advice` is (rows, names, levels)."""
    if advice.shape[2:] != (len(levels),):
        raise InvalidInput(
            f"the advice has shape {advice.shape}; give one shaped (events, experts, levels), "
            "with as many levels in `quantiles`"
        )
    by_model = zip(names, advice.swapaxes(0, 1), strict=True)
    return Offered(form, {name: (levels, values) for name, values in by_model})


def gather(
    table: Table,
    offered: Offered,
    experts: Sequence[str] | None,
    benchmarks: Sequence[str],
    asked: Sequence[float],
    notes: list[str],
) -> Quantiles:
    """At the levels that are asked for, or else those that most forecasts have.

    A quantile is never made up, so an expert sleeps where its forecast lacks one.
    """
    names = list(dict.fromkeys([*(offered.advice if experts is None else experts), *benchmarks]))
    for name in names:
        if name not in offered.advice:
            raise InvalidInput(
                f'{table.source} has no quantiles of "{name}"{hint(name, list(offered.advice))}. '
                "To replay point forecasts, name a loss such as square or absolute"
            )
    given, counts = [], Counter[float]()
    made = np.empty((len(table), len(names)), bool)
    for column, (own, cells) in enumerate(offered.advice[name] for name in names):
        values = np.transpose([*map(table.numbers, cells)]) if isinstance(cells, list) else cells
        present = ~np.isnan(values)
        complete = present.all()
        made[:, column] = complete or present.any(1)
        sizes = [len(values)] * len(own) if complete else present.sum(0).tolist()
        counts.update(dict(zip(own, sizes, strict=True)))
        given.append((own, values))
    shares = {one: counts[one] / max(made.sum(), 1) for one in sorted(counts) if 0 < one < 1}
    levels = [round(level, 9) for level in asked] or [one for one in shares if shares[one] > 0.5]
    if not levels or not all(map(shares.get, levels)):
        cause = "lacks a level that was asked for" if levels else "has no level in most forecasts"
        raise InvalidInput(f"{table.source} {cause}; give --quantiles some of {_listed(shares)}")
    if len(table) * len(names) * len(levels) > MOST_CELLS:
        raise InvalidInput(f"{table.source}: events x models x levels is over {MOST_CELLS:,}")
    if not asked and (rare := [one for one in shares if shares[one] and one not in levels]):
        notes.append(f"Levels that most forecasts lack were passed over: {_listed(rare)}.")

    advice = np.empty((len(table), len(names), len(levels)))
    for column, (own, values) in enumerate(given):
        has_all = set(levels) <= set(own)
        advice[:, column] = values.take([*map(own.index, levels)], 1) if has_all else np.nan
    asleep = np.asarray(np.isnan(advice).any(2))
    if (lacking := made & asleep).any():
        shared = [level for level in levels if shares[level] == 1]
        remedy = f" All have --quantiles {_listed(shared)}." if shared else ""
        for column in map(names.index, benchmarks):
            if lacking[:, column].any() and asleep[:, column].all():
                raise InvalidInput(f'the benchmark "{names[column]}" lacks some levels.{remedy}')
        if asleep.all():
            raise InvalidInput(f"{table.source} has no forecast with every level.{remedy}")
        told = _by_expert(lacking.sum(0), names)
        notes.append(f"Forecasts that lack a level were taken as asleep: {told}.{remedy}")
    advice[asleep] = np.nan
    if (crossing := (advice[..., 1:] < advice[..., :-1]).any(2)).any():
        advice[crossing] = np.sort(advice[crossing])
        notes.append(f"Quantiles that cross were sorted: {_by_expert(crossing.sum(0), names)}.")
    return Quantiles(names, levels, advice)


def _listed(levels: Sequence[float] | Mapping[float, float]) -> str:
    return ",".join(f"{level:g}" for level in levels)


def _by_expert(counts: Floats, names: Sequence[str]) -> str:
    most = np.argsort(-counts, stable=True)[: np.count_nonzero(counts)]
    told = ", ".join(f"{counts[i]:,} of {names[i]}" for i in most[:_NAMED])
    return told + (f" and {counts[most[_NAMED:]].sum():,} of others" if len(most) > _NAMED else "")
