"""Loading a history into a live pool, once.

Rows are known by their ids, as far back as the pool remembers. With each batch the pool also
commits how far the load has got and a digest of those rows, so a history that starts with them goes
on from there, whatever its length.
"""

import hashlib
import itertools
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc import identity, limits, names
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.naming import event_ids, times_of
from onlinesvc.analysis.backtest.ordering import lexical
from onlinesvc.analysis.backtest.overlap import Memory, coarse
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.backtest.running import Progress
from onlinesvc.client.pool import Pool
from onlinesvc.client.results import Status
from onlinesvc.client.service import Client
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput, NotFound, Refused

_BATCH = 5000  # events; few enough for one request, so that each commit has its digest


class Loaded(NamedTuple):
    learned: int
    skipped: int  # the pool had them already


def settings_of(client: Client, name: str, asked: dict[str, Any]) -> dict[str, Any]:
    """What a replay needs of a pool's settings, if it exists. They must be any that were asked."""
    try:
        pool = client.pool(name).settings
    except NotFound:
        return {}
    if pool.arms:
        raise Refused(f'pool "{name}" is a bandit, which learns only from its own choices')
    settings: dict[str, Any] = {"rule": pool.rule, "params": dict(pool.params), "loss": pool.loss}
    settings |= {"quantiles": pool.quantiles[:], "intervals": pool.intervals[:]}
    for field, value in settings.items():
        if asked.get(field, value) != value:
            raise Refused(
                f'pool "{name}" has {field} {value}, not {asked[field]}; use another pool'
            )
    return settings


def load(
    client: Client,
    name: str,
    result: Backtest,
    progress: Progress | None = None,
    *,
    new: bool = False,
) -> Loaded:
    """Give a pool the replayed events that it has not had, creating it if need be.

    A calendar is gone through round by round, as a daily job would have.
    Events with no outcome stay pending. `new` vouches for the rows whose ids it does not know.
    """
    history = result.history
    columns, ids = event_ids(history)
    names.check("ids", ids, limits.ID)
    names.check("keys", history.key_names, limits.ID, repeats=True)
    times = _target_times(history)
    pool = _pool(client, name, result)
    advice = _in_pool_order(history, pool)
    position = _Position(pool, history, ids)
    ids = ids or [f"{position.source}-{event}" for event in range(len(history.rows))]
    memory = Memory(pool, history, advice, ids)
    fresh, answers = memory.overlap(position.loaded, named=bool(columns), trusted=new)
    history.notes.append(
        f"The pool knows each row by its {', '.join(columns) or 'place in this history'}."
    )

    sender = _Sender(pool, history, ids, times, advice, position, progress)
    schedule = history.schedule
    if np.any(history.waits) or (np.diff(schedule.order) < 0).any():
        due = np.zeros(len(ids), bool)
        due[fresh] = due[answers] = True
        for step in range(schedule.rounds):
            start, stop = np.maximum(schedule.served[step : step + 2], position.loaded).tolist()
            sender.serve(fresh, [*range(start, stop, sender.size), stop], answered=False)
            events = schedule.order[schedule.learned[step] : schedule.learned[step + 1]]
            sender.answer_in_turn(events[due[events]])
    else:
        sender.answer(answers)
        sender.serve(fresh, history.cuts(sender.size, position.loaded), answered=True)
    if late := sender.late:
        history.notes.append(f"Outcomes that came after the pool's wait, unlearned: {late:,}.")
    return Loaded(sender.learned, result.scored - sender.learned - late)


