"""Telling the outcome and the experts from the other columns of a table."""

import re
from collections.abc import Sequence

import numpy as np

from onlinesvc.analysis.tables import Table
from onlinesvc.core.types import Floats
from onlinesvc.errors import InvalidInput

_OUTCOME_NAMES = ["y", "actual", "actuals", "observed", "target", "truth", "label"]
_HUB_OUTCOMES = ["observation", "oracle_value"]
PERIOD_NAME = re.compile(
    r"(?i)year|quarter|month|week|(week)?day|hour|minute|time|t|period|step|round"
)
SERIES_NAME = re.compile(r"(?i)key|store|shop|station|site|meter|sku|item|series|location|.*[ _]id")
HORIZON_NAME = re.compile(r"(?i)h|(.*[ _])?horizon|lead([ _]?time)?|(.*[ _])?ahead")
_OTHER_LABEL = re.compile(r"(?i)horizon|fold|nr?\.?|no\.?")
# Nixtla's "Naive-lo-95", also as R renames it, and Prophet's "yhat_lower".
_BOUND = re.compile(r"(?i)(.+)[-._ ](?:(?:lo|hi)[-._ ]\d+(?:\.\d+)?|(lower|upper))")
DATE, BOUND = "a date", "a bound of "
_REASONS = {"id": "a counter or id", "date": DATE, "text": "text"}
_FAR = 10  # times the usual error

# Reasons for leaving out a column that describes its row.
PERIOD, INDEX, FAR = "a period or key", "the index", "whole numbers, far from the outcomes"
LABELS = {*_REASONS.values(), PERIOD, INDEX, FAR}


def default_outcome(table: Table) -> str:
    """The column named "outcome", or else the only one with another usual name for it."""
    if found := table.match("outcome"):
        return found
    usual = table.matches(_OUTCOME_NAMES)
    if table.match("target_end_date") or table.match("output_type"):
        usual = [name for name in usual if name != table.match("target")]  # it names a quantity
    usual = usual or table.matches(_HUB_OUTCOMES)
    if len(usual) == 1:
        return usual[0]
    try:
        return table.find("outcome")
    except InvalidInput as error:
        raise InvalidInput(f"{error}. Name the outcome's column, or a file of outcomes") from None


def only_outcome(table: Table) -> str:
    """The column that matters in a file of outcomes."""
    names = [name for name in table.names if table.kind(name) not in ("id", "date")] or table.names
    return names[0] if len(names) == 1 else default_outcome(table)


def comparable(table: Table, outcome: str) -> Floats:
    """The outcomes as numbers, or as codes if they are text. NaN is unknown."""
    if table.kind(outcome) != "text":
        return table.numbers(outcome)
    codes = table.codes(outcome)[0]
    return np.where(codes < 0, np.nan, codes)


def label_columns(table: Table, names: Sequence[str]) -> dict[str, str]:
    """The columns that hold no numbers to blend, each with what it holds."""
    kinds = {name: table.kind(name) for name in names}
    labels = {name: _REASONS[kind] for name, kind in kinds.items() if kind in _REASONS}
    for name, kind in kinds.items():
        if kind == "number" and table.index is not None and name in table.index.names:
            labels[name] = INDEX
        elif kind == "number" and HORIZON_NAME.fullmatch(name) and _counts_steps(table, name):
            labels[name] = PERIOD
        elif kind == "number" and any(
            pattern.fullmatch(name) for pattern in (PERIOD_NAME, SERIES_NAME, _OTHER_LABEL)
        ):
            rising = (np.diff(table.readable_numbers(name)) >= 0).all()  # as 2024.01 does
            if rising or is_whole(table, name):
                labels[name] = PERIOD
    return labels


def bounds(names: Sequence[str]) -> dict[str, str]:
    """The columns that are the ends of a model's interval, each with that model."""
    matches = (match for name in names if (match := _BOUND.fullmatch(name)))
    return {match[0]: match[1] for match in matches if not match[2] or match[1] in names}


def far_from(outcomes: Floats, table: Table, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Columns unlike the outcomes and the other advice: those of whole numbers, and the rest.

    All values are halved, so that no difference overflows.
    """
    rows = np.flatnonzero(~np.isnan(outcomes))
    rows = rows[:: 1 + len(rows) // 2000]
    errors = {}
    for name in names:
        error = abs(table.readable_numbers(name)[rows] / 2 - outcomes[rows] / 2)
        if len(error := error[~np.isnan(error)]):
            errors[name] = float(np.median(error))
    if len(rows) < 10 or not errors:
        return [], []
    spread = float(np.median(abs(outcomes[rows] / 2 - np.median(outcomes[rows]) / 2)))
    usual = max(sorted(errors.values())[(len(errors) - 1) // 2], spread / 2)
    far = [name for name, error in errors.items() if error > _FAR * usual > 0]
    whole = [name for name in far if is_whole(table, name)]
    return whole, [name for name in far if name not in whole]


def _counts_steps(table: Table, name: str) -> bool:
    """Whether a few whole numbers each come about equally often."""
    sizes = np.bincount(table.groups([name]).codes)
    return is_whole(table, name) and len(sizes) > 1 and 2 * sizes.min() > max(sizes.max(), 2)


def is_whole(table: Table, name: str) -> bool:
    return not (table.readable_numbers(name) % 1 > 0).any()
