"""Two servers on one store, against a model of an event's life that is a few dictionaries."""

from collections import Counter
from itertools import count

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import onlinesvc
from onlinesvc.api.calls import give_feedback as feedback
from onlinesvc.api.calls import predict
from onlinesvc.api.messages import read
from onlinesvc.engine import changing, checkpoints, lookup, relearning, statistics, upkeep
from onlinesvc.engine.configuring import configure
from onlinesvc.engine.pool import creation
from onlinesvc.engine.settings import Settings, Update
from onlinesvc.engine.transactions import Transactions
from onlinesvc.errors import AlreadyExists, Exhausted
from onlinesvc.store.urls import open_store
from onlinesvc.v1 import service_pb2 as pb
from tests.engine.tiny import tiny_edits, tiny_index
from tests.engine.twins import KEYS, TASKS, twins

ETA, WAIT, DAY = 0.5, 10_000, 86_400
NAMES = count()
IDS, SERVERS, BITS = st.sampled_from("abcdefghijkl"), st.integers(0, 1), st.sampled_from([0.0, 1.0])


class Model:
    def __init__(self, silence):
        self.silence, self.memory, self.max_pending, self.now = silence, 4, 8, 0
        self.regrets, self.head_start, self.serving = [0.0, 0.0], [0.0, 0.0], [True, True]
        self.events, self.waiting, self.remembered = {}, {}, []
        self.counts = Counter()
        self.eta, self.forgotten = ETA, False
        self.log = []  # all that it served and learned
        self.learned, self.newcomer = 0, None  # events in all, and in the third expert's record

    def predict(self, inputs):
        new = [id_ for id_ in inputs if id_ not in self.events]
        if any(self.events[id_]["input"] != inputs[id_] for id_ in inputs if id_ not in new):
            raise AlreadyExists
        unlearned = sum(event["stage"] in ("pending", "held") for event in self.events.values())
        if new and unlearned + len(new) > self.max_pending:
            raise Exhausted
        for id_ in new:
            advice = {0: inputs[id_], 1: 0.25} | ({2: 0.75} if len(self.serving) > 2 else {})
            advice = {number: value for number, value in advice.items() if self.serving[number]}
            self.counts["predicted"] += 1
            self.events[id_] = {"input": inputs[id_], "advice": advice}
            self.note(self._serve, self.events[id_])
            self.events[id_]["served"] = self.events[id_]["value"]
            self.events[id_] |= {
                "stage": "pending",
                "time": self.now,
                "n": self.counts["predicted"],
            }
        values = [self.events[id_]["served"] for id_ in inputs]
        for id_ in self.waiting.keys() & new:
            self.events[id_]["early"] = True
        self.feedback([(id_, self.waiting.pop(id_)[0]) for id_ in new if id_ in self.waiting])
        return values

    def note(self, step, *given):
        self.log.append((step, given))
        step(*given)

    def _serve(self, event):
        weights = np.exp(self.eta * np.add(self.regrets, self.head_start))[list(event["advice"])]
        weights /= weights.sum()
        unproven = self.newcomer is not None and (self.newcomer < 10 or self.regrets[2] <= 0)
        if unproven and 2 in event["advice"] and weights[-1] > (even := 1 / len(weights)):
            weights = np.append(weights[:-1] / weights[:-1].sum() * (1 - even), even)
        event["value"] = weights @ list(event["advice"].values())

    def _learn(self, event):
        if (outcome := event["outcome"]) is not None:
            for number, advice in event["advice"].items():
                self.regrets[number] += (event["value"] - outcome) ** 2 - (advice - outcome) ** 2
            self.learned += 1
            if self.newcomer is not None:
                self.newcomer += 2 in event["advice"]

    def join(self):
        self.head_start.append(np.log(np.exp(self.eta * np.array(self.regrets)).mean()) / self.eta)
        self.regrets.append(0.0)
        self.newcomer = 0 if self.learned else None

    def relearn(self):
        self.regrets, self.head_start = [0.0, 0.0], [0.0, 0.0]
        self.learned, self.newcomer = 0, None
        for step, given in self.log:
            step(*given)

    def revise(self, id_, outcome):
        """None retracts."""
        event = self.events[id_]
        stage, same = event["stage"], event.get("outcome") == outcome
        if same and stage in ("held", "resolved", "retracted"):
            return pb.DUPLICATE
        first = outcome is not None and (
            stage == "pending" or (stage == "expired" and not event.get("learned"))
        )
        self.counts["expired"] -= stage == "expired"
        event |= {"outcome": outcome, "early": False}
        if outcome is not None and stage in ("pending", "held") and self.silence is not None:
            event["stage"] = "held"
        elif event.get("learned") or (outcome is None and stage not in ("pending", "held")):
            event["stage"] = "retracted" if outcome is None else "resolved"
        else:
            self._end(id_, "retracted" if outcome is None else "resolved", outcome)
        return pb.APPLIED if first else pb.REVISED

    def feedback(self, pairs):
        before = len(self.remembered)
        statuses = [self._receive(*pair) for pair in pairs]
        self.remembered[before:] = sorted(self.remembered[before:], key=lambda event: event["n"])
        self.forget()
        return statuses

    def _receive(self, id_, outcome):
        event = self.events.get(id_)
        if event is None:
            first = self.waiting.setdefault(id_, (outcome, self.now))[0]
            return pb.WAITING if first == outcome else pb.CONFLICT
        if event["stage"] == "expired" or (event["stage"] == "pending" and self._over(event)):
            return pb.LATE
        if event["stage"] != "pending" and event.get("early") and event["outcome"] != outcome:
            return self.revise(id_, outcome)
        if event["stage"] != "pending":
            return pb.DUPLICATE if event["outcome"] == outcome else pb.CONFLICT
        event |= {"outcome": outcome, "stage": "held"}
        if self.silence is None:
            self._end(id_, "resolved", outcome)
        return pb.APPLIED

    def _over(self, event):
        return event["time"] + WAIT < self.now

    def _end(self, id_, stage, outcome):
        event = self.events[id_]
        event |= {"stage": stage, "outcome": outcome}
        self.remembered.append(event)
        self.counts["expired"] += stage == "expired"
        if outcome is not None:
            self.counts["resolved"] += 1
            event["learned"] = True
            self.note(self._learn, event)

    def expire(self):
        for id_, event in self.events.items():
            if event["stage"] == "held" and self._over(event):
                self._end(id_, "resolved", event["outcome"])
            elif event["stage"] == "pending" and self._over(event):
                self._end(id_, "expired", self.silence)
        self.waiting = {i: kept for i, kept in self.waiting.items() if kept[1] + DAY > self.now}
        self.forget()

    def forget(self):
        while len(self.remembered) > self.memory:
            gone, self.forgotten = self.remembered.pop(0), True
            self.events = {id_: event for id_, event in self.events.items() if event is not gone}