class _Sender:
    """Gives a history's events and outcomes to a pool, and counts what it learns."""

    def __init__(
        self,
        pool: Pool,
        history: History,
        ids: list[str],
        times: NDArray[np.object_] | None,
        advice: Floats,
        position: "_Position",
        progress: Progress | None,
    ) -> None:
        self._pool, self._history, self._advice = pool, history, advice
        self._position, self._progress = position, progress
        self._ids, self._keys = np.array(ids, object), np.array(history.event_keys, object)
        self._outcomes, self._times = history.outcomes, times
        if history.classes:
            labels = np.array([*history.classes, None], object)
            self._outcomes = labels[np.nan_to_num(history.outcomes, nan=-1).astype(int)]
        fits = limits.events_per_request(len(pool.settings.experts), advice[0, 0].size) // 4
        self.size, self.learned, self.late = max(1, min(_BATCH, fits)), 0, 0

    def serve(self, fresh: Ints, edges: list[int], *, answered: bool) -> None:
        """The fresh events between each two edges, in a request that moves the position."""
        history = self._history
        for start, stop in itertools.pairwise(edges):
            if len(events := fresh[slice(*np.searchsorted(fresh, [start, stop]))]):
                open_ = np.full(len(events), None if history.classes else np.nan)
                self.learned += self._pool.observe(
                    self._ids[events],
                    dict(zip(history.experts, self._advice[events].swapaxes(0, 1), strict=True)),
                    self._outcomes[events] if answered else open_,
                    keys=None if history.keys is None else self._keys[events],
                    at=None if self._times is None else self._times[events],
                    horizons=None if history.steps is None else history.steps[events],
                    rounds=None if history.rounds is None else history.rounds[events],
                    **self._position.advance(stop, len(events)),
                ).learned
            if self._progress:
                self._progress("loading", stop, len(self._ids))

    def answer(self, events: Ints) -> None:
        """By id. The pool learns them in the order in which it predicted them."""
        counts = self._pool.feedback_many(
            self._ids[events], self._outcomes[events], timeout=300
        ).counts
        self.learned += counts.get(Status.APPLIED, 0)
        self.late += counts.get(Status.LATE, 0)

    def answer_in_turn(self, events: Ints) -> None:
        """So that the pool learns them in the order given, which is a calendar's."""
        if not len(events):
            return
        if self._times is None or self._history.exported:
            for run in np.split(events, np.flatnonzero(np.diff(events) < 0) + 1):
                self.answer(run)
            return
        times, keys = self._times[events], self._keys[events]
        starts = np.flatnonzero(
            np.append(True, (times[1:] != times[:-1]) | (keys[1:] != keys[:-1]))
        )
        outcomes = self._outcomes[events[starts]]
        receipts = self._pool.actuals(at=times[starts], outcomes=outcomes, keys=keys[starts])
        sizes = np.diff(starts, append=len(events)).tolist()
        for event, size, receipt in zip(events[starts], sizes, receipts, strict=True):
            self.learned += size * (receipt.status == Status.APPLIED)
            self.late += size * (receipt.status == Status.LATE)
            if receipt.status in (Status.CONFLICT, Status.INVALID):
                where = self._history.table.where(int(self._history.rows[event]))
                cause = receipt.cause or "it has another actual for this series and time"
                raise Refused(f'{where}: the load stopped at pool "{self._pool.name}": {cause}')


def _target_times(history: History) -> NDArray[np.object_] | None:
    """The time that each event is for, if that and its key settle its outcome."""
    if history.exported and history.table.match("at"):
        return np.array(history.table.labels(["at"]), object)[history.rows]
    if history.calendar is None or "at" not in history.roles:
        return None
    keys = history.calendar.targets * 0 if history.keys is None else history.keys + 1
    targets = np.unique(lexical([keys, history.calendar.targets]), return_inverse=True)[1]
    known, actuals = ~np.isnan(history.outcomes), np.full(len(targets), np.nan)
    actuals[targets[known]] = history.outcomes[known]
    for event in np.flatnonzero(known & (actuals[targets] != history.outcomes))[:1]:
        raise InvalidInput(
            f"{history.table.where(int(history.rows[event]))}: another row has the same key and "
            f'"{history.roles["at"][0]}" but another outcome, and a pool has one actual for them. '
            "Name the columns that tell series apart with --key"
        )
    return np.array(times_of(history, "at"), object)


def _pool(client: Client, name: str, result: Backtest) -> Pool:
    try:
        return client.pool(name)
    except NotFound:
        settings = result.settings._asdict()
        del settings["task"]
        experts, classes = result.history.experts, result.history.classes
        return client.create_pool(name, experts=experts, classes=classes, **settings)


