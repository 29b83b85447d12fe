"""Learning a pool's past again, beside the live pool, and swapping the result in by one commit.

A pool with many keys saves them ahead of that commit, a part at a time. No pass starts from what is
saved ahead, so a crash or a second server only repeats work.
"""

import secrets
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any

from msgspec import DecodeError, structs

from onlinesvc.core.capped import Sides
from onlinesvc.core.types import Summary
from onlinesvc.engine import checkpoints, configuring, dropped, keys, states
from onlinesvc.engine.checkpoints import Checkpoint
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.edits import EditsCache
from onlinesvc.engine.head import Head, Moment, Past
from onlinesvc.engine.pages import Pages
from onlinesvc.engine.plan import Plan, plan_of
from onlinesvc.engine.pool import SPACE, NoPool, Pool
from onlinesvc.engine.records import Cache, Records
from onlinesvc.engine.replaying import replay
from onlinesvc.engine.settings import Config, Rule, Update
from onlinesvc.engine.undoing import UndoLogs
from onlinesvc.errors import Refused, Unavailable
from onlinesvc.store.contract import Snapshot, Store

Get = Callable[[Sequence[str]], list[bytes]]
Commit = Callable[[Callable[[Pool], Any]], Any]
_CATCH_UPS = 4  # before the rest is done in the commit
_FEW = 2_000  # events that may be left for it
_COMMIT_BYTES = 1 << 20  # that are saved ahead at a time
_AT_ONCE = 128  # records in a read, so that the store is never held for long


class Overtaken(Exception):
    """Another server has relearned the pool, or it has let go of what was being read."""


class Draft(Records):
    """Writes that stay in memory, over reads that check no version."""

    def __init__(self, source: Get, on_keys: Callable[[], None] = lambda: None) -> None:
        super().__init__(lambda *_: Snapshot(None, 0.0), Cache())
        self.source, self._on_keys = source, on_keys
        self.written = self._written

    def get(self, names: Sequence[str]) -> list[bytes]:
        missing = [name for name in names if name not in self.written]
        found = dict(zip(missing, self.source(missing), strict=True))
        if missing and missing[0].startswith(keys.PREFIX):
            self._on_keys()  # afterwards: a key that had changed by then is in an undo log
        return list(map(self.written.get, names, map(found.get, names)))  # type: ignore[arg-type]


