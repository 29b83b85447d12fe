"""Advice in a pool of quantiles, and the steps ahead from which its pool and intervals learn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import identity
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows
from onlinesvc.client.values import by_expert, columns_of, is_absent, is_pandas, numbers
from onlinesvc.errors import InvalidInput
from onlinesvc.names import quoted


def add_quantiles(rows: Rows, roster: Roster, advice: Any) -> None:
    """Each expert's are in the order of the pool's levels, or are labelled by level."""
    levels, columns = roster.settings.quantiles[:], columns_of(advice)
    if columns is None:
        given = numbers("advice", advice)
        if given.ndim != 3 or given.shape[2] != len(levels):
            raise _mismatch("advice", given.shape[1:], levels)
        experts = roster.advisers.of(f"advice of shape {given.shape}", given.shape[1])
    else:
        tables = by_expert(columns, roster.known)
        experts, given = list(tables), np.empty((len(rows.ids), len(tables), len(levels)))
        for at, (name, values) in enumerate(tables.items()):
            table = _table(what := f"advice of {quoted(name)}", values, levels)
            if table.shape != (len(rows.ids), len(levels)):
                raise _mismatch(what, table.shape, levels)
            given[:, at] = table
    rows.headings["experts"] = experts
    rows.add("advice", given)


def _table(what: str, values: Any, levels: list[float]) -> NDArray[np.float64]:
    """(events, levels)."""
    if isinstance(values, list | tuple):
        return numbers(what, [_row(what, cell, levels) for cell in values])
    if (columns := columns_of(values)) is not None:
        return np.column_stack([numbers(what, one) for one in _at_levels(what, columns, levels)])
    array = np.asanyarray(values)
    return _table(what, list(array), levels) if array.dtype == object else numbers(what, array)


def _row(what: str, cell: Any, levels: list[float]) -> Any:
    if isinstance(cell, Mapping) or (is_pandas(cell) and cell.index.dtype.kind == "f"):
        return _at_levels(what, dict(cell), levels)
    if is_absent(cell):
        return [np.nan] * len(levels)
    if np.shape(cell) != (len(levels),):
        raise _mismatch(what, np.shape(cell), levels)
    return list(cell)


def _at_levels(what: str, labelled: Mapping[Any, Any], levels: list[float]) -> list[Any]:
    """Other levels are passed over. One that is lacking is never made up."""
    by_level = {round(float(level), 9): values for level, values in labelled.items()}
    if lacking := [level for level in levels if round(level, 9) not in by_level]:
        raise InvalidInput(f"{what}: it lacks the quantile at {lacking[0]}")
    return [by_level[round(level, 9)] for level in levels]


def _mismatch(what: str, shape: tuple[int, ...], levels: list[float]) -> InvalidInput:
    wanted = ", ".join(map(str, levels))
    return InvalidInput(f"{what}: give the quantiles at {wanted} for each event, not shape {shape}")


def steps_ahead(times: list[str], *series: Sequence[str]) -> NDArray[np.int64]:
    """The rank of each forecast's time among those of its series, from 1; 0 if it has no time."""
    codes: dict[Any, int] = {}
    runs = zip(np.array(times, bool).tolist(), *series, strict=True)
    run = np.fromiter((codes.setdefault(one, len(codes)) for one in runs), np.int64, len(times))
    ranks = identity.time_ranks(times)
    distinct, place = np.unique(run * len(times) + ranks, return_inverse=True)
    steps: NDArray[np.int64] = place - np.searchsorted(distinct, run * len(times)) + 1
    return np.where(np.array(times, bool), steps, 0)
