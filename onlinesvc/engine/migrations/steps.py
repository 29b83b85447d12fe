"""From format 1 to format 2, in commits that any server can take up after a crash.

The first commit changes the version, so that no server of format 1 writes again. Each of the next
converts some records, and drops what it has converted. The last writes `settings`, without which
the pool is not served.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from msgspec import Struct, field, structs

from onlinesvc import identity, names
from onlinesvc.core.forms import split
from onlinesvc.core.types import Floats, Ints, Shape
from onlinesvc.engine import changing, dropped, feeds, history, keys, observe, pages, states, upkeep
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.configuring import RESTING
from onlinesvc.engine.feedback import resolve
from onlinesvc.engine.head import IndexHead
from onlinesvc.engine.index import Index, IndexCache
from onlinesvc.engine.layouts import StateLayout, record_name
from onlinesvc.engine.migrations import format1, states1
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import FORMAT, SPACE, VERSION, Pool
from onlinesvc.engine.records import Cache, Records
from onlinesvc.errors import Refused
from onlinesvc.store.contract import Conflict, Store
from onlinesvc.v1 import stored_pb2

_PROGRESS = "migration"
_STEP = 5_000  # records or ids in a commit


def _ledger(stored: bytes) -> bytes:
    old = np.frombuffer(stored, [("stage", "u1"), ("time", "<f8"), ("outcome", "<f8")])
    new = pages.entries(len(old), pages.Stage.PENDING, 0, old["outcome"])
    new["stage"], new["time"] = old["stage"], old["time"]
    return new.tobytes()


_RENAMED: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "s:": (observe.SOURCE, lambda old: encode(format1.position(old))),
    "h": (history.PREFIX, lambda old: encode(format1.point(old))),
    "l": (pages.LEDGER, _ledger),
    "f": (pages.FEATURES, lambda old: format1.features(old).dump()),
}
_OLD = re.compile(r"(s:|k:|[hfl](?=-?\d+$))(.*)", re.DOTALL)


class Progress(Struct):
    config: bytes  # of format 1
    verbatim_ids: set[str] = set()
    verbatim_keys: set[str] = set()
    keys: int = 0  # in the directory
    index: IndexHead = field(default_factory=IndexHead)
    joins: list[tuple[int, int]] = []  # a waiting outcome, and the place that has taken its id


def migrate(store: Store, name: str) -> None:
    """It may return early, if another server has taken over."""
    with suppress(Conflict), store.turn(SPACE + name, renew=True):
        _migrate(store, name)


def _migrate(store: Store, name: str) -> None:
    space = SPACE + name
    commit = partial(_commit, store, space)
    commit(partial(_begin, name))
    if not (stored := store.read(space, [_PROGRESS]).records[0]):
        return
    plan, layouts = Plan(format1.config(decode(stored, Progress).config)), set[int]()
    # The dump only lists what there is: each step reads again, since another server may be ahead.
    for piece in store.dump(space):
        pages_of_tickets = (v for n, v in piece.records.items() if re.fullmatch(r"t\d+", n))
        layouts.update(pages.HEADER.unpack_from(page)[1] for page in pages_of_tickets)
        work = list(filter(_OLD.match, piece.records))
        for start in range(0, len(work), _STEP):
            if not commit(partial(_step, partial(_records, plan, work[start : start + _STEP]))):
                return
    index = IndexCache()
    for canonical in (True, False):  # an id in its canonical spelling keeps that
        for piece in store.dump(space):
            ids = list(piece.ids)
            pairs = zip(ids, identity.canonical(ids), strict=True)
            ids = [old for old, new in pairs if (old == new) == canonical]
            places = {id_: piece.ids[id_] for id_ in ids}
            if places and not commit(partial(_step, partial(_ids, index, places))):
                return
    commit(partial(_finish, plan, layouts))


def _commit(store: Store, space: str, work: Callable[[Records], float | None]) -> bool:
    """Returns whether the migration is still under way. `work` returns when the pool is due."""
    records = Records(partial(store.read, space), cache := Cache())
    if changes := records.changes(work(records)):
        store.commit(space, cache.version, changes)
    return bool(records.one(_PROGRESS))


def _begin(name: str, records: Records) -> None:
    if (config := records.one("config")) in (b"", VERSION):
        return
    if (version := stored_pb2.Config.FromString(config).format) != 1:
        raise Refused(
            f"pool {names.quoted(name)} is stored in format version {version}, and this server "
            f"reads versions up to {FORMAT}: upgrade the server"
        )
    records.put({"config": VERSION, _PROGRESS: encode(Progress(config))})


def _step(convert: Callable[[Records, Progress], None], records: Records) -> None:
    if stored := records.one(_PROGRESS):
        convert(records, progress := decode(stored, Progress))
        records.put({_PROGRESS: encode(progress)})


def _records(plan: Plan, old: Sequence[str], records: Records, progress: Progress) -> None:
    key_rows = {}
    for name, stored in zip(old, records.get(old), strict=True):
        if stored and (match := _OLD.match(name)):
            if match[1] in _RENAMED:
                prefix, convert = _RENAMED[match[1]]
                records.put({prefix + match[2]: convert(stored)})
            else:
                key_rows[match[2]] = stored
    _keys(plan, key_rows, records, progress)
    records.put(dict.fromkeys(old, b""))


def _keys(plan: Plan, old: dict[str, bytes], records: Records, progress: Progress) -> None:
    """A key takes its canonical spelling, unless another key has that."""
    spelled = dict(zip(old, identity.canonical(list(old)), strict=True))
    moving = [new for key, new in spelled.items() if new != key]
    rivals = [prefix + new for new in moving for prefix in ("k:", keys.PREFIX)]
    taken = {
        n.partition(":")[2] for n, data in zip(rivals, records.get(rivals), strict=True) if data
    }
    by_shape, entered = defaultdict(list), []
    for key, new in spelled.items():
        if new != key and new in taken:
            progress.verbatim_keys.add(new := key)
        taken.add(new)
        entered.append(new)
        records.put({keys.PREFIX + new: keys.UNLEARNED})
        if old[key] != keys.UNLEARNED:
            by_shape[old[key][:16]].append((keys.PREFIX + new, old[key][16:]))
    keys.enter(records, progress.keys, entered)
    progress.keys += len(entered)
    for header, alike in by_shape.items():
        shape = Shape(*np.frombuffer(header, "<f8").astype(int).tolist())
        rows = np.frombuffer(b"".join(row for _, row in alike), "<f8").reshape(len(alike), -1)
        layout, rows = states1.converted(plan.settings, shape, rows, of_keys=True)
        _keep_dropped(plan, [name for name, _ in alike], layout, rows, records)
        packed = states.pack(_stored(records, layout), rows, -1)  # before the first segment
        records.put(dict(zip((name for name, _ in alike), packed, strict=True)))


def _keep_dropped(
    plan: Plan, names: list[str], layout: StateLayout, rows: Floats, records: Records
) -> None:
    """Set aside the keys' statistics of the experts that leave the state."""
    leaving = [one for one in plan.config.resting[:-RESTING] if one in layout.experts]
    if leaving:
        figures = np.stack(states1.figures(split(rows, dict(layout.sizes))), axis=2)[:, leaving]
        for name, row in zip(names, figures.tolist(), strict=True):
            seen = {number: one for number, one in zip(leaving, row, strict=True) if one[0]}
            records.put({f"{dropped.RECORD}:{name.removeprefix(keys.PREFIX)}": encode(seen)})


