"""Batches through the client and gRPC. A round is a prediction and its outcome."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import vowpalwabbit

from benchmarks.measure import Line, rate
from benchmarks.stage import batch_rate, forecasts, new_pool, random_ids, served
from onlinesvc.core.catalog import rule_names

BASELINE = "river, grpcio, pickle in Redis"
SHAPES = [(1_000, 10, 200), (100, 10, 300), (10_000, 10, 20), (1_000, 100, 40), (100, 1_000, 30)]


def blend(pool: Any, size: int, batches: int, keys: list[str] | None = None) -> float:
    advice, outcomes = forecasts(size, len(pool.experts))
    if pool.classes:
        advice = 1 / (1 + np.exp(-advice))
        advice = np.stack([1 - advice, advice], axis=2)
        outcomes = np.where(outcomes > 0, "yes", "no").tolist()

    def play(ids: list[str]) -> None:
        assert len(pool.predict_many(ids, advice, keys=keys)) == size
        assert len(pool.feedback_many(ids, outcomes).statuses) == size

    return batch_rate(play, size, batches)


def blend_together(pool: Any, batches: int) -> float:
    """Four callers. The baseline loses updates this way, but its rate is still a rate."""
    with ThreadPoolExecutor(4) as callers:
        ids, (advice, outcomes) = [random_ids(1_000) for _ in range(batches)], forecasts(1_000)

        def play(some: list[str]) -> None:
            pool.predict_many(some, advice)
            pool.feedback_many(some, outcomes)

        return rate(lambda: list(callers.map(play, ids)), 1_000 * batches, repeats=1)


def choose(client: Any, arms: int, rule: str = "auto") -> float:
    names = [f"arm-{number}" for number in range(arms)]
    pool = new_pool(client, 3 * (rule == "exp4"), arms=names, rule=rule, unanswered="ignore")
    advice = np.full((1_000, 3, arms), 1 / arms) if pool.experts else None
    rewards = np.random.default_rng(0).integers(2, size=1_000).astype(float)

    def play(ids: list[str]) -> None:
        assert len(pool.choose_many(ids, advice=advice).arms) == len(
            pool.feedback_many(ids, rewards).statuses
        )

    return batch_rate(play, 1_000, 100)


def vowpal_wabbit(arms: int) -> float:
    model = vowpalwabbit.Workspace(f"--cb_explore {arms} --quiet")
    random = np.random.default_rng(0)
    draws = list(
        zip(random.random(20_000).tolist(), random.integers(2, size=20_000).tolist(), strict=True)
    )

    def play() -> None:
        for draw, reward in draws:
            shares = model.predict("| a")
            arm = 0
            while arm < arms - 1 and (draw := draw - shares[arm]) > 0:
                arm += 1
            model.learn(f"{arm + 1}:{-reward}:{shares[arm]} | a")

    return rate(play, len(draws))


def lines() -> Iterator[Line]:
    with served("baseline") as client:
        theirs = [blend(new_pool(client, n), size, max(3, count // 5)) for size, n, count in SHAPES]
        together = blend_together(new_pool(client), 60)
    peers = {arms: vowpal_wabbit(arms) for arms in (10, 100)}
    for store in ("Redis", "SQLite"):
        with served(store) as client:
            for (size, experts, count), peer in zip(SHAPES, theirs, strict=True):
                ours = blend(new_pool(client, experts), size, count)
                what = f"{store}: auto, {experts:,} experts, batches of {size:,}"
                yield Line(what, ours, "rounds/s", BASELINE, peer)
            what = f"{store}: auto, 10 experts, batches of 1,000, four callers"
            yield Line(what, blend_together(new_pool(client), 300), "rounds/s", BASELINE, together)
            ours = blend(new_pool(client), 10_000, 10, random_ids(10_000))
            yield Line(f"{store}: auto, 10 experts, batches over 10,000 keys", ours, "rounds/s")
            ours = blend(new_pool(client, classes=["no", "yes"]), 1_000, 60)
            yield Line(f"{store}: auto, 2 classes, batches of 1,000", ours, "rounds/s")
            for arms, peer in peers.items():
                what = f"{store}: bandit auto, {arms} arms, batches of 1,000"
                yield Line(what, choose(client, arms), "rounds/s", "Vowpal Wabbit in process", peer)
        with served(store) as client:
            pool = new_pool(client)
            blend(pool, 10_000, 102)
            what = f"{store}: auto, 10 experts, batches of 1,000, with memory full"
            yield Line(what, blend(pool, 1_000, 200), "rounds/s", BASELINE, theirs[0])
    with served("Redis") as client:
        for task, classes in (("regression", []), ("classification", ["no", "yes"])):
            for rule in rule_names(task)[1:]:
                if not classes or rule not in rule_names("regression"):
                    ours = blend(new_pool(client, rule=rule, classes=classes), 1_000, 30)
                    yield Line(f"Redis: {rule}, 10 experts, batches of 1,000", ours, "rounds/s")
        for rule in rule_names("bandit")[1:]:
            ours = choose(client, 10, rule)
            yield Line(f"Redis: {rule}, 10 arms, batches of 1,000", ours, "rounds/s")
