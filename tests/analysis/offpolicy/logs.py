"""Simulated logs in the form of a pool's export, in which every policy's value is known."""

from typing import NamedTuple

import numpy as np
import polars as pl

from onlinesvc.analysis.offpolicy import evaluation, policies
from onlinesvc.analysis.offpolicy.log import Layout, read_log
from onlinesvc.analysis.tables import as_table

ARMS = ["small", "medium", "large"]
REWARDS = ["smooth", "yes or no", "clicks"]
LOGGERS = {"even": 1.0, "adaptive, 10% even": 0.1, "adaptive, 1% even": 0.01}
BATCH = 100


class Simulated(NamedTuple):
    frame: pl.DataFrame
    means: np.ndarray  # (decisions, arms): the expected rewards

    @property
    def best(self):
        return self.means.max(axis=1).mean()


def simulate(seed, size=2000, rewards="smooth", even=1.0, eligible=None):
    """The logger follows each country's best arm so far, but for the share `even` of its draws."""
    random = np.random.default_rng(seed)
    length, country = random.normal(size=size), random.integers(3, size=size)
    rhythm = 0.3 * np.sin(np.arange(size) / 200)
    logits = np.outer(length, [-1, 0.5, 1.2]) + np.eye(3)[country] + [0, -0.3, 0.2]
    means = 0.1 + 0.8 / (1 + np.exp(-logits - rhythm[:, None]))
    means *= 0.06 if rewards == "clicks" else 1
    noise = random.random((size, 1))
    paid = means + 0.2 * (noise - 0.5) if rewards == "smooth" else 1.0 * (noise < means)
    eligible = np.ones((size, 3), bool) if eligible is None else eligible
    sums, counts = np.ones((2, 3, 3))
    chances, arm = np.empty((size, 3)), np.empty(size, int)
    for start in range(0, size, BATCH):
        rows = np.arange(start, min(start + BATCH, size))
        leader = np.where(eligible[rows], (sums / counts)[country[rows]], -1).argmax(axis=1)
        spread = eligible[rows] / eligible[rows].sum(axis=1, keepdims=True)
        share = even if start else 1
        chances[rows] = share * spread + (1 - share) * np.eye(3)[leader]
        arm[rows] = (chances[rows].cumsum(axis=1) > random.random((len(rows), 1))).argmax(axis=1)
        np.add.at(sums, (country[rows], arm[rows]), paid[rows, arm[rows]])
        np.add.at(counts, (country[rows], arm[rows]), 1)
    rows, names = np.arange(size), np.array(ARMS)
    columns = {
        "id": [f"e{row}" for row in rows],
        "time": np.datetime64("2024-03-01", "us") + rows // BATCH * 1_000_000,
        "key": [""] * size,
        "arm": names[arm],
        "probability": chances[rows, arm],
        "reward": paid[rows, arm],
        "reward_low": np.zeros(size),
        "reward_high": np.ones(size),
        **{f"probability:{name}": chances[:, i] for i, name in enumerate(ARMS)},
        "feature:length": length,
        "feature:country": np.array(["fr", "de", "us"])[country],
        "feature:noise": random.normal(size=size),
        "best": names[np.where(eligible, means, -1).argmax(axis=1)],
    }
    return Simulated(pl.DataFrame(columns), np.where(eligible, means, 0))


def log_of(frame, **layout):
    return read_log(as_table(frame, "log"), Layout(**layout))


def judge(frame):
    """The estimates of each fixed arm, and then of the best policy."""
    log = log_of(frame)
    given = [*(policies.fixed(log, arm) for arm in ARMS), policies.from_arms(log, "best")]
    return evaluation.evaluate(log, given).policies


def coverage(runs, *, timed=True, **problem):
    """By estimate: the share of its intervals that hold the truth, and their mean width."""
    found = {"ips": [], "snips": [], "dr": []}
    for seed in range(runs):
        simulated = simulate(seed, **problem)
        frame = simulated.frame if timed else simulated.frame.drop("time")
        truths = [*simulated.means.mean(axis=0), simulated.best]
        for one, truth in zip(judge(frame), truths, strict=True):
            for name, results in found.items():
                low, high = getattr(one, f"{name}_interval")
                if not np.isnan(getattr(one, name)):
                    results.append((low <= truth <= high, high - low))
    return {name: np.mean(results, axis=0) for name, results in found.items()}