def _ids(cache: IndexCache, old: dict[str, int], records: Records, progress: Progress) -> None:
    """An id takes its canonical spelling. An outcome that waited under the other joins it."""
    index, new = Index(records, progress.index, cache), identity.canonical(list(old))
    known, placed = dict(zip(new, index.find(new).tolist(), strict=True)), {}
    for (spelling, place), canonical in zip(old.items(), new, strict=True):
        if (rival := known[canonical]) == place:
            continue
        if place > 0 and rival > 0:
            if spelling not in progress.verbatim_ids:
                progress.verbatim_ids.add(spelling)
                placed[spelling] = place
            continue
        known[canonical] = placed[canonical] = kept = place if place > 0 or not rival else rival
        if rival and (join := (place + rival - kept, kept)) not in progress.joins:
            progress.joins.append(join)
    if placed:
        index.add(list(placed), np.array(list(placed.values())))
        index.tidy(2**62, np.ones_like)


def _finish(plan: Plan, layouts: set[int], records: Records) -> float | None:
    if not (stored := records.one(_PROGRESS)):
        return None
    progress, (head, learner) = decode(stored, Progress), format1.head(records.one("state"))
    config = structs.replace(
        plan.config,
        verbatim_ids=frozenset(progress.verbatim_ids),
        verbatim_keys=frozenset(progress.verbatim_keys),
    )
    vector = np.frombuffer(learner, "<f8")[None]
    layout, rows = states1.converted(plan.settings, plan.shape, vector, of_keys=False)
    number = head.layouts["pool"] = _stored(records, layout)
    head.past.discarded = head.remembered.first
    head.index, head.forgotten_page = progress.index, head.tickets.next - 1
    head.feeds = feeds.starting(head.counts, plan)
    records.put({record_name(one): encode(format1.tickets(plan, one)) for one in layouts})
    records.put({"settings": encode(config), "head": encode(head), "state": b"", _PROGRESS: b""})
    records.put({"learner": states.pack(number, rows)[0]})
    pool = Pool(plan.name, records)
    if progress.joins:
        _join(pool, *np.array(progress.joins).T)
    changing.reconfigure(pool, format1.settled(config))
    return upkeep.close(pool)[1]


def _join(pool: Pool, waiting: Ints, places: Ints) -> None:
    ledger = pool.pages.ledger(waiting).entries
    pool.pages.forget(waiting)
    pool.counts.waiting -= len(waiting)
    _, first = np.unique(places, return_index=True)
    if len(first := first[places[first] > 0]):
        resolve(pool, places[first], ledger["outcome"][first], ledger["time"][first])


def _stored(records: Records, layout: StateLayout) -> int:
    records.put({record_name(layout.number): encode(layout)})
    return layout.number
