"""A restart changes no result."""

import re
import time
from contextlib import contextmanager

import numpy as np
import pytest

import onlinesvc
from onlinesvc.core.catalog import rule_names
from tests.redis_servers import wait_until
from tests.servers import ThreadServer

EXPERTS, OPTIONS = ["a", "b", "c"], ["x", "y", "z"]
TASKS = ("regression", "classification", "bandit")
CASES = [(task, rule) for task in TASKS for rule in rule_names(task)]


@contextmanager
def served(store):
    with ThreadServer(store) as server, onlinesvc.connect(server.address) as client:
        yield client


def open_pool(client, name, task, rule):
    settings = {"experts": EXPERTS} if task != "bandit" or rule == "exp4" else {}
    if task != "regression":
        settings["arms" if task == "bandit" else "classes"] = OPTIONS
    return client.create_pool(name, rule=rule, seed=7, unanswered="ignore", **settings)


def play(pool, steps):
    """Step 2n predicts event n, and step 2n + 1 answers it. Returns what was served."""
    answers = []
    for step in steps:
        event, random = step // 2, np.random.default_rng(step)
        if step % 2:
            pool.feedback(event, random.choice(OPTIONS) if pool.classes else random.random())
        elif pool.arms or pool.classes:
            advice = {expert: random.dirichlet([1, 1, 1]) for expert in pool.experts}
            serve = pool.choose if pool.arms else pool.predict
            answers.append(serve(event, advice=advice or None))
        else:
            answers.append(pool.predict(event, random.random(3)))
    return answers


@pytest.fixture(scope="module")
def runs(shared_store):
    """For each case: a straight run, and one with a restart while its eleventh event is pending."""
    found = {}
    with served(shared_store) as client:
        for case in CASES:
            pool = open_pool(client, f"straight {case}", *case)
            straight = play(pool, range(40)), pool.stats()
            found[case] = straight, play(open_pool(client, f"broken {case}", *case), range(21))
    with served(shared_store) as client:
        for case, (straight, before) in found.items():
            pool = client.pool(f"broken {case}")
            found[case] = straight, (before + play(pool, range(21, 40)), pool.stats())
    return found


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_a_restart_changes_no_answer_draw_or_weight(runs, case):
    straight, broken = runs[case]
    assert broken[1].resolved == 20
    broken, straight = (re.sub(r"last_advice=[\d.]+", "", repr(run)) for run in (broken, straight))
    assert broken == straight  # every digit, and NaN equals NaN


def test_silence_is_learned_once_after_every_server_was_down(fresh_store):
    with served(fresh_store) as client:
        pool = client.create_pool(
            "p", experts=["a", "b"], rule="hedge", params={"eta": 0.01}, unanswered=0, wait=3600
        )
        pool.predict_many(range(101), [[0, 1]] * 101)
        pool.feedback(0, 0.5)
        wait = time.time() - pool.event(0).time + 0.3
        pool.update(wait=wait, confirm=True)
    time.sleep(0.3)
    with served(fresh_store) as one, served(fresh_store) as other:
        wait_until(lambda: one.pool("p").stats().resolved, "silence to be learned")
        assert other.pool("p").feedback(1, 1).status == onlinesvc.Status.LATE
        stats = other.pool("p").stats()
    assert (stats.resolved, stats.expired, stats.pending, stats.held) == (101, 100, 0, 0)
    assert stats.weights["a"] == pytest.approx(0.731059, abs=1e-6)
