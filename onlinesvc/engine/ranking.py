"""Finding a pool's worst keys. One search covers a bounded stretch, and says where to go on."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.tally import shares
from onlinesvc.core.types import State
from onlinesvc.engine import keys
from onlinesvc.engine.head import Head
from onlinesvc.engine.keys import KeyStates
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.records import Records

KEPT = 1_000  # keys that a search returns
_NAMES, _STATES, _BYTES = 65_536, 5_000, 16 << 20  # that it reads, at most


class Key(NamedTuple):
    name: str
    events: int
    loss: float
    change: float  # its loss over the plain mean's, less 1
    rank: float  # one of the two


class Stretch(NamedTuple):
    rows: list[Key]  # the worst first
    matches: int
    next: int  # 0 after the last key
    total: int


class Search:
    """It holds what it needs of the pool, and so can run outside the pool's transactions."""

    def __init__(self, pool: Pool) -> None:
        self._plan: Plan = pool.plan
        self._head: Head = pool.head
        self._state: State = pool.state

    def run(self, records: Records, find: str, start: int, by_change: bool) -> Stretch:
        plan, total = self._plan, self._head.counts.keys
        key_bytes = 8 * plan.learner.forms(plan.shape).key.width
        most, find = max(1, min(_STATES, _BYTES // key_bytes)), find.casefold()
        start = min(start, total)
        end = min(total, start + (_NAMES if find else most))
        listed = keys.listed(records, start, end)
        found = [at for at, name in enumerate(listed) if find in name.casefold()]
        if len(found) > most:
            found, end = found[:most], start + found[most]
        names = [listed[at] for at in found]
        rows = KeyStates(plan, records, self._head, self._state, names).keys.rows
        events, losses, _, theirs = plan.learner.key_figures(rows, plan.shape).T
        if plan.settings.arms:
            losses *= np.ptp(plan.settings.reward_range)
        changes = shares(losses, theirs) - 1
        ranks = changes if by_change else losses
        worst = np.argsort(-ranks, stable=True)[:KEPT].tolist()  # NaN comes last
        figures = np.column_stack((losses, changes, ranks))
        ranked = [Key(names[at], int(events[at]), *figures[at].tolist()) for at in worst]
        return Stretch(ranked, len(names), end if end < total else 0, total)


def events_of(pool: Pool, key: str) -> int:
    keyed = KeyStates(pool.plan, pool.records, pool.head, pool.state, [key])
    return int(pool.plan.learner.key_figures(keyed.keys.rows, pool.plan.shape)[0, 0])
