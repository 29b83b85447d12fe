"""A pool, opened for one transaction. If anything raises, the transaction is thrown away."""

from collections.abc import Sequence

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.learner import Delays, Floats, Ints, Summary
from onlinesvc.engine import detectors, review, settings
from onlinesvc.engine.hosted import Hosted
from onlinesvc.engine.pages import KEYS, Ledger, Pages
from onlinesvc.engine.plan import Plan, plan_of
from onlinesvc.engine.queues import Queue
from onlinesvc.engine.records import Records
from onlinesvc.engine.runner import Runner
from onlinesvc.engine.series import Series
from onlinesvc.engine.tickets import unpack
from onlinesvc.errors import NotFound
from onlinesvc.store.contract import Changes
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.stored_pb2 import Config, Head, Span

SPACE = "pool:"  # before a pool's name, in the store


class NoPool(NotFound):
    """The pool itself is missing, not something in it."""

    def __str__(self) -> str:
        return f"pool: there is no pool {names.quoted(self.args[0])}"


def creation(config: Config) -> Changes:
    plan = Plan(config)
    state = plan.learner.start(plan.shape, plan.prior())
    empty = Span(first=1, next=1)
    head = Head(
        learner=_bytes(plan.learner.save(state)), tickets=empty, waiting=empty, oldest_page=1
    )
    return Changes({"config": config.SerializeToString(), "state": head.SerializeToString()})


class Pool:
    def __init__(self, name: str, records: Records, runner: Runner | None) -> None:
        config, self._stored = records.get(["config", "state"])
        if not config:
            raise NoPool(name)
        self.records, self._runner = records, runner
        plan = plan_of(config)  # refuses another format before anything else is read
        self.head = Head.FromString(self._stored)
        self._adopt(plan)
        self.remembered = Queue(records, "r", self.head.remembered)
        self.asked = Queue(records, "q", self.head.asked)
        self.counts = self.head.counts
        saved = np.frombuffer(self.head.learner, "<f8")
        self.state = self._loaded = self.plan.learner.load(saved, self.plan.shape)
        self.now = max(records.now(), self.head.clock)

    def _adopt(self, plan: Plan) -> None:
        self.plan = plan
        self.pages = Pages(self.plan, self.records)
        self.hosted = Hosted(self.plan, self.records, self.head, self._runner)

    @property
    def delays(self) -> Delays:
        head = self.head
        return Delays(head.total_delay, head.longest_delay, self.counts.pending + self.counts.held)

    def series(self, keys: Sequence[str]) -> Series | None:
        return Series(self.plan, self.records, self.state, keys) if any(keys) else None

    def summary(self, key_row: Floats | None = None) -> Summary:
        """In the user's units: a bandit's learner knows only rewards from 0 to 1."""
        plan = self.plan
        found = plan.learner.summary(self.state, plan.everyone(), self.delays, key_row)
        if found.arms is None:
            return found
        span, arms = plan.high - plan.low, found.arms.copy()
        arms[:, 2:] = plan.low + span * arms[:, 2:]
        return found._replace(
            arms=arms,
            loss=span * found.loss,
            losses=span * found.losses,
            regret=span * found.regret,
            regrets=span * found.regrets,
            bound=found.bound and found.bound._replace(value=span * found.bound.value),
        )

    def learn(self, places: Ints, outcomes: Floats, ledger: Ledger) -> None:
        """Learn these events in the order in which they were predicted."""
        if len(places) > 1:
            order = np.argsort(places, kind="stable")
            places, outcomes = places[order], outcomes[order]
        step = self.at_once(limits.MESSAGE)
        for start in range(0, len(places), step):
            self._learn(places[start : start + step], outcomes[start : start + step])
        self.counts.resolved += len(places)
        self.remember(places, ledger)

    def at_once(self, size: int) -> int:
        """How many events to read together, so that their features take about `size` bytes."""
        by_features = size // max(self.head.feature_bytes, 1)
        return max(1, min(limits.events_per_request(*self.plan.shape), by_features))

    def _learn(self, places: Ints, outcomes: Floats) -> None:
        plan = self.plan
        tickets = self.pages.tickets(places)
        (events, served), importance = unpack(plan, tickets), review.importance_of(plan, tickets)
        series = self.series(self.pages.texts(KEYS, places)) if self.counts.keys else None
        self.state, key_rows = plan.learner.learn(
            self.state,
            events,
            series.keys if series else None,
            served,
            plan.scaled(outcomes),
            importance,
        )
        if series and key_rows is not None:
            series.save(key_rows)
        if plan.pool.classes:
            review.judge(self.head, tickets, outcomes, importance)
        if plan.detectors:
            detectors.learn(plan, self.records, tickets["inputs"], outcomes)
        if plan.learners:
            self.hosted.teach(self.pages.features(places), outcomes, tickets["experts"])

    def remember(self, places: Ints, ledger: Ledger) -> None:
        """These events have had their last word, as the ledger now shows."""
        self.remembered.append(places)
        self.pages.release(ledger, bool(self.head.feature_bytes))

    def update(self, request: pb.UpdatePoolRequest) -> pb.Pool:
        config = settings.amend(self.plan, request)
        if config != self.plan.config:
            shape, stored = self.plan.shape, config.SerializeToString()
            self.records.put({"config": stored})
            retired = set(self.plan.learners)
            self._adopt(plan_of(stored))
            self.records.put({f"e{number}": b"" for number in retired - set(self.plan.learners)})
            if shape != self.plan.shape:
                self.state = self.plan.learner.grow(self.state, self.plan.shape)
        return config.pool

    def save(self) -> None:
        head = self.head
        if self.state is not self._loaded:
            head.learner = _bytes(self.plan.learner.save(self.state))
        stored = head.SerializeToString()
        if stored != self._stored:
            self.records.put({"state": stored})


def _bytes(vector: Floats) -> bytes:
    return vector.astype("<f8", copy=False).tobytes()
