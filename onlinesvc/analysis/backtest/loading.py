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

from onlinesvc import identity, limits, names
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.naming import event_ids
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
    """The rule, params and loss of a pool, if it exists. They must be any that were asked for."""
    try:
        pool = client.pool(name).settings
    except NotFound:
        return {}
    if pool.arms:
        raise Refused(f'pool "{name}" is a bandit, which learns only from its own choices')
    settings = {"rule": pool.rule, "params": dict(pool.params), "loss": pool.loss}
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

    Events with no outcome stay pending. `new` vouches for the rows whose ids it does not know.
    """
    history = result.history
    columns, ids = event_ids(history)
    names.check("ids", ids, limits.ID)
    names.check("keys", history.key_names, limits.ID, repeats=True)
    pool = _pool(client, name, result)
    advice = _in_pool_order(history, pool)
    position = _Position(pool, history, ids)
    ids = ids or [f"{position.source}-{event}" for event in range(len(history.rows))]
    memory = Memory(pool, history, advice, ids)
    fresh, answers = memory.overlap(position.loaded, named=bool(columns), trusted=new)
    history.notes.append(
        f"The pool knows each row by its {', '.join(columns) or 'place in this history'}."
    )

    def outcomes(events: Ints) -> Any:
        if not history.classes:
            return history.outcomes[events]
        labels = np.array([*history.classes, None], object)
        return labels[np.nan_to_num(history.outcomes[events], nan=-1).astype(int)]

    counts = pool.feedback_many([ids[i] for i in answers], outcomes(answers), timeout=300).counts
    if late := counts.get(Status.LATE):
        history.notes.append(f"Outcomes that came after the pool's wait, unlearned: {late:,}.")
    learned = counts.get(Status.APPLIED, 0)
    fits = limits.events_per_request(len(pool.settings.experts), len(pool.classes)) // 4
    edges = history.cuts(max(1, min(_BATCH, fits)), position.loaded)
    for start, stop in itertools.pairwise(edges):
        events = fresh[slice(*np.searchsorted(fresh, [start, stop]))]
        if len(events):
            learned += pool.observe(
                [ids[i] for i in events],
                dict(zip(history.experts, advice[events].swapaxes(0, 1), strict=True)),
                outcomes(events),
                keys=None if history.keys is None else _keys(history, events),
                rounds=None if history.rounds is None else history.rounds[events],
                **position.advance(stop, len(events)),
            ).learned
        if progress:
            progress("loading", stop, len(ids))
    return Loaded(learned, result.scored - learned - (late or 0))


def _pool(client: Client, name: str, result: Backtest) -> Pool:
    try:
        return client.pool(name)
    except NotFound:
        _, rule, params, loss, *_ = result.settings
        experts, classes = result.history.experts, result.history.classes
        return client.create_pool(
            name, experts=experts, classes=classes, rule=rule, params=params, loss=loss
        )


def _in_pool_order(history: History, pool: Pool) -> Floats:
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


def _keys(history: History, events: Ints) -> list[str]:
    codes = [] if history.keys is None else history.keys[events].tolist()
    return [history.key_names[code] if code >= 0 else "" for code in codes]
