"""Routing requests between a cheap model and a costly one, from the first call to the evaluation.

The requests and the models are simulated. The reward is 1 for a good answer, less its price.
Run `onlinesvc serve`, then `python examples/routing.py [ADDRESS]`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import onlinesvc

PRICES = {"cheap": 0.02, "costly": 0.3}
DIFFICULTY = {"chat": -2.5, "summary": -1.0, "code": 1.0, "maths": 2.0}  # unknown to the pool
world = np.random.default_rng(0)


def serve(pool: onlinesvc.Pool, batches: int) -> str:
    rewards, cheap = [], []
    for _ in range(batches):
        topic, words = world.choice(list(DIFFICULTY), 100), world.lognormal(5, 0.6, 100).round()
        present = np.where(words < 80, "cheap", "costly")  # the rule in use today
        routed = pool.choose_many(None, features={"topic": topic, "words": words}, current=present)
        cheap.append(np.array(routed.arms) == "cheap")
        hard = np.array([DIFFICULTY[one] for one in topic]) + np.log(words / 250)
        good = world.random(100) < np.where(cheap[-1], 1 / (1 + np.exp(hard)), 0.92)
        rewards.append(good - np.array([PRICES[arm] for arm in routed.arms]))
        pool.feedback_many(routed.ids, rewards[-1])
    return f"reward {np.mean(rewards):.3f}, with {np.mean(cheap):.0%} to the cheap model"


def main(address: str = "127.0.0.1:50051") -> None:
    with onlinesvc.connect(address) as svc, tempfile.TemporaryDirectory() as folder:
        pool = svc.create_pool(
            "example-router",
            arms=PRICES,
            unanswered="ignore",
            reward_range=(-0.3, 1),
            follow=1,
            seed=0,
        )
        print("Following today's rule:", serve(pool, 20))
        pool.update(follow=0.5)
        print("Sharing the traffic:   ", serve(pool, 20))
        pool.update(follow=0)
        print("On its own:            ", serve(pool, 40))
        print(pool.stats().verdict, end="\n\n", flush=True)

        log, command = str(Path(folder) / "log.csv"), [sys.executable, "-m", "onlinesvc"]
        subprocess.run(
            [*command, "pools", "export", pool.name, log, "--server", address], check=True
        )
        subprocess.run([*command, "evaluate", log], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
