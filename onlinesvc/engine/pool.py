"""A pool, opened for one transaction. If anything raises, the transaction is thrown away."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core import schedule
from onlinesvc.core.learner import Run
from onlinesvc.core.types import Delays, Events, Floats, Ints, State, Summary
from onlinesvc.engine import checkpoints, detectors, dropped, pauses, review, states
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.edits import EditsCache
from onlinesvc.engine.head import Head, Past
from onlinesvc.engine.hosted import Hosted
from onlinesvc.engine.index import Index, IndexCache
from onlinesvc.engine.keys import KeyStates
from onlinesvc.engine.layouts import Layouts, record_name
from onlinesvc.engine.ledger import Ledger
from onlinesvc.engine.pages import KEYS, Pages
from onlinesvc.engine.places import SLOTS
from onlinesvc.engine.plan import Plan, plan_of
from onlinesvc.engine.queues import Queue
from onlinesvc.engine.recalling import recall
from onlinesvc.engine.records import CLOCK_JUMP, COMMITS, Records
from onlinesvc.engine.settings import Config
from onlinesvc.errors import NotFound
from onlinesvc.store.contract import Changes

SPACE = "pool:"  # before a pool's name, in the store
FORMAT = 2
# The record `config`. Every format has its version there, as a protobuf's first field.
VERSION = bytes([8, FORMAT])
CHANGING = ("head", "learner")  # the records that most commits write
ENDED = "r"  # before the names of the records in the queue of ended events
_FIRST_READ = ("config", "settings", *CHANGING, COMMITS)


class NoPool(NotFound):
    """The pool itself is missing, not something in it."""

    def __str__(self) -> str:
        return f"pool: there is no pool {names.quoted(self.args[0])}"


class OtherFormat(Exception):
    """The pool has to be migrated first, or is from a later release."""


def creation(config: Config) -> Changes:
    plan = Plan(config)
    state, layout = plan.learner.start(plan.shape, plan.prior()), plan.state
    head = Head(layouts={"pool": layout.number}, past=Past(newest=0))
    first = checkpoints.Checkpoint.of(head.moment(), plan, state, 0)
    return Changes(
        {
            "config": VERSION,
            "settings": encode(config),
            "head": encode(head),
            checkpoints.record_name(0): encode(first),
            "learner": states.pack(layout.number, state.vector[None])[0],
            record_name(layout.number): encode(layout),
        }
    )


class Pool:
    def __init__(self, name: str, records: Records, index: IndexCache, edits: EditsCache) -> None:
        version, config, self._head, *_ = records.get(_FIRST_READ)
        if not version:
            raise NoPool(name)
        if version != VERSION or not config:
            raise OtherFormat
        self.records, self._edits = records, edits
        self.head = decode(self._head, Head)
        self.counts, self.layouts = self.head.counts, Layouts(records, self.head)
        self.lineage = self.head.past.lineage  # as the transaction found it
        self.adopt(plan_of(config))
        self.remembered = Queue(records, ENDED, self.head.remembered)
        self.asked = Queue(records, "q", self.head.asked)
        self.index = Index(records, self.head.index, index)
        self.now = records.now()
        earliest = self.head.clock - CLOCK_JUMP
        if self.now < earliest and records.read_clock() < earliest:
            self._turn_back()
        self.now = max(self.now, self.head.clock)

    def adopt(self, plan: Plan) -> None:
        self.plan = plan
        self.pages = Pages(plan, self.records, self.head, self._edits)
        self.hosted = Hosted(plan, self.records, self.head)
        self._state: State | None = None

    def _turn_back(self) -> None:
        """The store's clock has been far ahead. What was written then counts as written now."""
        head = self.head
        for span, sign in ((head.tickets, 1), (head.waiting, -1)):
            self.pages.backdate(
                range(sign * (span.next - 1), sign * (span.first - 1), -sign), self.now
            )
        for span in (head.tickets, head.waiting, head.history):
            span.time = min(span.time, self.now)
        head.clock = self.now

    @property
    def state(self) -> State:
        if self._state is None:
            number, vector = states.read(self.records, self.head)
            layout = self.layouts.find(number, self.plan.state)
            self._state = states.of_pool(vector[None], layout, self.plan)
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = state

    def locate(self, ids: Sequence[str]) -> Ints:
        """Each id's place, or 0. They are spelled as the index has them."""
        places = self.index.find(ids)
        if np.count_nonzero(places[places < (self.head.forgotten_page + 1) * SLOTS]):
            places *= self.pages.live(places)
        return places

    def checkpoint(self) -> None:
        checkpoints.take(self.records, self.head.past, self.head.moment(), self.plan, self.state)

    def limit_past(self, events: int) -> None:
        """Give up the oldest segments, even with remembered events, to hold at most so many."""
        past, ended = self.head.past, self.head.remembered.next
        while not past.stale and ended - past.start.ended > events:
            if past.oldest == past.newest:
                self.checkpoint()
            checkpoints.drop_oldest(self.records, past)

    def keep(self, state: State) -> None:
        self.state, before = state, self.head.layouts["pool"]
        number = self.layouts.declare("pool", self.plan.state)
        states.write(self.records, self.head, number, state.vector)
        if before != number:
            self.records.put({record_name(before): b""})

    @property
    def delays(self) -> Delays:
        return self.head.delays()

    def key_states(self, keys: Sequence[str]) -> KeyStates | None:
        if not any(keys):
            return None
        return KeyStates(self.plan, self.records, self.head, self.state, keys)

    def summary(self, key_row: Floats | None = None) -> Summary:
        plan = self.plan
        active = plan.everyone(pauses.read(self.records, self.head, plan).silent)
        found = plan.learner.summary(self.state, active, self.delays, key_row)
        found = plan.task.in_own_units(found)
        return (
            dropped.counted_in(found, dropped.read(plan, self.records))
            if key_row is None
            else found
        )

    def run(
        self,
        events: Events,
        order: schedule.Schedule,
        keyed: KeyStates | None,
        begin: Callable[[Run], None] | None = None,
        **given: Any,
    ) -> Run:
        """Serve and learn by a schedule. This is the only way in which the learner gets events.

        `begin` may take the run part of the way.
        """
        keys = keyed.keys if keyed else None
        run = self.plan.learner.begin(
            self.state, events, order, keys=keys, delays=self.delays, **given
        )
        if begin:
            begin(run)
        run.advance()
        self.head.total_delay, self.head.longest_delay, _ = run.delays
        if len(order.order):
            self.keep(run.state)
            self.counts.resolved += len(order.order)
            if keyed:
                keyed.save(run.key_rows, order.order)
        return run

    def learn(self, places: Ints, outcomes: Floats, ledger: Ledger, in_order: bool = False) -> None:
        """Learn these events in the order of their places, unless they are `in_order`."""
        if len(places) > 1 and not in_order and np.count_nonzero(places[1:] < places[:-1]):
            order = places.argsort(kind="stable")
            places, outcomes = places[order], outcomes[order]
        ended, step = places, self.at_once(limits.MESSAGE)
        if self.plan.config.other_loss:
            fit = self.plan.learnable(self.plan.task.scaled(outcomes))
            places, outcomes = places[fit], outcomes[fit]
        ledger.mark_learned(places, self.counts.resolved, self.now, step)
        for start in range(0, len(places), step):
            self._learn(places[start : start + step], outcomes[start : start + step])
        self.remember(ended, ledger)

    def at_once(self, size: int) -> int:
        """How many events to read together, so that their features take about `size` bytes."""
        by_features = size // max(self.head.feature_bytes, 1)
        return max(1, min(self.plan.most_events, by_features))

    def _learn(self, places: Ints, outcomes: Floats) -> None:
        plan, past = self.plan, self.head.past
        tickets, events, served = recall(plan, self.records, self.pages, past, places, past.amended)
        importance = review.importance_of(plan, tickets)
        keyed = self.key_states(self.pages.texts(KEYS, places)) if self.counts.keys else None
        if plan.task.serves_again and np.count_nonzero(lacking := np.isnan(served.parts[:, 0])):
            # They were served under an earlier form of the rule, which kept other parts.
            awake = lacking & (tickets.awake() & plan.uncapped).any(axis=1)
            keys = keyed.keys._replace(of_event=keyed.keys.of_event[awake]) if keyed else None
            order = schedule.serving(int(awake.sum()))
            again = plan.learner.begin(self.state, Events(events.advice[awake]), order, keys=keys)
            served.parts[awake] = again.advance().served.parts
        given: dict[str, Any] = {
            "served": served,
            "outcomes": plan.task.scaled(outcomes),
            "importance": importance,
        }
        self.run(events, schedule.learning(len(places)), keyed, **given)
        plan.task.note_learned(self.head, tickets.rows, outcomes, importance)
        if plan.detectors:
            detectors.learn(plan, self.records, tickets.rows["inputs"], outcomes)
        if plan.learners:
            self.hosted.teach(self.pages.features(places), outcomes, tickets.asked_for_advice)

    def remember(self, places: Ints, ledger: Ledger) -> None:
        """Queue events that have ended, as the ledger now shows, to be forgotten in their turn."""
        self.remembered.append(places)
        self.pages.release(ledger, bool(self.head.feature_bytes))

    def save(self) -> None:
        if (head := encode(self.head)) != self._head:
            self.records.put({"head": head})
