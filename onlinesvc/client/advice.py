"""Putting advice into the proto's fields."""

from collections.abc import Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows
from onlinesvc.client.values import (
    by_expert,
    columns_of,
    is_absent,
    labelled,
    numbers,
    text,
    with_levels,
)
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import spelled_as
from onlinesvc.names import quoted


def add_advice(rows: Rows, roster: Roster, advice: Any) -> None:
    columns = columns_of(with_levels(advice, roster.known))
    if columns is None:
        array = _cells(advice) if roster.options else numbers("advice", advice)
        if array.ndim < 2:
            raise InvalidInput(f"advice: give a row for each event, not shape {array.shape}")
        experts = roster.advisers.of(f"advice of shape {array.shape}", array.shape[1])
        if not roster.options or array.ndim == 3:
            rows.headings["experts"] = experts
            if roster.options:
                rows.headings["options"] = roster.choices.of("advice", array.shape[2])
            rows.add("advice", numbers("advice", array))
            return
        columns = dict(zip(experts, array.T, strict=True))
    if roster.options:
        columns = by_expert(columns, roster.known)
    rows.headings["experts"] = list(columns)
    if roster.options:
        _Distributions(rows, roster, columns).add()
    elif columns:
        rows.add("advice", np.column_stack([_column(rows, *named) for named in columns.items()]))


def _cells(advice: Any) -> NDArray[Any]:
    """A row of a list may mix votes and probabilities."""
    if not isinstance(advice, list):
        array: NDArray[Any] = np.asanyarray(advice)
        return array
    if len(widths := set(map(len, advice))) > 1:
        raise InvalidInput("advice: the rows differ in length")
    return np.fromiter(chain(*advice), object).reshape(len(advice), *widths)


def _column(rows: Rows, name: str, values: Any) -> NDArray[np.float64]:
    what = f"advice of {quoted(name)}"
    array = numbers(what, values)
    if array.shape != (len(rows.ids),):
        raise InvalidInput(f"{what}: shape {array.shape}, not one number for each of the ids")
    return array


class _Distributions:
    """Each expert's advice on classes or arms, as probabilities, scores or votes."""

    def __init__(self, rows: Rows, roster: Roster, columns: dict[str, Any]) -> None:
        self.rows, self.roster, self.columns = rows, roster, columns
        self.shape = (len(rows.ids), len(columns))
        self.fields: dict[str, NDArray[Any]] = {}

    def add(self) -> None:
        for at, (name, values) in enumerate(self.columns.items()):
            self._read(at, name, values)
        self.rows.headings["options"] = list(self.roster.options)
        if (votes := self.fields.get("votes")) is not None:
            spelled = spelled_as(self.roster.options, votes.ravel().tolist())
            self.fields["votes"] = np.array(spelled, object).reshape(self.shape)
        for field, values in self.fields.items():
            self.rows.add(field, values)

    def _field(self, name: str) -> NDArray[Any]:
        """Made when first needed: probabilities can be a thousand times the size of votes."""
        if name not in self.fields:
            shape = (*self.shape, len(self.roster.options)) if name == "advice" else self.shape
            empty, dtype = ("", object) if name == "votes" else (np.nan, float)
            self.fields[name] = np.full(shape, empty, dtype)
        return self.fields[name]

    def _read(self, at: int, name: str, values: Any) -> None:
        what, roster = f"advice of {quoted(name)}", self.roster
        if name in roster.detectors:
            self._field("scores")[:, at] = _column(self.rows, name, values)
            return
        if not isinstance(values, list | tuple):
            if (table := columns_of(values)) is not None:
                given = np.column_stack([_column(self.rows, name, c) for c in table.values()])
                self._spread(what, (slice(None), at), given, list(table))
                return
            values = np.atleast_1d(values)
        if len(values) != self.shape[0]:
            raise InvalidInput(f"{what}: give one for each of the ids")
        if isinstance(values, np.ndarray) and values.ndim == 2:
            self._spread(what, (slice(None), at), numbers(what, values))
        elif isinstance(values, np.ndarray) and values.dtype.kind == "f" and roster.is_binary:
            self._field("scores")[:, at] = numbers(what, values)
        else:
            for row, cell in enumerate(values):
                self._read_cell(f"event {quoted(self.rows.ids[row])}, {what}", (row, at), cell)
        if "scores" in self.fields:
            self._refuse_lookalikes(what, self.fields["scores"][:, at])

    def _read_cell(self, what: str, at: tuple[int, int], cell: Any) -> None:
        if isinstance(cell, str):
            self._field("votes")[at] = cell
        elif (named := labelled(cell)) is not None:
            self._spread(what, at, numbers(what, list(named.values())), list(map(text, named)))
        elif np.ndim(cell):
            self._spread(what, at, numbers(what, cell))
        elif is_absent(cell):
            return
        elif not self.roster.is_binary or (
            isinstance(cell, Integral | np.bool_) and text(cell) in self.roster.options
        ):
            self._field("votes")[at] = text(cell)
        else:
            self._field("scores")[at] = numbers(what, cell)

    def _spread(
        self, what: str, at: tuple[Any, int], given: NDArray[Any], named: Sequence[str] = ()
    ) -> None:
        """Numbers for the named options, or for all of them by position.

        An option that is left out has no probability, and an unknown reward.
        """
        options = self.roster.options
        named = spelled_as(options, list(named)) or self.roster.choices.of(what, given.shape[-1])
        for option in set(named) - options.keys():
            raise InvalidInput(f"{what}: {quoted(option)} is not one of {list(options)[:20]}")
        full = np.full((*given.shape[:-1], len(options)), np.nan if self.roster.estimates else 0.0)
        full[..., [options[option] for option in named]] = given
        full[np.isnan(given).all(axis=-1)] = np.nan
        self._field("advice")[at] = full

    def _refuse_lookalikes(self, what: str, scores: NDArray[np.float64]) -> None:
        """One gap makes pandas turn votes into floats, which with two classes are probabilities."""
        first, second = self.roster.options
        if {first, second} & {"0", "1"} and (first, second) != ("0", "1"):
            seen = set(map(text, np.unique(scores[scores == scores])[:3].tolist()))
            agreeing = ({"0"} & {first}) | ({"1"} & {second})  # these mean the same either way
            if seen <= {first, second} and seen - agreeing:
                raise InvalidInput(
                    f"{what}: these floats could be votes or probabilities. Give votes as text, "
                    "or a probability for each class"
                )
