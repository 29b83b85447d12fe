"""Learning a pool's past again, beside the live pool, and swapping the result in by one commit.

Nothing is written before that commit, so a crash or a second server only repeats work.
"""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import DecodeError, structs

from onlinesvc.core.capped import Sides
from onlinesvc.core.types import Summary
from onlinesvc.engine import checkpoints, configuring, dropped, keys, states
from onlinesvc.engine.checkpoints import Checkpoint
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.head import Head, Moment, Past
from onlinesvc.engine.plan import Plan, plan_of
from onlinesvc.engine.pool import SPACE, NoPool, Pool
from onlinesvc.engine.records import Cache, Records
from onlinesvc.engine.replaying import replay
from onlinesvc.engine.settings import Config, Rule, Update
from onlinesvc.errors import Refused, Unavailable
from onlinesvc.store.contract import Snapshot, Store

Get = Callable[[Sequence[str]], list[bytes]]
Commit = Callable[[Callable[[Pool], Any]], Any]
_CATCH_UPS = 4  # before the rest is done in the commit
_FEW = 2_000  # events that may be left for it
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
        self._rule, past = rule or self._wanted, self._began.past
        self._present: Head | None = None  # once it is known for certain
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
            )
        )
        self._undone, self._old_logs = (first, 0), list[str]()
        self.moment, self.plan = checkpoint.moment, self._plan(checkpoint)
        old = self._plan(checkpoint, under_rule=False)
        self.state = checkpoint.state(old)
        if self._rule:
            self.state = self.plan.learner.start(self.plan.shape, old.learner.prior(self.state))
            self._head.past.keys_since = first
        self._keep(first, checkpoint.undo_before)
        if self._rule:  # events from before the checkpoint were served by the old rule too
            self.moment = structs.replace(self.moment, page=self._began.oldest_page)

    def _plan(self, checkpoint: Checkpoint, under_rule: bool = True) -> Plan:
        config = decode(checkpoint.config, Config)
        joining = self._founders[len(config.settings.experts) :]
        config.settings.experts += [structs.replace(one, retired=False) for one in joining]
        # Not every rule may follow wholly. A bandit's choices stand, so the share has no effect.
        config.settings.follow = min(config.settings.follow, 0.5)
        return plan_of(encode(config.under(self._rule) if self._rule and under_rule else config))

    def _keep(self, number: int, undo_before: int) -> None:
        kept = Checkpoint.of(self.moment, self.plan, self.state, undo_before)
        self._draft.put({checkpoints.record_name(number): encode(kept)})

    def _look(self) -> Head:
        head = self._present or decode(self._live.one("head"), Head)
        past, began = head.past, self._began.past
        if past.lineage != began.lineage or past.oldest > self._head.past.newest:
            raise Overtaken
        if head.counts.resolved < self.moment.learned:  # a backup has been restored
            raise Overtaken
        return head

    def _undo_keys(self) -> None:
        """Take each key that has changed since the first checkpoint back to what it was then."""
        past, (segment, part) = self._look().past, self._undone
        for number in range(segment, past.newest + 1):
            closed = number < past.newest
            end = checkpoints.read(self._live, number + 1).undo_before if closed else past.undo
            names = checkpoints.undo_names(number, end, part if number == segment else 0)
            for name in names:
                for key, row in decode(self._live.one(name), dict[str, bytes]).items():
                    self._draft.written.setdefault(key, row)
            self._old_logs += names
        self._undone = past.newest, past.undo

    def catch_up(self) -> int:
        """Replay up to the present. Returns how many events that took."""
        try:
            return self._catch_up()
        except Exception:
            self._look()  # records vanish under a pass that has been overtaken
            raise

    def _catch_up(self) -> int:
        live, past, begun = self._look(), self._head.past, self.moment
        self._head.counts.keys = live.counts.keys
        for number in range(past.newest + 1, live.past.newest + 1):
            checkpoint = checkpoints.read(self._live, number)
            self._replay(checkpoint.moment)
            before, after = self.plan, self._plan(checkpoint)
            if before.state != after.state:
                dropped.keep(self._draft, before, after, self.summary)
                self.state = states.of_pool(self.state.vector[None], before.state, after)
            self.plan = after
            self._keep(number, past.undo)
            past.newest, past.undo = number, 0
        self._replay(live.moment())
        return self.moment.predicted + self.moment.learned - begun.predicted - begun.learned

    def _replay(self, end: Moment) -> None:
        self.state = replay(self.plan, self._draft, self._head, self.state, self.moment, end)
        self.moment = end
        self._look()

    def summary(self) -> Summary:
        plan = self.plan
        found = plan.learner.summary(self.state, plan.everyone(), self._began.delays())
        return plan.task.in_own_units(found)

    def swap(self, pool: Pool) -> None:
        """The last step, in a transaction. It may be run again if the commit fails."""
        trial, head, past = self._copy(pool), pool.head, pool.head.past
        if pool.plan.config.wanted != self._wanted:
            raise Overtaken
        trial.catch_up()
        trial._undo_keys()
        pool.records.put(dict.fromkeys(trial._old_logs, b"") | trial._draft.written)
        if self._rule:
            pool.records.put({"settings": (stored := encode(pool.plan.config.under(self._rule)))})
            pool.adopt(plan_of(stored))
        pool.keep(trial.state)
        pool.records.frees_room = True  # until now, no forgotten event could be discarded
        past.undo, past.keys_since = trial._head.past.undo, trial._head.past.keys_since
        past.amended, past.lineage = head.tickets.next, secrets.randbits(63)
        past.stale = [one for one in past.stale if one.correction > self.correction]
        past.relearned = self.correction

    def _copy(self, pool: Pool) -> "Relearning":
        """One that reads through the transaction, and leaves this one as it is."""
        trial = object.__new__(Relearning)
        vars(trial).update(vars(self))
        trial._live, trial._present = Draft(pool.records.get), pool.head
        trial._draft = Draft(pool.records.get, trial._undo_keys)
        trial._draft.put(self._draft.written)
        trial._head, trial._old_logs = decode(encode(self._head), Head), list(self._old_logs)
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
        for _ in range(_CATCH_UPS):
            if relearning.catch_up() < _FEW:
                break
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
