"""Finding columns that were computed from the outcome. As experts, they would know the future."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from onlinesvc.analysis.tables import Table
from onlinesvc.core.types import Floats

_ERROR_NAME = re.compile(r"(?i)err|resid|diff|delta|loss|correct|hit|miss|ape|mae|mse")
_ROWS = 100  # that are compared
_MOST_COLUMNS = 100  # pairs grow with the square, so beyond this only a name raises suspicion
_MANY = 20  # rows that do not agree by chance, even roughly
_DISTINCT = 25  # numbers that no forecast gets exactly right


def computed_from(
    outcomes: Floats, table: Table, names: Sequence[str], of_classes: bool
) -> dict[str, str]:
    """The columns that are the outcome again, or another column's error, each with the reason.

    An expert may well get every class right, or a few numbers.
    """
    rows = np.flatnonzero(~np.isnan(outcomes))
    rows = rows[:: 1 + len(rows) // _ROWS]
    if len(rows) < 3 or len(names) < 2 or not np.ptp(outcomes[rows]):
        return {}
    y = outcomes[rows]
    columns = np.array([table.readable_numbers(name)[rows] for name in names])
    named = [bool(_ERROR_NAME.search(name)) for name in names]
    found: dict[str, str] = {}
    with np.errstate(all="ignore"):
        # A residual and its forecast each follow from the other and the outcome. So the likelier
        # residual is tried first: one that is named so, or else the farther from the outcome.
        distance = np.nansum(abs(columns - y), axis=1) / np.isfinite(columns).sum(1)
        kept = np.ones(len(names), bool)
        for i in np.lexsort((-distance, np.logical_not(named))).tolist():
            kept[i] = False
            if kept.any() and not of_classes and _is_copy(columns[i], y):
                found[names[i]] = "computed from the outcome"
            elif (named[i] or len(names) <= _MOST_COLUMNS) and (
                others := _sources(columns[i], y, columns[kept])
            ):
                other = names[np.flatnonzero(kept)[others[0]]]
                found[names[i]] = f"computed from the outcome and {other}"
            else:
                kept[i] = True
    return found


def _is_copy(column: Floats, y: Floats) -> bool:
    copies = (y, np.log(y), np.log1p(y), np.log10(y), np.sqrt(y))
    return len(np.unique(y)) >= _DISTINCT and any(np.allclose(column, c, 1e-6, 0) for c in copies)


def _errors(y: Floats, forecasts: Floats) -> Iterator[Floats]:
    error = y - forecasts
    yield from (error, -error, abs(error), error**2, y / forecasts, forecasts / y)
    for share in (error / y, 2 * error / (abs(y) + abs(forecasts))):
        for scaled in (share, 100 * share):
            yield from (scaled, -scaled, abs(scaled))
    right = np.where(np.isnan(forecasts), np.nan, forecasts.round() == y)
    yield from (right, 1 - right)


def _sources(column: Floats, y: Floats, forecasts: Floats) -> list[int]:
    """The forecasts of which the column is an error, allowing for rounding."""
    present = np.isfinite(column)
    column, y, many = column[present], y[present], present.sum() >= _MANY
    if len(np.unique(column)) < (2 if many else 3):
        return []
    # The error of a forecast of 0 or 1 is the outcome or its opposite, as some experts are.
    scale = min(abs(column - like).mean() for like in (column.mean(), y, 1 - y))
    # Where the outcome seldom varies, an error is much like the forecast, or like its opposite.
    for alike in (forecasts[:, present], 1 - forecasts[:, present]):
        scale = np.fmin(scale, np.nansum(abs(alike - column), 1) / len(column))
    for errors in _errors(y, forecasts[:, present]):
        known = np.isfinite(errors)
        gap = np.where(known, abs(errors - column), 0).sum(1) / known.sum(1)
        close = (gap < scale * (0.1 if many else 0.01)) & (known.mean(1) > 0.8)
        if close.any():
            return np.flatnonzero(close).tolist()
    return []