class Hurried:
    """A real store whose clock can be put forward."""

    def __init__(self, store):
        self.store, self.turn, self.ahead = store, store.turn, 0

    def read(self, *arguments):
        snapshot = self.store.read(*arguments)
        return snapshot._replace(now=snapshot.now + self.ahead)

    def commit(self, *arguments):
        snapshot = self.store.commit(*arguments)
        return snapshot._replace(now=snapshot.now + self.ahead)


class Machine(RuleBasedStateMachine):
    def __init__(self, store, name):
        super().__init__()
        self.store, self.name = Hurried(store), name
        self.servers = [Transactions(self.store, name) for _ in range(2)]

    @initialize(silence=st.sampled_from([None, 0.0]))
    def create(self, silence):
        self.model = Model(silence)
        pool = pb.Pool(name=self.name, rule="hedge", params={"eta": ETA}, unanswered_value=silence)
        pool.MergeFrom(pb.Pool(wait=WAIT, memory=4, max_pending=8))
        pool.experts.extend([pb.Expert(name="0"), pb.Expert(name="1")])
        self.store.commit(f"pool:{self.name}", None, creation(configure(read(pool, Settings))))

    def teardown(self):
        self.store.store.delete(f"pool:{self.name}")

    @rule(server=SERVERS, inputs=st.dictionaries(IDS, BITS, min_size=1, max_size=5))
    def predict(self, server, inputs):
        width = len(self.model.serving)
        request = pb.PredictRequest(ids=inputs, experts=list("012")[:width])
        for value in inputs.values():
            request.advice.extend([value, 0.25, 0.75][:width])
        stale = any(self.model.events.get(id_, {}).get("width", width) != width for id_ in inputs)
        try:
            if stale:
                raise AlreadyExists
            expected = self.model.predict(inputs)
        except (AlreadyExists, Exhausted) as error:
            with pytest.raises(type(error)):
                self.servers[server].run(lambda pool: predict(pool, request))
        else:
            for id_ in inputs.keys() & self.model.events.keys():
                self.model.events[id_]["width"] = width
            reply = self.servers[server].run(lambda pool: predict(pool, request))
            assert list(reply.values) == pytest.approx(expected)

    @rule(server=SERVERS, pairs=st.lists(st.tuples(IDS, BITS), min_size=1, max_size=6))
    def feedback(self, server, pairs):
        request = pb.FeedbackRequest(ids=[p[0] for p in pairs], values=[p[1] for p in pairs])
        reply = self.servers[server].run(lambda pool: feedback(pool, request))
        assert list(reply.statuses) == self.model.feedback(pairs)

    @rule(seconds=st.sampled_from([3_700, 7_400, 44_400]))
    def pass_time(self, seconds):
        self.model.now = self.store.ahead = self.model.now + seconds
        for server in self.servers:
            server.run(lambda pool: None, writes=False)  # reads the clock

    @rule(server=SERVERS)
    def expire(self, server):
        self.servers[server].run(upkeep.expire)
        self.model.expire()

    @rule(server=SERVERS)
    def restart(self, server):
        self.servers[server] = Transactions(self.store, self.name)

    @rule(server=SERVERS, memory=st.integers(1, 6), add=st.booleans(), retire=st.booleans())
    def change(self, server, memory, add, retire):
        model = self.model
        request = pb.UpdatePoolRequest(memory=memory, retire=["1"] * retire)
        model.memory, model.serving[1] = memory, model.serving[1] and not retire
        if add and len(model.serving) == 2:
            request.add_experts.add(name="2")
            model.note(model.join)
            model.serving.append(True)
        self.servers[server].run(lambda pool: changing.update(pool, read(request, Update)))
        model.forget()

    @precondition(lambda self: self.model.events)
    @rule(server=SERVERS, which=st.integers(0, 11), outcome=st.sampled_from([0.0, 0.5, None]))
    def revise(self, server, which, outcome):
        id_ = list(self.model.events)[which % len(self.model.events)]
        request = pb.FeedbackRequest(ids=[id_], revise=True, revision=str(next(NAMES)))
        request.retract = outcome is None
        request.values.extend([] if outcome is None else [outcome])
        reply = self.servers[server].run(lambda pool: feedback(pool, request))
        assert list(reply.statuses) == [self.model.revise(id_, outcome)]
        self.model.forget()

    @precondition(lambda self: not self.model.forgotten)
    @rule(server=SERVERS, eta=st.sampled_from([0.1, 2.0]))
    def change_the_rule(self, server, eta):
        self.model.eta = eta
        self.servers[server].run(lambda pool: changing.update(pool, Update(params={"eta": eta})))

    @invariant()
    def agrees(self):
        relearning.relearn(relearning.reader(self.store, self.name), self.servers[0].run)
        self.model.relearn()
        stats, log = Transactions(self.store, self.name).run(
            lambda pool: (statistics.stats(pool), lookup.list_events(pool, 0)), writes=False
        )
        model, stages = self.model, Counter(e["stage"] for e in self.model.events.values())
        for kind in ("predicted", "resolved", "expired"):
            assert getattr(stats.counts, kind) == model.counts[kind]
        assert (stats.counts.pending, stats.counts.held) == (stages["pending"], stages["held"])
        assert stats.counts.waiting == len(model.waiting)
        assert list(log.ids) == list(model.events)
        assert [expert.regret for expert in stats.experts] == pytest.approx(model.regrets, abs=1e-9)


