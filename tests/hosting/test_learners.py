"""Hosted learners learn in the background, each outcome once."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import experts
import onlinesvc
from onlinesvc.engine import journal, trainers
from onlinesvc.store import archive
from onlinesvc.store.urls import open_store
from tests.hosting.waiting import killer, meanwhile, reached
from tests.servers import ProcessServer, ThreadServer
from tests.troubled import CRASH, GATED, HANG, KILLED, RAISE

STEPS = ["preprocessing.StandardScaler", "linear_model.LinearRegression"]
LINEAR = {"kind": "river", "model": STEPS}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(10_000, 2))
Y = 100 + 3 * X[:, 0] - X[:, 1] + RANDOM.normal(size=len(X))


def summing(client, name="p", deadline=60, **spec):
    model = client.push_model({"kind": "summing", **spec})
    return client.create_pool(name, experts={"sum": model}, deadline=deadline)


def teach(pool, outcomes, mood=0):
    ids = pool.predict_many(None, features={"mood": [mood] * len(outcomes)}).ids
    pool.feedback_many(ids, outcomes)


def advice(pool, expert="sum", features=None):
    return pool.event(pool.predict(None, features=features or {"mood": 0}).id).advice[expert]


def records(url):
    with closing(open_store(url)) as store:
        return {
            name: data for piece in store.dump("pool:p") for name, data in piece.records.items()
        }


@pytest.mark.parametrize("observed", [False, True])
def test_no_prediction_waits_for_learners_and_settle_does(svc, gate, observed):
    model = svc.push_model({"kind": "summing", "gate": str(gate)})
    pools = [svc.create_pool(f"p{n}", experts={"sum": model}, deadline=60) for n in range(16)]
    plain = svc.create_pool("plain", experts=["a"])

    def load(pool):
        if observed:
            pool.observe(None, None, np.ones(1000), features={"mood": np.full(1000, GATED)})
        else:
            teach(pool, np.ones(1000), GATED)
        pool.settle()

    with ThreadPoolExecutor(16) as threads:
        loads = [threads.submit(load, pool) for pool in pools]
        reached(gate)
        assert plain.predict("e", {"a": 1}).value == 1
        assert [advice(pool) for pool in pools] == [0] * 16
        assert not any(one.done() for one in loads)
        gate.touch()
    assert [one.result() or advice(pool) for one, pool in zip(loads, pools, strict=True)] == [
        1000
    ] * 16


@pytest.mark.parametrize("mood", [RAISE, CRASH, HANG, KILLED])
def test_a_lesson_that_cannot_be_learned_is_missed_alone_and_counted_once(tmp_path, mood):
    for _ in range(2):
        with (
            ThreadServer(f"sqlite:///{tmp_path}/p.db") as server,
            onlinesvc.connect(server.address) as svc,
        ):
            pool = summing(svc)
            if not pool.stats().predicted:
                ids = pool.predict_many(None, features={"mood": [0, mood, 0]}).ids
                pool.update(deadline=0.02 if mood == HANG else 60)
                for id_, outcome in zip(ids, [1, 10, 100], strict=True):
                    pool.feedback(id_, outcome)
                pool.settle()
                pool.update(deadline=60)
            found = pool.stats().experts["sum"]
            assert (found.failures, found.last_failure[:14]) == (1, "while learning")
            assert advice(pool) == 101


def test_a_learner_that_outgrows_its_memory_fails_alone(tmp_path):
    steps = ["feature_extraction.PolynomialExtender", "linear_model.BayesianLinearRegression"]
    wide = np.random.default_rng(0).normal(size=(1, 200))
    with (
        ThreadServer(f"sqlite:///{tmp_path}/p.db", expert_memory=1024) as server,
        onlinesvc.connect(server.address) as svc,
    ):
        members = {"greedy": svc.push_model({"kind": "river", "model": steps})}
        pool = svc.create_pool("p", experts=members | {"linear": svc.push_model(LINEAR)})
        pool.feedback_many(pool.predict_many(None, features=wide).ids, [1.0])
        pool.settle()
        answer, stats = pool.predict_many(None, features=wide)[0], pool.stats()
    assert (answer.asleep, stats.experts["linear"].failures) == (("greedy",), 0)
    greedy = stats.experts["greedy"]
    assert (greedy.failing, "over 1,024 MB" in greedy.last_failure) == (True, True)


def test_a_learner_ends_the_same_whichever_workers_are_killed(svc):
    pool = svc.create_pool("p", experts={"linear": svc.push_model(LINEAR)}, deadline=60)
    kills, calls, taught = [], [], 0

    with meanwhile(killer("river", calls, kills)):
        while len(kills) < 12 and taught < len(X):
            rows = np.arange(taught, taught := taught + 20)
            pool.predict_many(rows, features=X[rows])
            calls.append(pool.feedback_many(rows, Y[rows]))
    pool.settle()
    reference, row = experts.load(experts.dump(LINEAR)), {"x0": 1.0, "x1": 2.0}
    reference.learn({"x0": X[:taught, 0], "x1": X[:taught, 1]}, Y[:taught])
    assert advice(pool, "linear", row) == reference.advise(
        {k: np.array([v]) for k, v in row.items()}
    )
    stats = pool.stats()
    assert (len(kills) >= 12, stats.resolved, stats.experts["linear"].failures) == (True, taught, 0)


def test_every_outcome_is_learned_once_by_any_mix_of_servers_and_restarts(fresh_store, monkeypatch):
    monkeypatch.setattr(trainers, "_SAVE_LESSONS", 3)
    names = (f"p{number}" for number in range(1000))
    kinds = st.sampled_from(["feedback", "feedback", "observe", "settle", "local"])
    with ExitStack() as stack:
        servers = [stack.enter_context(ThreadServer(fresh_store)) for _ in range(2)]
        clients = [stack.enter_context(onlinesvc.connect(one.address)) for one in servers]

        @settings(max_examples=5)
        @given(st.lists(st.tuples(kinds, st.integers(0, 1)), min_size=8, max_size=20))
        def check(steps):
            name, total = next(names), 0
            pools = [summing(client, name) for client in clients]
            for power, (kind, server) in enumerate(steps):
                total += 0 if kind == "settle" else 3**power
                if kind == "feedback":
                    teach(pools[server], [3**power])
                elif kind == "observe":
                    pools[server].observe(None, None, [3**power], features={"mood": [0]})
                elif kind == "local":  # a process that starts from the store alone
                    with onlinesvc.local(fresh_store) as fresh:
                        teach(fresh.pool(name), [3**power])
                        assert advice(fresh.pool(name)) == total
                else:
                    pools[server].settle()
                    assert advice(pools[1 - server]) == total
            pools[0].settle()
            assert [advice(pool) for pool in pools] == [total, total]

        check()


def test_a_commit_writes_a_lesson_and_not_the_state_and_retiring_leaves_nothing(tmp_path, svc):
    pool, url = summing(svc, ballast=1 << 20), f"sqlite:///{tmp_path}/served.db"
    for _ in range(20):
        teach(pool, [1.0])
    pool.settle()
    assert advice(pool) == 20
    assert sum(map(len, records(url).values())) < 1 << 16
    pool.add("a")
    pool.retire("sum")
    assert not [name for name in records(url) if name.startswith(("lesson:", "journal:", "e0"))]


def test_saved_states_replace_lessons(tmp_path, monkeypatch):
    monkeypatch.setattr(trainers, "_SAVE_LESSONS", 4)
    with onlinesvc.local(url := f"sqlite:///{tmp_path}/p.db") as svc:
        pool = summing(svc)
        for _ in range(9):
            teach(pool, [1.0])
    stored = records(url)
    assert [name for name in stored if name.startswith("lesson:")] == ["lesson:0:8"]
    assert np.frombuffer(stored["e0"]) == 8


def test_a_learner_too_far_behind_misses_lessons_and_says_so(svc, gate, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 1000)
    pool = summing(svc, gate=str(gate))
    for _ in range(3):
        teach(pool, np.ones(100), GATED)
    assert "misses lessons" in pool.stats().experts["sum"].last_failure
    gate.touch()
    pool.settle()
    assert (advice(pool), pool.stats().resolved) == (200, 300)


def test_a_pool_that_is_restored_or_made_anew_gets_no_advice_from_its_former_self(tmp_path, svc):
    pool = summing(svc)
    with closing(open_store(f"sqlite:///{tmp_path}/served.db")) as store:
        teach(pool, [1])
        archive.backup(store, tmp_path / "backup")
        teach(pool, [10])
        pool.settle()
        with (tmp_path / "backup").open("rb") as file:
            archive.Archive(file).restore(store, replace=True)
        assert advice(pool) == 1
        store.delete("pool:p")
    assert advice(summing(svc)) == 0


def test_a_detector_takes_in_each_event_once_through_retries_and_restarts(tmp_path):
    spec = {"kind": "river", "model": {"anomaly.GaussianScorer": {"grace_period": 5}}}
    spec |= {"features": ["x0"]}

    def play(client, batches):
        model = client.push_model(spec)
        pool = client.create_pool("p", experts={"d": model}, classes=["ok", "odd"], deadline=60)
        found = []
        for rows in batches:
            for _ in range(2):  # the second is a retry
                chances = pool.predict_many(rows, features=X[rows]).probabilities
            pool.feedback_many(rows, np.where(X[rows, 0] > 1, "odd", "ok"))
            found += chances[:, 1].tolist()
        return found

    batches, found = np.arange(120).reshape(-1, 10), []
    for some in np.split(batches, 2):
        with (
            ThreadServer(f"sqlite:///{tmp_path}/p.db") as server,
            onlinesvc.connect(server.address) as svc,
        ):
            found += play(svc, some)
    with onlinesvc.local() as svc:
        assert found == play(svc, batches)


def test_a_learner_that_has_learned_nothing_sleeps():
    logistic = {"kind": "river", "model": "linear_model.LogisticRegression"}
    with onlinesvc.local() as svc:
        members = {"a": None, "new": svc.push_model(logistic)}
        pool = svc.create_pool("p", experts=members, classes=["legit", "fraud"])
        answer = pool.predict("e", {"a": 0.02}, features={"x": 1.0})
        assert (answer.asleep, answer.failed) == (("new",), ())
        assert answer.probabilities["fraud"] == pytest.approx(0.02)
        assert pool.predict("alone", features={"x": 1.0}).unsure
        pool.feedback("e", "legit")
        assert pool.predict("f", {"a": 0.02}, features={"x": 1.0}).asleep == ()


def test_one_wild_outcome_leaves_a_pool_with_a_learner_unharmed():
    def errors(name, outcomes):
        pool = svc.create_pool(name, experts={"a": None, "linear": svc.push_model(LINEAR)})
        found = []
        for rows in np.arange(3000).reshape(-1, 100):
            found += pool.predict_many(
                rows, {"a": 100 + X[rows, 0]}, features=X[rows]
            ).values.tolist()
            pool.feedback_many(rows, outcomes[rows])
        return (np.array(found) - Y[:3000]) ** 2

    with onlinesvc.local() as svc:
        clean, spoilt = (
            errors("clean", Y),
            errors("spoilt", np.where(np.arange(len(Y)) == 1050, 1e12, Y)),
        )
    for rows in (slice(1100, 1200), slice(2000, 3000)):
        assert spoilt[rows].mean() < 1.1 * clean[rows].mean()


def test_a_learner_follows_a_lasting_leap_in_its_outcomes():
    learner = experts.load(experts.dump(LINEAR))
    learner.learn({"x0": X[:2000, 0]}, Y[:2000] + 1e6 * (np.arange(2000) >= 1000))
    assert learner.advise({"x0": np.zeros(1)}) == pytest.approx(1e6 + 100, rel=1e-3)


def test_a_request_that_is_refused_leaves_no_trace_in_a_detector():
    spec = {"kind": "river", "model": "anomaly.StandardAbsoluteDeviation", "features": ["x0"]}
    with onlinesvc.local() as svc:
        members, found = {"a": None, "d": svc.push_model(spec)}, []
        for name in ("clean", "tried"):
            pool = svc.create_pool(name, experts=members, classes=["ok", "odd"])
            pool.predict_many(None, features=X[:100])
            if name == "tried":
                with pytest.raises(onlinesvc.InvalidInput):
                    pool.predict(None, {"a": 7.0}, features={"x0": 1e6})
            found.append(pool.predict_many(None, features=X[100:110]).probabilities.tolist())
    assert found[0] == found[1]


def test_a_server_that_is_killed_while_a_learner_learns_loses_and_repeats_nothing(tmp_path, gate):
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        ProcessServer(tmp_path, f"sqlite:///{tmp_path}/p.db", env=env) as server,
        onlinesvc.connect(server.address) as svc,
    ):
        pool = summing(svc, gate=str(gate))
        teach(pool, [1])
        teach(pool, [10, 100], GATED)
        reached(gate)
        server.kill()
        gate.touch()
        server.start()
        assert advice(pool) == 111
