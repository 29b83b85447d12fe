"""A headline test from start to finish, with simulated visitors.

Only clicks are reported. Silence for `wait` seconds counts as no click.
Run `onlinesvc serve`, then `python examples/headline_test.py [ADDRESS]`.
"""

import sys
import time

import numpy as np

import onlinesvc

CLICK_RATES = {"plain": 0.03, "question": 0.04, "number": 0.07}  # unknown to the pool


def main(address: str = "127.0.0.1:50051") -> None:
    visitors = np.random.default_rng(0)
    with onlinesvc.connect(address) as svc:
        # A real site would wait some minutes.
        pool = svc.create_pool("example-headline", arms=CLICK_RATES, unanswered=0, wait=0.3, seed=0)
        for _ in range(12):
            shown = pool.choose_many(1_000)
            clicked = [one.id for one in shown if visitors.random() < CLICK_RATES[one.arm]]
            pool.feedback_many(clicked, [1] * len(clicked))
            while (stats := pool.stats()).pending or stats.held:
                time.sleep(0.05)
        for name, arm in stats.arms.items():
            interval = f"{arm.low:.1%} to {arm.high:.1%}"
            print(f"{name:9} {arm.count:6,} visits, clicks {arm.value:.1%} ({interval})")
        print(stats.verdict)


if __name__ == "__main__":
    main(*sys.argv[1:])
