"""Which rows of a history a pool has had already, by the events that it remembers."""

from typing import NamedTuple

import numpy as np
import polars as pl

from onlinesvc import identity
from onlinesvc.analysis.backtest.history import History
from onlinesvc.client.pool import Pool
from onlinesvc.core.types import Bools, Floats, Ints
from onlinesvc.errors import NotFound, Refused
from onlinesvc.names import quoted

# Comparing an event's advice takes a call.
_SAMPLE = 200  # events, where none can be learned twice
_MOST_SUSPECTS = 2000
_PRECISION = 1e-6  # a spreadsheet or a float32 column changes the last digits
_ISO_TIME = r"(\d{4}-\d\d-\d\d(?: [\d:]+)?)"
_IF_NEW = "If the pool has had none of the rows that it does not know by id, add --new"
_IF_SAME = (
    "Name the columns that hold the pool's ids with --id, or load only the rows that it has not "
    f"had. {_IF_NEW}"
)


class Overlap(NamedTuple):
    new: Ints  # the events to predict and learn
    answers: Ints  # those that the pool has predicted, and whose outcome it lacks


class Memory:
    """The pending and remembered events of a pool, beside the events of a history."""

    def __init__(self, pool: Pool, history: History, advice: Floats, ids: list[str]) -> None:
        """`advice` has its classes in the pool's order."""
        self._pool, self._history, self._advice = pool, history, advice
        self._decimals = [_decimals(advice[:, column]) for column in range(advice.shape[1])]
        predicted, log = pool.stats().predicted, pool.export()
        self._forgotten = predicted - len(log["id"])
        self._as_stored = list(log["id"])
        self._ours, self._theirs = identity.canonical(ids), identity.canonical(self._as_stored)
        self._our_outcomes, self._their_outcomes = history.outcomes, log["outcome"]
        if pool.classes:
            index = {label: float(i) for i, label in enumerate(pool.classes)}
            ours = np.array([*(index[label] for label in history.classes), np.nan])
            self._our_outcomes = ours[np.nan_to_num(history.outcomes, nan=-1).astype(int)]
            self._their_outcomes = np.array([index.get(one, np.nan) for one in log["outcome"]])
        places = {one: place for place, one in enumerate(self._theirs)}
        self._places = np.array([places.get(one, -1) for one in self._ours])

    def overlap(self, loaded: int, *, named: bool, trusted: bool) -> Overlap:
        """Sort the events, of which the first so many were loaded before, or refuse.

        `named` says that the ids come from the table, and `trusted` that unknown ones are new.
        """
        known = self._places >= 0
        theirs = np.append(self._their_outcomes, np.nan)[self._places]
        self._refuse_changes(known, theirs)
        new = np.flatnonzero(~known[loaded:]) + loaded
        if len(new) and not trusted:
            self._refuse_renamed(new, named)
            self._refuse_forgotten(new, np.flatnonzero(~np.isnan(theirs)))
        answers = known & np.isnan(theirs) & ~np.isnan(self._our_outcomes)
        return Overlap(new, np.flatnonzero(answers))

    def _refuse_changes(self, known: Bools, theirs: Floats) -> None:
        ours = self._our_outcomes
        for event in np.flatnonzero(~_close(ours, theirs) & ~np.isnan(ours + theirs))[:1]:
            raise self._changed(event, "another outcome")
        for event in _sample(np.flatnonzero(known)):
            if self._with_advice_of(self._places[event], np.array([event])) == []:
                raise self._changed(event, "other advice")

    def _changed(self, event: int, what: str) -> Refused:
        return self._refusal(
            event,
            f"has {quoted(self._ours[event])} with {what}, and cannot unlearn it. If these are two "
            "events, name the columns that tell them apart with --id; or else use a new pool",
        )

    def _refuse_renamed(self, new: Ints, named: bool) -> None:
        """Look for the new rows among the events that the pool knows by another kind of id."""
        other = np.ones(len(self._theirs), bool)
        other[self._places[self._places >= 0]] = False
        if named and other.any():
            other &= (
                ~_patterns(self._theirs).is_in(_patterns(self._ours).unique().implode()).to_numpy()
            )
        ours, theirs = self._our_outcomes[new], self._their_outcomes
        theirs = _rounded(theirs, _decimals(ours))
        possibly_same = np.isin(coarse(theirs), coarse(ours)) | np.isnan(theirs)
        suspects = np.flatnonzero(other & possibly_same)
        if len(suspects) > _MOST_SUSPECTS:
            raise self._refusal(
                new[0],
                f"has {len(suspects):,} events with other ids, such as "
                f"{quoted(self._theirs[suspects[0]])}, that these rows might repeat. {_IF_SAME}",
            )
        # An open row may be any event, whatever its outcome.
        for place in (*suspects, *(_sample(np.flatnonzero(other)) if np.isnan(ours).any() else ())):
            possible = _close(ours, theirs[place]) | np.isnan(ours + theirs[place])
            if events := self._with_advice_of(place, new[possible]):
                raise self._refusal(
                    events[0],
                    f"has an event with the same numbers, as {quoted(self._theirs[place])}, so "
                    f"rows could be learned twice. {_IF_SAME}",
                )

    def _refuse_forgotten(self, new: Ints, resolved: Ints) -> None:
        """A pool forgets its oldest events, so what follows one that it remembers is new."""
        if self._forgotten <= 0:
            return
        doubtful = new[new < resolved[-1]] if len(resolved) else new
        answered = pl.Series(self._theirs, dtype=pl.String).filter(~np.isnan(self._their_outcomes))
        if oldest := answered.str.extract(_ISO_TIME).min():
            later = pl.Series(self._ours)[doubtful].str.extract(_ISO_TIME) > oldest
            doubtful = doubtful[~later.fill_null(False).to_numpy()]
        for event in doubtful[:1]:
            raise self._refusal(
                event,
                f"has forgotten {self._forgotten:,} events, past its memory, and cannot tell "
                f"whether this row was one. {_IF_NEW}",
            )

    def _with_advice_of(self, place: int, events: Ints) -> list[int] | None:
        """Those of the events in which the experts advised as in an event of the pool."""
        try:
            theirs = self._pool.event(self._as_stored[place]).advice
        except NotFound:  # a busy pool has forgotten it since
            return None
        compared = np.zeros(len(events), bool)
        for column, expert in enumerate(self._history.experts):
            if expert in theirs and len(events):
                ours = self._advice[events, column].reshape(len(events), -1)
                asleep = np.isnan(ours).all(1)
                served = np.array(theirs[expert])
                same = _close(ours, _rounded(served, self._decimals[column])).all(1)
                if self._pool.classes:  # a pool makes probabilities sum to 1
                    same |= _close(ours / ours.sum(1, keepdims=True), served).all(1)
                events, compared = events[same | asleep], (compared | same)[same | asleep]
        return list(events[compared].tolist())

    def _refusal(self, event: int, cause: str) -> Refused:
        return Refused(f"{self._history.where(event)}: pool {quoted(self._pool.name)} {cause}")