def _in_pool_order(history: History, pool: Pool) -> Floats:
    if (levels := [round(level, 9) for level in pool.settings.quantiles]) != history.levels:
        theirs, ours = (
            f"quantiles {one}" if one else "no quantiles" for one in (levels, history.levels)
        )
        raise InvalidInput(f'pool "{pool.name}" has {theirs}, but the replay has {ours}')
    if bool(history.classes) != bool(pool.classes) or set(history.classes) - set(pool.classes):
        theirs, ours = (", ".join(c) or "numbers" for c in (pool.classes, history.classes))
        raise InvalidInput(f'pool "{pool.name}" predicts {theirs}, but the table has {ours}')
    if not history.classes:
        return history.advice
    advice = np.repeat(history.advice[..., :1] * 0, len(pool.classes), axis=2)
    advice[..., [pool.classes.index(label) for label in history.classes]] = history.advice
    return advice


class _Position:
    """How many of a history's first events a pool has had from an earlier load.

    A mark is "events:answered:digest". The digest covers the events' ids, or their advice if they
    have none, and the outcomes up to the first open row, since later ones may yet be filled in.
    """

    def __init__(self, pool: Pool, history: History, ids: list[str]) -> None:
        content = coarse(_content(history)).astype("<i8")
        self._outcomes, self._events = content[:, :1].copy(), content[:, 1:].copy()
        if ids:
            hashes = [zlib.crc32(one.encode()) for one in identity.canonical(ids)]
            self._events = np.array(hashes, "<i8")
        self._answered = int(np.append(np.isnan(history.outcomes), True).argmax())
        first = _digest(self._events[:1])[:16]
        for attempt in itertools.count():  # other histories may start with the same event
            self.source = f"replay-{first}.{attempt}"
            self._offset, mark = pool.position(self.source)
            self._digests, self._hashed = (hashlib.sha256(), hashlib.sha256()), (0, 0)
            if not self._offset:
                self.loaded = _loaded_by_first_release(pool, history)
                return
            self.loaded, answered = map(int, mark.split(":")[:2] if mark else (0, 0))
            if self.loaded <= len(history.rows) and mark == self._mark(self.loaded, answered):
                return

    def advance(self, stop: int, count: int) -> dict[str, Any]:
        """The arguments with which `observe` of so many events takes the position to `stop`."""
        self._offset += count
        mark = self._mark(stop, min(stop, self._answered))
        return {"source": self.source, "offset": self._offset - count, "mark": mark}

    def _mark(self, events: int, answered: int) -> str:
        self._digests[0].update(self._events[self._hashed[0] : events].tobytes())
        self._digests[1].update(self._outcomes[self._hashed[1] : answered].tobytes())
        self._hashed = events, answered
        return f"{events}:{answered}:" + "".join(one.hexdigest()[:32] for one in self._digests)


def _loaded_by_first_release(pool: Pool, history: History) -> int:
    """Its positions count answered events, and are named by the content of the first 1 to 64."""
    answered = np.flatnonzero(~np.isnan(history.outcomes))
    content = coarse(_content(history)[answered], 16).astype("<i8")
    for length in range(min(len(answered), 64), 0, -1):
        done, mark = pool.position(f"replay-{_digest(content[:length])[:20]}")
        if done and _digest(content[:done]) == mark:
            return done if answered[done - 1] == done - 1 else 0  # it passed over open rows
    return 0


def _digest(numbers: Ints) -> str:
    return hashlib.sha256(numbers.tobytes()).hexdigest()


def _content(history: History) -> Floats:
    """Each event's outcome, advice and key, whatever the order of the table's columns."""
    advice, outcomes = history.advice[:, np.argsort(history.experts)], history.outcomes
    if history.classes:
        order = np.argsort(history.classes)
        ranks = np.append(np.argsort(order), np.nan)
        advice, outcomes = advice[..., order], ranks[np.nan_to_num(outcomes, nan=-1).astype(int)]
    columns = [outcomes, advice.reshape(len(advice), -1)]
    if history.keys is not None:
        hashes = [zlib.crc32(key.encode()) for key in [*history.key_names, ""]]
        columns.append(np.array(hashes, float)[history.keys])
    return np.ascontiguousarray(np.column_stack(columns))
