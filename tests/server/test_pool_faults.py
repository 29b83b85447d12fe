"""What is called a fault, and what the opening sentence says."""

import numpy as np
import pytest

import onlinesvc
from tests import staged
from tests.pages import get
from tests.servers import ThreadServer


@pytest.fixture(scope="module")
def server():
    with (
        ThreadServer("memory://", http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as server.client,
    ):
        yield server


def view(server, pool):
    return get(server.url, "/api/pool", pool=pool.name).json()


def faults(server, pool):
    return [fault["kind"] for fault in view(server, pool)["faults"]]


@pytest.mark.parametrize(
    ("stage", "fault"),
    [
        (staged.silent_expert, "expert_silent"),
        (staged.worse_expert, "expert_worse"),
        (staged.risen_loss, "loss_risen"),
        (staged.worse_than_mean, "worse_than_mean"),
        (staged.lost_outcomes, "outcomes_lost"),
        (staged.full, "full"),
    ],
)
def test_each_fault_is_found_alone(server, name, stage, fault):
    assert faults(server, stage(server.client, name)) == [fault]


def test_pausing_an_expert_clears_its_fault(server, name):
    pool = staged.worse_expert(server.client, name)
    pool.cap("naive", 0)
    assert faults(server, pool) == []
    assert view(server, pool)["verdict"].endswith("; a cap holds naive to 0%.")


def test_a_few_rare_errors_are_no_fault(server, name):
    pool = server.client.create_pool(name, experts=["a"], classes=["legit", "fraud"])
    labels = np.where(np.isin(np.arange(20_000), [5_000, 19_800, 19_900]), "fraud", "legit")
    pool.observe(None, {"a": [[0.9999, 0.0001]] * 20_000}, labels)
    assert pool.stats().recent_loss > 2 * pool.stats().loss
    assert faults(server, pool) == []


def test_a_bandit_has_a_fault_when_its_reward_halves(server, name):
    pool = server.client.create_pool(name, arms=["x", "y"], unanswered="ignore")
    random = np.random.default_rng(0)
    for rate, expected in [*[(0.2, [])] * 5, (0.01, ["loss_risen"])]:
        pool.feedback_many(pool.choose_many(1_000).ids, 1.0 * (random.random(1_000) < rate))
        assert faults(server, pool) == expected


def test_the_sentence_compares_with_the_mean_and_the_best_expert(server, name):
    settings = {"rule": "hedge", "params": {"eta": 1e-12}, "prior": [3, 1]}
    pool = server.client.create_pool(name, experts=["a", "b"], **settings)
    pool.observe(range(600), [[1, 5]] * 600, np.zeros(600))  # it says 2, and the mean 3
    against = "56% below the plain mean's and 4.0 times the best expert's (a)"
    expected = f"Lately its loss is {against}; over all 600 events, its loss is {against}"
    assert view(server, pool)["verdict"] == f"{expected}."
    pool.feedback(0, 1.0, revise=True)
    pool.retract([1, 2])
    pool.settle()
    assert view(server, pool)["verdict"].endswith("has taken in 1 revision and 2 retractions.")


def test_the_sentence_says_how_quantiles_cover(server, name):
    pool = server.client.create_pool(name, experts=["a"], quantiles=[0.1, 0.5, 0.9])
    pool.observe(None, {"a": [[-1.3, 0, 1.3]] * 400}, np.random.default_rng(0).normal(size=400))
    covered = pool.stats().covered
    inside = f"{covered[0.9] - covered[0.1]:.1%} of outcomes fall between its 10% and 90% quantiles"
    assert inside in view(server, pool)["verdict"]


@pytest.mark.parametrize(("best", "said"), [("xx", "x"), ("xy", "chooses by the features")])
def test_a_bandits_sentence_names_the_winner_or_the_context(server, name, best, said):
    pool = server.client.create_pool(name, arms=["x", "y"], unanswered="ignore", seed=1)
    groups = np.arange(50) % 2
    for _ in range(30):
        chosen = pool.choose_many(50, features={"group": np.array(["a", "b"])[groups]})
        rewards = [float(one.arm == best[group]) for one, group in zip(chosen, groups, strict=True)]
        pool.feedback_many(chosen.ids, rewards)
    reward, comparison = view(server, pool)["verdict"].split("; ", 1)
    assert "over 1,500 decisions" in reward
    assert said in comparison
    assert ("no single winner" in comparison) == (best == "xy")