def coarse(numbers: Floats, bits: int = 28) -> Ints:
    """Numbers without their last bits, which saving a file again may change."""
    plain: Floats = np.nan_to_num(numbers, nan=np.pi) + 0.0  # one NaN and one zero
    return (plain.view(np.int64) + (1 << bits - 1)) >> bits


def _close(ours: Floats, theirs: Floats) -> Bools:
    return np.isclose(ours, theirs, _PRECISION, 0)


def _decimals(numbers: Floats) -> int | None:
    """How many a file was rounded to, if it was. The pool may have had them all."""
    some = numbers[:: 1 + len(numbers) // 1000]
    return next((n for n in range(7) if np.array_equal(_rounded(some, n), some, True)), None)


def _rounded(numbers: Floats, decimals: int | None) -> Floats:
    with np.errstate(over="ignore"):
        return numbers if decimals is None else numbers.round(decimals)


def _sample(items: Ints) -> list[int]:
    """Some from every part, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), _SAMPLE)).astype(int)
    return list(items[places].tolist())


def _patterns(ids: list[str]) -> pl.Series:
    """Ids that one scheme made have one pattern: "order-17" and "order-204" are both "a-0"."""
    forms = pl.Series(ids, dtype=pl.String).str.replace_all(r"[^\W_]{20,}", "*")
    return forms.str.replace_all(r"\d+", "0").str.replace_all(r"[0\p{L}]*\p{L}[0\p{L}]*", "a")
