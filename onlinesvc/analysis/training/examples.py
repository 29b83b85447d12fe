"""Deciding what each column of a table is for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from onlinesvc.analysis.tables import Table, lookalikes, moments
from onlinesvc.analysis.tables.times import EACH_ROW
from onlinesvc.errors import InvalidInput

MOST_CLASSES = 100
FEW = 10  # whole-number outcomes with no more values than this are classes
SHORTEST_SERIAL = 20  # fewer numbers are often in order by chance

_UNFIT: dict[str, str] = {"id": "looks like an id", "date": "holds dates", "empty": "is empty"}
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.0)?")  # "01234" is a code, and stays text


class Roles(NamedTuple):
    """What the user says of the columns."""

    weight: str | None = None
    time: str | None = None
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    verbatim: Sequence[str] = ()  # text as it is written, even 7 and NA


_NO_ROLES = Roles()


class Examples(NamedTuple):
    """The rows that have an outcome."""

    source: str
    outcome: str
    X: pd.DataFrame  # columns of float64 or of categories
    y: NDArray[Any]  # for classes, positions in `classes`
    classes: NDArray[Any]  # empty for regression
    lines: NDArray[np.int64]  # in the file
    left_out: dict[str, str]  # columns, with the reason
    notes: list[str]
    weights: NDArray[np.float64]  # above 0
    weight: str | None  # their column
    times: NDArray[Any] | None  # for a split by time


def read_examples(
    table: Table,
    outcome: str,
    roles: Roles = _NO_ROLES,
    *,
    classify: bool | None = None,
    times: NDArray[Any] | None = None,
) -> Examples:
    """With `classify` None, the outcomes themselves tell classes from numbers.

    `times` has one for each row, in place of a column.
    """
    outcome = table.find(outcome)
    features, ignore, categories = (
        [*map(table.find, names)] for names in (roles.features, roles.ignore, roles.categories)
    )
    if outcome in features:
        raise InvalidInput(f'"{outcome}" is the outcome, so it cannot be a feature too')
    values = _column(table, outcome, outcome in categories)
    answered, weights, weight = pd.notna(values), np.ones(len(table)), roles.weight
    if weight is not None:
        weight = table.find(weight)
        if weight in (outcome, *features, *categories):
            raise InvalidInput(f'"{weight}" holds the weights, so it cannot have another use')
        weights = _weights(table, weight, answered)
    rows = np.flatnonzero(answered & (weights > 0))
    if len(rows) < 4:
        raise InvalidInput(f'{table.source} has {len(rows)} rows with a "{outcome}"; 4 are needed')
    y, classes = _outcomes(table, outcome, values[rows], rows, classify)

    notes, times = [], None if times is None else times[rows]
    if roles.time == EACH_ROW and not table.match(EACH_ROW):
        times = rows
    elif roles.time is not None:
        time = table.find(roles.time)
        times = moments(table.take(rows, [time]), time)
        ignore += [] if time in features else [time]
    names = [name for name in features or table.names if name not in (outcome, weight, *ignore)]
    X, left_out = _features(table, names, rows, features, categories, roles.verbatim)

    if not answered.all():
        notes.append(f"Rows without an outcome were left out: {(~answered).sum():,}.")
    if len(rows) < answered.sum():
        notes.append(f"Rows of weight 0 were left out: {answered.sum() - len(rows):,}.")
    notes += [*_misspellings(outcome, classes.tolist()), *_copies(X)]
    for name in X.select_dtypes("category"):
        notes += _misspellings(name, X[name].cat.categories)
    if times is None and (dates := [n for n, why in left_out.items() if why == _UNFIT["date"]]):
        notes.append(f'Rows were shuffled. To test on later rows only, give --time "{dates[0]}".')
    lines = np.array([table.line(row) for row in rows.tolist()])
    notes[:0] = table.notes
    return Examples(
        table.source, outcome, X, y, classes, lines, left_out, notes, weights[rows], weight, times
    )


def _features(
    table: Table,
    names: list[str],
    rows: NDArray[np.intp],
    asked: Sequence[str],
    categories: Sequence[str],
    verbatim: Sequence[str],
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Also the columns that are unfit and were not asked for, each with the reason."""
    columns, left_out = {}, {}
    for name in names:
        if name in verbatim:
            columns[name] = np.array(table.texts(name, keep_na=True), object)[rows]
            continue
        wanted = name in asked or name in categories
        reason = None if wanted else _UNFIT.get(table.kind(name))
        if reason is None:
            column = _column(table, name, name in categories)
            reason = None if wanted else _names_rows(column)
        if reason is None:
            columns[name] = column[rows]
        else:
            left_out[name] = reason
    if not columns:
        reasons = "".join(f'; "{name}" {reason}' for name, reason in left_out.items())
        raise InvalidInput(f"{table.source} has no column to learn from{reasons}")
    typed = {name: pd.Categorical(c) if c.dtype == object else c for name, c in columns.items()}
    return pd.DataFrame(typed), left_out


