"""What a hosted expert can and cannot do to its pool."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor

import experts
import onlinesvc
from experts.workers import Worker, launching
from onlinesvc.api.registry import Registry
from onlinesvc.engine.crews import Crew, Hosting, Launcher
from onlinesvc.engine.pool import SPACE
from onlinesvc.store.contract import Changes
from onlinesvc.store.urls import open_store
from tests import troubled
from tests.hosting.waiting import killer, meanwhile, reached
from tests.redis_servers import wait_until
from tests.servers import ProcessServer, ThreadServer
from tests.troubled import CRASH, GATED, GROW, HANG, HUGE, INFINITE, RAISE

LINEAR = {"kind": "river", "model": "linear_model.LinearRegression"}


@pytest.mark.parametrize(
    ("mood", "cause"),
    [
        (RAISE, "RuntimeError: out of luck"),
        (INFINITE, "infinite"),
        (HUGE, "unfit"),
        (HANG, "no answer in 0.2 s"),
        (CRASH, "crashed (Segmentation fault"),
        (GROW, "over 2,048 MB"),
    ],
)
def test_an_expert_that_misbehaves_sleeps_is_counted_and_comes_back(svc, mood, cause):
    members = {"a": None, "b": svc.push_model({"kind": "troubled"}), "c": None}
    options = {"prior": [0.5, 0.3, 0.2], "deadline": 0.2 if mood == HANG else 60}
    pool = svc.create_pool("p", experts=members, rule="hedge", **options)

    def ask(mood):
        return pool.predict(None, {"a": 10, "c": 20}, features={"mood": mood})

    answer, b = ask(mood), pool.stats().experts["b"]
    assert (answer.value, answer.asleep, answer.failed) == (pytest.approx(90 / 7), ("b",), ("b",))
    assert (b.failures, b.failing, cause in b.last_failure) == (1, True, True)
    pool.update(deadline=60)
    wait_until(lambda: ask(0).value == pytest.approx(13.5), "the expert to come back")
    assert not pool.stats().experts["b"].failing


def test_an_expert_sleeps_only_on_the_rows_that_it_fails_on(local):
    members = {"a": None, "b": local.push_model({"kind": "troubled"})}
    pool = local.create_pool("p", experts=members, rule="hedge", deadline=60)

    @settings(max_examples=20)
    @given(st.lists(st.sampled_from([0, 0, RAISE, INFINITE, HUGE]), min_size=1, max_size=30))
    def check(moods):
        before = pool.stats().experts["b"].failures
        served = pool.predict_many(None, {"a": [10] * len(moods)}, features={"mood": moods})
        assert served.values.tolist() == [10 if mood else 12.5 for mood in moods]
        assert pool.stats().experts["b"].failures == before + any(moods)

    check()


def test_a_lone_call_is_advised_beside_a_large_one_that_the_expert_fails_on(svc, gate):
    members = {"a": None, "b": svc.push_model({"kind": "troubled", "gate": str(gate)})}
    pool = svc.create_pool("p", experts=members, rule="hedge", deadline=600)

    def ask(moods):
        return set(
            pool.predict_many(None, {"a": [10] * len(moods)}, features={"mood": moods}).values
        )

    ask([0])
    with ThreadPoolExecutor(4) as threads:
        first = threads.submit(ask, [GATED])
        reached(gate)
        joined = [threads.submit(ask, moods) for moods in ([RAISE] * 2000, [0], [RAISE] * 999)]
        time.sleep(0.1)  # for them to queue up; the answers are the same if they do not
        gate.touch()
    assert [one.result() for one in (first, *joined)] == [{12.5}, {10}, {12.5}, {10}]


def test_an_expert_with_state_takes_in_only_the_rows_that_it_advised_on(local):
    members = {"a": None, "b": local.push_model({"kind": "counting"})}
    pool = local.create_pool("p", experts=members, deadline=60)
    pool.predict_many(None, {"a": [1] * 5}, features={"mood": [0, 0, RAISE, 0, 0]})
    pool.predict("e", {"a": 1}, features={"mood": 0})
    assert pool.event("e").advice["b"] == 4


def test_workers_inherit_only_harmless_variables_and_those_listed(local, monkeypatch):
    monkeypatch.setattr(launching, "_fork_servers", {})
    for name in ("VENDOR_TOKEN", "ONLINESVC_STORE", "MODEL_FOLDER"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("ONLINESVC_EXPERT_ENV", "OTHER, MODEL_FOLDER")
    names = ["VENDOR_TOKEN", "ONLINESVC_STORE", "MODEL_FOLDER", "PATH"]
    members = {name: local.push_model({"kind": "troubled", "variable": name}) for name in names}
    pool = local.create_pool("p", experts=members, deadline=60)
    pool.predict("e", features={"mood": 0})
    assert [pool.event("e").advice[name] for name in names] == [0, 0, 1, 1]
    launching._fork_servers.popitem()[1]._stop()


def test_a_failure_that_leaves_nobody_awake_refuses_only_the_request_at_fault(svc):
    pool = svc.create_pool("p", experts={"b": svc.push_model({"kind": "troubled"})}, deadline=60)

    def ask(mood):
        try:
            return pool.predict_many(None, features={"mood": [mood]}).values[0]
        except onlinesvc.Refused as error:
            return str(error).partition(": ")[2]

    moods = [RAISE, 0, 0, 0] * 8
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(ask, moods))
    refusal = 'no expert is awake. "b" failed: RuntimeError: out of luck'
    assert answers == [refusal if mood else 15 for mood in moods]


def test_an_expert_that_keeps_hanging_is_no_longer_waited_for(svc, gate):
    model = svc.push_model({"kind": "troubled", "gate": str(gate)})
    pool = svc.create_pool("p", experts={"a": None, "b": model}, deadline=0.2)

    def ask():
        return pool.predict(None, {"a": 10}, features={"mood": GATED})

    def timed_out():  # on a busy machine, a call may instead find its worker still starting
        return ask().failed and "no answer" in pool.stats().experts["b"].last_failure

    for _ in range(2):
        wait_until(timed_out, "the expert to miss its deadline")
    pool.update(deadline=600)
    assert [ask().failed for _ in range(3)] == [("b",)] * 3
    gate.touch()
    wait_until(lambda: not ask().failed, "the expert to come back")


def test_a_pool_takes_outcomes_and_shows_statistics_while_an_expert_thinks(svc, gate):
    model = svc.push_model({"kind": "troubled", "gate": str(gate)})
    pool = svc.create_pool("p", experts={"b": model}, deadline=600)
    pool.predict("first", features={"mood": 0})
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(pool.predict, "slow", features={"mood": GATED})
        reached(gate)
        pool.feedback("first", 15)
        assert (pool.stats().resolved, slow.done()) == (1, False)
        gate.touch()
        assert slow.result().value == 15


def test_a_model_that_needs_a_new_feature_sleeps_and_the_rest_answer(svc):
    pool = svc.create_pool("p", experts=["a"])
    pool.add("new", svc.push_model({"kind": "troubled"}))
    for features in (None, {"other": 1.0}):
        answer = pool.predict(None, {"a": 10}, features=features)
        assert (answer.value, answer.failed) == (10, ("new",))
    new = pool.stats().experts["new"]
    assert (new.failures, new.failing, '"mood"' in new.last_failure) == (2, True, True)
    assert pool.predict(None, {"a": 10}, features={"mood": 0}).failed == ()


def test_a_slow_shadow_holds_up_no_reply_and_is_still_scored(svc, gate):
    pool = svc.create_pool("p", experts=["a"], deadline=600)
    pool.add("shadow", svc.push_model({"kind": "troubled", "gate": str(gate)}), cap=0)
    assert pool.predict("e", {"a": 10}, features={"mood": GATED}).value == 10
    with ThreadPoolExecutor() as threads:
        outcome = threads.submit(pool.feedback, "e", 12)
        assert pool.predict("f", {"a": 10}, features={"mood": RAISE}).value == 10
        gate.touch()
        outcome.result()
    shadow = pool.stats().experts["shadow"]
    assert (shadow.count, shadow.loss) == (1, 9)
    wait_until(lambda: pool.stats().experts["shadow"].failures == 1, "its failure to be counted")


def test_a_slow_shadows_advice_goes_with_its_forgotten_event(tmp_path, gate):
    url = f"sqlite:///{tmp_path}/late.db"
    with ThreadServer(url) as server, onlinesvc.connect(server.address) as svc:
        pool = svc.create_pool("p", experts=["a"], deadline=600, memory=1)
        pool.add("shadow", svc.push_model({"kind": "troubled", "gate": str(gate)}), cap=0)
        pool.predict("e", {"a": 10}, features={"mood": GATED})
        gate.touch()
        pool.feedback("e", 12)
        pool.retire("shadow")
        with closing(open_store(url)) as store:
            assert all(store.read("pool:p", ["t1", "b1"]).records)
            for _ in range(3):
                ids = pool.predict_many(None, np.ones((600, 1))).ids
                pool.feedback_many(ids, np.ones(600))
            assert not any(store.read("pool:p", ["t1", "b1"]).records)


def test_callers_in_a_loop_each_get_their_own_advice_as_others_come_and_go(address):
    x = np.arange(0.0, 200, 2)[:, None]
    model = LGBMRegressor(verbose=-1, n_estimators=3, n_jobs=1, min_child_samples=2).fit(x, x[:, 0])

    async def main():
        async with onlinesvc.connect_async(address) as svc:
            members = {"gbm": await svc.push_model(model)}
            pool = await svc.create_pool("p", experts=members, deadline=60)

            async def caller(size):
                for start in range(3 * size):
                    served = await pool.predict_many(None, features=(rows := x[start:][:size]))
                    assert served.values == pytest.approx(model.predict(rows))

            await asyncio.gather(*map(caller, range(1, 7)))

    asyncio.run(main())


def test_a_capped_expert_cannot_answer_alone(svc):
    model = svc.push_model({"kind": "troubled"})
    pool = svc.create_pool(
        "p", experts={"old": svc.push_model({"kind": "troubled", "mood": RAISE})}
    )
    pool.add("new", model, cap=0.05)
    with pytest.raises(onlinesvc.Refused, match=r'no expert is awake. "old" failed'):
        pool.predict("e", features={"mood": 1})


def test_under_load_a_model_is_shadowed_tried_promoted_and_rolled_back_while_workers_die(svc):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 2))
    old, new = (
        svc.push_model(LGBMRegressor(n_estimators=trees, verbose=-1).fit(x, 3 * x[:, 0]))
        for trees in (5, 50)
    )
    pool, calls, kills = svc.create_pool("p", experts={"old": old}, deadline=60), [], []

    def call():
        served = pool.predict_many(None, features=x[:10])
        assert "old" not in served[0].failed
        pool.feedback_many(served.ids, 3 * x[:10, 0])
        calls.append(served.ids[0])

    def weight_after(step):
        step()
        seen = len(calls)
        wait_until(lambda: len(calls) > seen + 40, "calls", 60)
        return pool.stats().weights["new"]

    with meanwhile(call, call, call, killer("lightgbm", calls, kills)):
        assert weight_after(lambda: pool.add("new", new, cap=0)) == 0
        assert weight_after(lambda: pool.cap("new", 0.05)) == pytest.approx(0.05)
        assert weight_after(lambda: pool.cap("new", 1)) > 0.5
        assert weight_after(lambda: pool.cap("new", 0)) == 0
        wait_until(lambda: len(kills) > 3, "workers to be killed", 60)
    stats = pool.stats()
    assert stats.predicted == stats.resolved == stats.experts["old"].count == 10 * len(calls)
    assert (stats.experts["old"].failures, stats.experts["new"].failures) == (0, 0)
    assert stats.experts["new"].count >= 10 * 160
    assert stats.experts["new"].loss < stats.experts["old"].loss


def test_a_fork_server_that_is_killed_is_started_again(svc):
    pool = svc.create_pool("p", experts={"b": svc.push_model({"kind": "troubled"})})
    os.killpg(os.getpgid(troubled.workers("troubled")[0]), signal.SIGKILL)
    assert pool.predict("e", features={"mood": 0}).value == 15


def test_pools_share_a_models_worker_and_none_is_left_over(tmp_path):
    before = set(troubled.workers("troubled"))

    def started():
        return len(set(troubled.workers("troubled")) - before)

    with (
        ThreadServer(f"sqlite:///{tmp_path}/p.db", expert_workers=2) as server,
        onlinesvc.connect(server.address) as svc,
    ):
        for models, expected in (([0] * 4, 1), (range(4), 2)):
            for number in models:
                model = svc.push_model({"kind": "troubled", "number": number})
                pool = svc.create_pool(f"p{len(svc.list_pools())}", experts={"b": model})
                assert pool.predict("e", features={"mood": 0}).value == 15
            wait_until(lambda expected=expected: started() == expected, "spare workers to stop")
        assert svc.pool("p0").predict("f", features={"mood": 0}).value == 15
    wait_until(lambda: not started(), "all workers to stop")


def test_a_server_is_ready_with_its_models_loaded_and_no_worker_outlives_it(tmp_path):
    store = f"sqlite:///{tmp_path}/p.db"
    with onlinesvc.local(store) as svc:
        svc.create_pool("p", experts={"linear": svc.push_model(LINEAR)})
    with ProcessServer(tmp_path, store) as server:
        (worker,) = troubled.workers("river", server.process.pid)

    def gone():
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(worker)], capture_output=True)
        return state.stdout.strip()[:1] in (b"", b"Z")

    wait_until(gone, "the worker to end")


@pytest.mark.parametrize("record", ["settings", "journal:0"])
def test_a_damaged_pool_does_not_keep_a_server_from_starting(tmp_path, record):
    with onlinesvc.local(url := f"sqlite:///{tmp_path}/p.db") as svc:
        for name in ("damaged", "sound"):
            svc.create_pool(name, experts={"sum": svc.push_model({"kind": "summing"})})
    with closing(open_store(url)) as store:
        space = SPACE + "damaged"
        store.commit(space, store.read(space).version, Changes({record: b"\xc1"}))
    with ThreadServer(url) as server, onlinesvc.connect(server.address) as svc:
        assert svc.pool("sound").predict("e", features={"mood": 0}).value == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this order")
def test_when_memory_runs_out_the_kernel_kills_workers_before_the_server(svc):
    before = set(troubled.workers("troubled"))
    svc.create_pool("p", experts={"b": svc.push_model({"kind": "troubled"})})
    worker = max(set(troubled.workers("troubled")) - before)
    assert Path(f"/proc/{worker}/oom_score_adj").read_text() == "1000\n"


def test_where_processes_cannot_be_forked_local_pools_host_on_threads(monkeypatch):
    monkeypatch.setattr(launching, "FORKS", False)
    with onlinesvc.local() as svc:
        pool = svc.create_pool("p", experts={"sum": svc.push_model({"kind": "summing"})})
        pool.observe(None, None, [1, 2], features={"mood": [0, 0]})
        pool.predict("e", features={"mood": 0})
        assert pool.event("e").advice == {"sum": 3}


@pytest.mark.parametrize("cap", [0, 1])
def test_a_bandit_goes_on_choosing_while_its_hosted_model_fails_or_lags(svc, gate, cap):
    pool = svc.create_pool("p", arms=["x", "y"], unanswered="ignore", deadline=600)
    pool.add(
        "model", svc.push_model({"kind": "troubled", "gate": str(gate), "advice": 0.5}), cap=cap
    )
    assert pool.choose("failed", features={"mood": RAISE}).arm in ("x", "y")
    wait_until(lambda: pool.stats().experts["model"].failing, "its failure to be counted")
    if cap:
        gate.touch()
    pool.choose("e", features={"mood": GATED})
    gate.touch()
    pool.feedback("e", 1)
    assert pool.stats().experts["model"].count == 1


def test_a_worker_that_is_ready_after_its_crew_has_closed_is_stopped_at_once():
    model = LGBMRegressor(verbose=-1, n_estimators=1).fit([[0.0], [1.0]], [0, 1])

    async def main():
        crew = Crew(model.booster_.model_to_string().encode, (), Launcher(Hosting()))
        loading = crew.start()
        crew.close()
        assert await loading is None
        assert (crew.size, crew.idle) == (0, [])
        await asyncio.sleep(0)  # for its socket to close

    asyncio.run(main())


def test_a_worker_that_dies_while_idle_leaves_no_socket_open():
    async def main():
        before = set(troubled.workers("troubled"))
        worker = await Worker.start("troubled")
        (pid,) = set(troubled.workers("troubled")) - before
        os.kill(pid, signal.SIGKILL)
        while worker.alive:
            await asyncio.sleep(0.001)
        assert worker._stopper.fileno() == -1

    asyncio.run(main())


def test_whenever_a_runner_closes_its_calls_end_and_no_worker_is_left(tmp_path):
    with onlinesvc.local(url := f"sqlite:///{tmp_path}/p.db") as svc:
        svc.create_pool("p", experts={"sum": svc.push_model({"kind": "summing"})})

    async def main(store, milliseconds):
        runner = (registry := Registry(store)).runner
        seat = runner._seats(registry.plan("p"))[0]
        warming = asyncio.create_task(seat.warm())
        await asyncio.wait([warming], timeout=milliseconds / 1000)
        runner.close()
        with suppress(experts.ModelError):
            await warming
        for late in (seat.warm, seat.trainer.catch_up, seat.crew.take):
            with suppress(experts.ModelError):
                await late()

    with closing(open_store(url)) as store:
        for milliseconds in range(12):
            asyncio.run(main(store, milliseconds))
    gc.collect()  # an open socket would warn, which is an error
    wait_until(lambda: not troubled.workers("summing"), "all workers to stop")