class Relearning:
    """One pass from a checkpoint to the present."""

    def __init__(self, source: Get, rule: Rule | None = None) -> None:
        """With a `rule`, or if the pool awaits one, it starts blank from the oldest checkpoint."""
        self._live, self._draft = Draft(source), Draft(source, self._undo_keys)
        head, config = source(["head", "settings"])
        self._began, present = decode(head, Head), decode(config, Config)
        self._wanted = present.wanted
        self._founders = present.settings.experts[: self._began.past.founders]
        self._lineage = self._began.past.lineage
        self._rule, past = rule or self._wanted, self._began.past
        self._present: Head | None = None  # the transaction's, in the swap
        self.correction = past.corrections
        if not (past.stale or rule):
            raise Overtaken
        try:
            first = checkpoints.before(self._live, past, 0 if self._rule else past.stale[0].rank)
            checkpoint = checkpoints.read(self._live, first)
        except DecodeError:
            if decode(self._live.one("head"), Head).past.oldest > past.oldest:
                raise Overtaken from None
            raise
        self._head = Head(
            past=Past(
                newest=first,
                start=checkpoint.moment,
                keys_since=past.keys_since,
                founders=past.founders,
                late_advice=past.late_advice,
            )
        )
        self._logs, self._edits = UndoLogs(first), EditsCache()
        self._saved: dict[str, bytes] = {}  # ahead of the swap
        self.moment, self.plan = checkpoint.moment, self._plan(checkpoint)
        old = self._plan(checkpoint, under_rule=False)
        self.state = checkpoint.state(old)
        if self._rule:
            self.state = self.plan.learner.start(self.plan.shape, old.learner.prior(self.state))
            self._head.past.keys_since = first
        self._checkpoint(first, checkpoint.undo_before)
        if self._rule:  # events from before the checkpoint were served by the old rule too
            self.moment = structs.replace(self.moment, page=self._began.oldest_page)

    def _plan(self, checkpoint: Checkpoint, under_rule: bool = True) -> Plan:
        config = decode(checkpoint.config, Config)
        joining = self._founders[len(config.settings.experts) :]
        config.settings.experts += [structs.replace(one, retired=False) for one in joining]
        # Some rules refuse `follow=1`. No choice is made again, so the share has no effect.
        config.settings.follow = min(config.settings.follow, 0.5)
        return plan_of(encode(config.under(self._rule) if self._rule and under_rule else config))

    def _checkpoint(self, number: int, undo_before: int) -> None:
        kept = Checkpoint.of(self.moment, self.plan, self.state, undo_before)
        self._draft.put({checkpoints.record_name(number): encode(kept)})

    def _live_head(self) -> Head:
        """Raises `Overtaken` if this pass is void."""
        head = self._present or decode(self._live.one("head"), Head)
        if head.past.lineage != self._lineage or head.past.oldest > self._head.past.newest:
            raise Overtaken
        if head.counts.resolved < self.moment.learned:  # a backup has been restored
            raise Overtaken
        return head

    def _undo_keys(self) -> None:
        self._logs.undo(self._live, self._live_head().past, self._draft.written)

    def catch_up(self) -> int:
        """Replay up to the present. Returns how many events that took."""
        try:
            return self._catch_up()
        except Exception:
            self._live_head()  # records vanish under a pass that has been overtaken
            raise

    def _catch_up(self) -> int:
        live, past, begun = self._live_head(), self._head.past, self.moment
        self._head.counts.keys, self._head.edits = live.counts.keys, live.edits
        self._logs.undo(self._live, live.past, self._draft.written)
        for number in range(past.newest + 1, live.past.newest + 1):
            checkpoint = checkpoints.read(self._live, number)
            self._replay(checkpoint.moment)
            before, after = self.plan, self._plan(checkpoint)
            if before.state != after.state:
                dropped.keep(self._draft, before, after, self.summary)
                self.state = states.of_pool(self.state.vector[None], before.state, after)
            self.plan = after
            self._checkpoint(number, checkpoint.undo_before)
            past.newest = number
        self._replay(live.moment())
        return self.moment.predicted + self.moment.learned - begun.predicted - begun.learned

    def _replay(self, end: Moment) -> None:
        draft, past = self._draft, self._head.past
        self._logs.correct(past.newest, draft.written)
        pages = Pages(self.plan, draft, self._head, self._edits)
        self.state = replay(self.plan, draft, pages, self._head, self.state, self.moment, end)
        for name in checkpoints.undo_names(past.newest, past.undo):  # the live logs serve instead
            del draft.written[name]
        self.moment, past.undo = end, 0
        self._live_head()

    def summary(self) -> Summary:
        plan = self.plan
        found = plan.learner.summary(self.state, plan.everyone(), self._began.delays())
        return plan.task.in_own_units(found)

    def _unsaved(self) -> dict[str, bytes]:
        written, saved = self._draft.written | self._logs.corrected, self._saved
        return {name: data for name, data in written.items() if saved.get(name) is not data}

    def save_ahead(self, commit: Commit) -> bool:
        """Save all but a small part of the keys and their logs. Says whether that took a commit.

        The live pool may serve from such a key, since its own is wrong anyway, unless the key is
        for another rule.
        """
        unsaved = self._unsaved()
        names = [name for name in unsaved if name in self._logs.corrected]
        if not self._rule:
            for prefix in ("layout:", keys.PREFIX):  # a key needs its layout
                names += (name for name in unsaved if name.startswith(prefix))
        part, size, before = {}, 0, self._lineage
        for name in names:
            part[name] = unsaved[name]
            if (size := size + len(part[name])) >= _COMMIT_BYTES:
                self._lineage = commit(partial(self._save, part))
                self._saved |= part
                part, size = {}, 0
        return self._lineage != before

    def _save(self, part: dict[str, bytes], pool: Pool) -> int:
        """Returns a new lineage, which voids other passes: they may have saved these too."""
        if pool.head.past.lineage != self._lineage:
            raise Overtaken
        pool.records.put(part)
        pool.records.frees_room = True  # once it is swapped in
        # Upkeep must not take this for the end of the pass, and discard what it still reads.
        pool.lineage = pool.head.past.lineage = secrets.randbits(63)
        return pool.lineage

    def swap(self, pool: Pool) -> None:
        """The last step, in a transaction. It may be run again if the commit fails."""
        trial, head, past = self._copy(pool), pool.head, pool.head.past
        if pool.plan.config.wanted != self._wanted:
            raise Overtaken
        trial.catch_up()
        pool.records.put(trial._unsaved())
        if self._rule:
            pool.records.put({"settings": (stored := encode(pool.plan.config.under(self._rule)))})
            pool.adopt(plan_of(stored))
        pool.keep(trial.state)
        pool.records.frees_room = True  # until now, no forgotten event could be discarded
        past.keys_since = trial._head.past.keys_since
        past.amended, past.lineage = head.tickets.next, secrets.randbits(63)
        past.stale = [one for one in past.stale if one.correction > self.correction]
        past.relearned = self.correction

    def _copy(self, pool: Pool) -> "Relearning":
        """One that reads through the transaction, and leaves this one as it is."""
        trial = copy(self)
        trial._live, trial._present = Draft(pool.records.get), pool.head
        trial._draft = Draft(pool.records.get, trial._undo_keys)
        trial._draft.put(self._draft.written)
        trial._head, trial._logs = decode(encode(self._head), Head), self._logs.copy()
        return trial


def reader(store: Store, name: str, pause: Callable[[], None] = lambda: None) -> Get:
    def get(names: Sequence[str]) -> list[bytes]:
        found: list[bytes] = []
        for start in range(0, len(names), _AT_ONCE):
            pause()
            snapshot = store.read(SPACE + name, names[start : start + _AT_ONCE])
            if snapshot.version is None:
                raise NoPool(name)
            found += (data or b"" for data in snapshot.records)
        return found

    return get


def relearn(source: Get, commit: Commit) -> None:
    """Learn the corrections made so far, unless another server does so first."""
    try:
        relearning = Relearning(source)
        replayed = relearning.catch_up()
        for _ in range(_CATCH_UPS):
            if not relearning.save_ahead(commit) and replayed < _FEW:
                break
            replayed = relearning.catch_up()
        commit(relearning.swap)
    except Overtaken:
        return


def preview(source: Get, plan: Plan, changes: Update) -> tuple[Plan, Summary, int]:
    """How a rule would have done on the remembered events, and how many those are."""
    if not plan.task.serves_again:
        raise Refused("another rule would have chosen other arms; judge it with `evaluate`")
    try:
        relearning = Relearning(source, configuring.rule_after(plan.config, changes))
        relearning.catch_up()
    except Overtaken:
        raise Unavailable("the pool changed during the preview; try again") from None
    view = relearning.plan.learner.view(relearning.state)
    tally = (view.record if isinstance(view, Sides) else view).tally
    return relearning.plan, relearning.summary(), int(tally.events[0])
