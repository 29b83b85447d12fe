"""Loading a history into a live pool, once.

A history is known by its first events, whatever its file is called. The pool commits how many of
its events it has learned, and a digest of them all, so a grown file goes on where it left off and
an edited one is refused. Histories that overlap share the ids of the events that are in both.
"""

import hashlib
import zlib
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from onlinesvc import limits, names
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.backtest.running import Progress
from onlinesvc.analysis.tables.table import ROW_NAMES
from onlinesvc.client.pool import Pool
from onlinesvc.client.service import Client
from onlinesvc.core.learner import Floats
from onlinesvc.errors import InvalidInput, NotFound, Refused

_BATCH = 5000  # events; few enough for one request, so that each commit has its digest
_TELLING = 12  # different numbers that set one history apart from any other
_LONGEST_START = 64  # events; votes never show that many numbers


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


def load(client: Client, name: str, result: Backtest, progress: Progress | None = None) -> Loaded:
    """Teach a pool the replayed events that have an outcome, creating it if need be."""
    history = result.history.answered()
    names.check("keys", history.key_names, limits.ID, repeats=True)
    try:
        pool = client.pool(name)
    except NotFound:
        _, rule, params, loss = result.settings
        pool = client.create_pool(
            name,
            experts=history.experts,
            classes=history.classes,
            rule=rule,
            params=params,
            loss=loss,
        )
    advice = _in_pool_order(history, pool)
    source, done, digest = _position(history, pool)
    total, learned = len(history.rows), 0
    ids = _ids(history, source) if done < total else []
    fits = limits.events_per_request(len(pool.settings.experts), len(pool.classes)) // 4
    for start, stop in pairwise(history.cuts(max(1, min(_BATCH, fits)), done)):
        rows = slice(start, stop)
        outcomes = history.outcomes[rows]
        digest.update(_content(history, rows))
        learned += pool.observe(
            ids[rows],
            dict(zip(history.experts, advice[rows].swapaxes(0, 1), strict=True)),
            [history.classes[int(i)] for i in outcomes] if history.classes else outcomes,
            keys=None if history.keys is None else _keys(history, rows),
            rounds=None if history.rounds is None else history.rounds[rows],
            source=source,
            offset=start,
            mark=digest.hexdigest(),
        ).learned
        if progress:
            progress("loading", stop, total)
    return Loaded(learned, total - learned)


def _in_pool_order(history: History, pool: Pool) -> Floats:
    if bool(history.classes) != bool(pool.classes) or set(history.classes) - set(pool.classes):
        theirs, ours = (", ".join(c) or "numbers" for c in (pool.classes, history.classes))
        raise InvalidInput(f'pool "{pool.name}" predicts {theirs}, but the table has {ours}')
    if not history.classes:
        return history.advice
    advice = np.repeat(history.advice[..., :1] * 0, len(pool.classes), axis=2)
    advice[..., [pool.classes.index(label) for label in history.classes]] = history.advice
    return advice


def _position(history: History, pool: Pool) -> tuple[str, int, "hashlib._Hash"]:
    """The history's name in the pool, how many of its events are there, and their digest."""
    sources = []
    for length in range(1, min(len(history.rows), _LONGEST_START) + 1):
        sources.append(
            f"replay-{hashlib.sha256(_content(history, slice(length))).hexdigest()[:20]}"
        )
        if len(np.unique(history.advice[:length])) >= _TELLING:
            break
    for source in reversed(sources):  # the file may have been shorter when it was first loaded
        done, mark = pool.position(source)
        if not done:
            continue
        digest = hashlib.sha256(_content(history, slice(done)))
        if digest.hexdigest() != mark:
            raise Refused(
                f'pool "{pool.name}" has learned {done:,} events from a table that starts like '
                f"{history.table.source} but then differs, and cannot unlearn them. Load this one "
                "into a new pool, or load its new rows from a file of their own"
            )
        return source, done, digest
    return sources[-1], 0, hashlib.sha256()


def _ids(history: History, source: str) -> list[str]:
    """An event's date or id and its content, if they tell it from others; or else its position."""
    table, count = history.table, len(history.rows)
    labels = [name for name in table.names if table.kind(name) == "date"]
    stamps = _stamps(history, labels)
    if len(np.unique(history.advice[:_BATCH])) < _TELLING:  # votes agree by chance
        stamps = stamps if len(set(stamps)) == count else []
    elif not labels:
        labels = [name for name in table.names if table.kind(name) == "id" and name != ROW_NAMES]
        stamps = _stamps(history, labels or [n for r, n in history.roles.items() if r == "round"])
    if not stamps:
        return [f"{source}-{event}" for event in range(count)]
    contents = np.frombuffer(_content(history, slice(count)), "<i8").reshape(count, -1)
    ids, seen = [], Counter[str]()
    for stamp, content in zip(stamps, contents, strict=True):
        name = hashlib.sha256(stamp.encode() + content.tobytes()).hexdigest()[:24]
        ids.append(f"replay-{name}-{seen[name]}")  # equal rows of one table are different events
        seen[name] += 1
    return ids


def _stamps(history: History, labels: list[str]) -> list[str]:
    """Each event's cells in these columns; nothing without a column."""
    rows = list(zip(*(history.table.texts(name) for name in sorted(labels)), strict=True))
    return [repr(rows[row]) for row in history.rows.tolist()] if rows else []


def _content(history: History, rows: slice) -> bytes:
    """Events as bytes that do not depend on the file's format or on the order of its columns."""
    advice, outcomes = history.advice[rows], history.outcomes[rows]
    advice = advice[:, np.argsort(history.experts)]
    if history.classes:
        order = np.argsort(history.classes)
        advice, outcomes = advice[..., order], np.argsort(order)[outcomes.astype(int)]
    columns = [outcomes, advice.reshape(len(advice), -1)]
    if history.keys is not None:
        columns.append(np.array([zlib.crc32(key.encode()) for key in _keys(history, rows)]))
    # Spreadsheets keep 15 digits, so saving a file again may change the last few.
    numbers: Floats = (
        np.nan_to_num(np.column_stack(columns), nan=np.pi) + 0.0
    )  # one NaN and one zero
    return ((numbers.view(np.int64) + (1 << 15)) >> 16).astype("<i8").tobytes()


def _keys(history: History, rows: slice) -> list[str]:
    codes = [] if history.keys is None else history.keys[rows].tolist()
    return [history.key_names[code] if code >= 0 else "" for code in codes]