def test_the_pool_agrees_with_the_model(shared_store, name, monkeypatch):
    monkeypatch.setattr(
        checkpoints,
        "is_due",
        lambda head, _: head.counts.predicted + head.counts.resolved > head.past.progress + 2,
    )
    tiny_index(monkeypatch, run=2)
    tiny_edits(monkeypatch, longest=5)
    store = open_store(shared_store)
    runs = settings(max_examples=30, stateful_step_count=40, phases=["generate"])
    run_state_machine_as_test(lambda: Machine(store, name), settings=runs)
    store.close()


class Corrections(RuleBasedStateMachine):
    """With keys and delays, against a twin that is told the truth and has the last rule at once."""

    def __init__(self, svc, task):
        super().__init__()
        self.svc, (self.given, self.other) = svc, TASKS[task]

    @initialize(seed=st.integers(0, 99), wrong_rule=st.booleans())
    def create(self, seed, wrong_rule):
        wrong = self.given | self.other if wrong_rule else self.given
        self.both = twins(self.svc, f"twins-{next(NAMES)}", seed, self.given, wrong)

    @rule(move=st.sampled_from(["predict", "answer", "observe", "regroup", "correct"]))
    def live(self, move):
        self.both.predict()
        getattr(self.both, move)()

    @precondition(lambda self: self.other)
    @rule()
    def take_another_rule(self):
        self.both.wrong.update(**self.other)

    @precondition(lambda self: len(self.both.right.experts) > 1)
    @rule(cap=st.sampled_from([0, 0.05, 1]))
    def cap(self, cap):
        for pool in self.both.both:
            pool.cap(pool.experts[-1], cap)

    @rule()
    def check(self):
        self.both.wrong.update(rule="auto", loss=self.both.right.settings.loss)
        self.both.check()

    def teardown(self):
        self.check()


