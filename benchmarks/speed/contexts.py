"""A bandit with features, through gRPC and Redis, beside Vowpal Wabbit in process."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import vowpalwabbit

from benchmarks.measure import Line, rate
from benchmarks.stage import batch_rate, served

SHAPES = (10, 30, 1_000), (10, 30, 1), (100, 30, 1_000), (10, 300, 1_000)  # arms, features, batch


def ours(client: Any, arms: int, width: int, size: int) -> float:
    names, random = [f"arm{number}" for number in range(arms)], np.random.default_rng(0)
    pool = client.create_pool(f"{arms}-{width}-{size}", arms=names, unanswered="ignore")

    def play(ids: list[str]) -> None:
        values = random.normal(size=(width, size))
        choices = pool.choose_many(ids, features={f"x{n}": x for n, x in enumerate(values)})
        right = np.take(names, values[:arms].argmax(axis=0)) == np.array(choices.arms)
        pool.feedback_many(ids, random.random(size) < 0.1 + 0.5 * right)

    return batch_rate(play, size, 30 if size > 1 else 600)


def vowpal_wabbit(arms: int, width: int) -> dict[str, float]:
    """The form that accuracy is compared with, and its simplest, given contexts as ready text."""
    random, count = np.random.default_rng(0), 300_000 // (arms * width)
    rows = random.normal(size=(count, width))
    texts = ["|s " + " ".join(f"x{n}:{x:.4f}" for n, x in enumerate(row)) for row in rows]
    actions, drawn = [f"|a arm{n}" for n in range(arms)], random.integers(arms, size=count).tolist()
    plain = vowpalwabbit.Workspace(f"--cb_explore {arms} --quiet")
    dependent = vowpalwabbit.Workspace("--cb_explore_adf -q sa --squarecb --quiet")

    def by_number() -> None:
        for text, arm in zip(texts, drawn, strict=True):
            plain.predict(text)
            plain.learn(f"{arm + 1}:{-(arm % 2)}:0.1 {text}")

    def by_features() -> None:
        for text, arm in zip(texts, drawn, strict=True):
            dependent.predict(["shared " + text, *actions])
            chosen = f"0:{-(arm % 2)}:0.1 {actions[arm]}"
            dependent.learn(["shared " + text, *actions[:arm], chosen, *actions[arm + 1 :]])

    return {"--cb_explore_adf -q": rate(by_features, count), "--cb_explore": rate(by_number, count)}


def lines() -> Iterator[Line]:
    with served("Redis") as client:
        for arms, width, size in SHAPES:
            what = f"{arms} arms, {width} features, batches of {size:,}, Redis"
            own = ours(client, arms, width, size)
            for form, peer in vowpal_wabbit(arms, width).items():
                yield Line(what, own, "rounds/s", f"Vowpal Wabbit `{form}`, in process", peer)