def _weights(table: Table, name: str, needed: NDArray[np.bool_]) -> NDArray[np.float64]:
    weights = table.numbers(name)
    for row in np.flatnonzero(needed & ~(np.isfinite(weights) & (weights >= 0)))[:1].tolist():
        raise InvalidInput(
            f'{table.source}, line {table.line(row)}: the weight "{name}" must be a number, '
            "0 or more"
        )
    return weights


def _column(table: Table, name: str, category: bool) -> NDArray[Any]:
    """Floats, or else categories as a client would send them: text, whole numbers or flags."""
    if table.kind(name) == "number" and not category:
        for fault in table.faults(name, most=1).values():
            raise InvalidInput(f'{fault}. If these are categories, add --categories "{name}"')
        return table.numbers(name)
    codes, texts = table.codes(name)
    labels: list[Any] = texts
    if all(map(_WHOLE.fullmatch, texts)):
        if not category:
            return table.numbers(name)
        labels = [int(float(text)) for text in texts]
    elif {text.lower() for text in texts} <= {"true", "false"}:
        labels = [text.lower() == "true" for text in texts]
    return np.array([*labels, None], object)[codes]


def _names_rows(column: NDArray[Any]) -> str | None:
    """In a table sorted by class, a serial number would predict perfectly and mean nothing."""
    if column.dtype == object:
        known = pd.Series(column).dropna()
        if known.nunique() > max(len(known) / 2, FEW):
            return "is different in most rows, like a name or free text"
    elif len(column) >= SHORTEST_SERIAL and (column == np.round(column)).all():
        steps = np.diff(column)
        if (steps > 0).all() or (steps < 0).all():
            return "follows the order of the rows, like a serial number"
    return None


def _misspellings(name: str, values: Iterable[Any]) -> Iterator[str]:
    """They are not merged, because a served model will match its features as they are written."""
    if pair := lookalikes(map(str, values)):
        yield f'"{name}" has both "{pair[0]}" and "{pair[1]}", which count as different values.'


def _copies(X: pd.DataFrame) -> Iterator[str]:
    """A table of a few small categories repeats itself by chance, as it does when shuffled."""
    copies, random = X.duplicated().sum(), np.random.default_rng(0)
    if copies > 0.05 * len(X):
        shuffled = pd.DataFrame({name: X[name].array[random.permutation(len(X))] for name in X})
        if shuffled.duplicated().sum() < copies / 10:
            yield (
                f"{copies:,} rows repeat an earlier one. If they were copied, say to balance the "
                "classes, remove them: copies make the error look lower than it is."
            )


def _outcomes(
    table: Table, name: str, values: NDArray[Any], rows: NDArray[np.intp], classify: bool | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    where = f'{table.source}, column "{name}"'
    distinct, y, counts = np.unique(values.tolist(), return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        raise InvalidInput(
            f'{where}: every outcome is "{distinct[0]}", so there is nothing to learn'
        )
    whole = values.dtype != object and (values == np.round(values)).all()
    labels = values.dtype == object or len(distinct) == 2
    if classify is False or (
        classify is None and not labels and not (whole and len(counts) <= FEW)
    ):
        return table.numbers(name)[rows], np.array([])
    if not (labels or whole) or len(distinct) > min(MOST_CLASSES, len(values) / 2):
        raise InvalidInput(
            f"{where}: {len(distinct):,} different outcomes in {len(values):,} rows are not "
            "classes. To predict a number, use --method gbm --loss squared"
        )
    if np.sort(counts)[-2] < 2:
        lone = distinct[counts.argmin()]
        raise InvalidInput(f'{where}: "{lone}" occurs once; two classes need 2 rows each, or more')
    if values.dtype != object:
        distinct = (
            distinct.astype(int) if whole and abs(values).max() < 1e15 else distinct.astype(str)
        )
    return y, distinct
