"""How often the intervals of `onlinesvc evaluate` hold a policy's true value, and their width.

python -m benchmarks.accuracy.policies [RUNS]
"""

import sys

from tests.analysis.offpolicy.logs import LOGGERS, REWARDS, coverage


def main(runs: int) -> None:
    print("| Rewards | Logging | IPS | Self-normalised | Doubly robust |\n|---|---|---|---|---|")
    for rewards in REWARDS:
        for logger, even in LOGGERS.items():
            found = coverage(runs, size=5000, rewards=rewards, even=even)
            cells = (f"{held:.1%}, {width:.3f}" for held, width in found.values())
            print(f"| {rewards.capitalize()} | {logger.capitalize()} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 250)