class BanditCorrections(RuleBasedStateMachine):
    """Both pools follow the caller, so they have made the same choices."""

    def __init__(self, svc, _):
        super().__init__()
        given = {"arms": ["a", "b", "c"], "unanswered": "ignore", "follow": 1}
        self.pools = [svc.create_pool(f"twins-{next(NAMES)}", **given) for _ in range(2)]
        self.random, self.count, self.pending, self.owed = np.random.default_rng(0), 0, [], []

    @rule(size=st.integers(1, 40), feature=st.sampled_from(["x", "y", "z"]))
    def choose(self, size, feature):
        ids, self.count = list(range(self.count, self.count + size)), self.count + size
        features = {feature: self.random.normal(size=size), "text": self.random.choice(KEYS, size)}
        given = {
            "current": self.random.choice(list("abc"), size),
            "keys": self.random.choice(KEYS, size),
        }
        self.pending += ids
        for pool in self.pools:
            pool.choose_many(ids, features=features, **given)

    @precondition(lambda self: self.pending)
    @rule()
    def answer(self):
        self.random.shuffle(self.pending)
        ids, self.pending = np.array(self.pending[:25]), self.pending[25:]
        truth, told = self.random.random((2, len(ids)))
        kept = self.random.random(len(ids)) < 0.8
        self.pools[0].feedback_many(ids[kept], truth[kept])
        self.pools[1].feedback_many(ids, told)
        self.owed.append((ids, truth, kept))

    @rule()
    def check(self):
        for ids, truth, kept in self.owed:
            self.pools[1].feedback_many(ids[kept], truth[kept], revise=True)
            self.pools[1].retract(ids[~kept])
        self.pools[1].settle()
        self.owed, self.count, found = [], self.count + 1, []
        for pool in self.pools:
            pool.update(follow=0)
            pool.choose(self.count - 1, features={"x": 0.3, "y": -1}, key="north")
            found.append(pool.event(self.count - 1).distribution)
            pool.update(follow=1)
        assert found[1] == pytest.approx(found[0], abs=1e-9, rel=0)

    def teardown(self):
        self.check()


@pytest.mark.parametrize("task", [*TASKS, "arms"])
def test_any_mix_of_corrections_gives_the_pool_that_was_right(task, monkeypatch):
    monkeypatch.setattr(
        checkpoints,
        "is_due",
        lambda head, _: head.counts.predicted + head.counts.resolved > head.past.progress + 50,
    )
    machine = BanditCorrections if task == "arms" else Corrections
    runs = settings(max_examples=8, stateful_step_count=30, phases=["generate"])
    with onlinesvc.local() as svc:
        run_state_machine_as_test(lambda: machine(svc, task), settings=runs)
