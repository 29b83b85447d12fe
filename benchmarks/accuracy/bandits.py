"""Regret of the bandit rule `auto`, beside river's Thompson sampling and Exp3.

    python -m benchmarks.accuracy.bandits DATA_FOLDER [PROBLEM ...]

Regret is the summed gap between the best arm's mean reward and the chosen arm's. The folder holds
bandits/upworthy_tests.csv, with the columns test_id, impressions and clicks, four rows a test.
"""

import csv
import math
import sys
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
from river import bandit

from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Run
from onlinesvc.core.types import Events, Settings, Shape

BLOCK = 20  # decisions between two deliveries of rewards
LATE = 1_000
RUNS = 40


class Problem(NamedTuple):
    means: np.ndarray  # (phases, runs, arms); the phases are equally long
    decisions: int


def synthetic(runs):
    def problem(phases):
        return Problem(np.repeat(np.array(phases)[:, None], runs, axis=1), 50_000)

    return {
        "gap": problem([0.5 + 0.1 * np.eye(10)[3]]),
        "clicks": problem([np.linspace(0.02, 0.05, 10)]),
        "switching": problem(0.4 + 0.2 * np.eye(10)[:5]),
    }


def upworthy(folder):
    with (folder / "bandits" / "upworthy_tests.csv").open(newline="") as file:
        rates = [int(row["clicks"]) / int(row["impressions"]) for row in csv.DictReader(file)]
    return Problem(np.reshape(rates, (1, -1, 4)), 20_000)


class Ours:
    """The service's rule, with every run a pool of its own, and so many features of pure noise."""

    def __init__(self, problem, features=0):
        _, runs, arms = problem.means.shape
        self.learner = make_learner(Settings("bandit", slots=features or None), arms)
        self.random, self.noise = np.random.default_rng(1), np.random.default_rng(2)
        self.states, self.pending = [self.learner.start(Shape(0, arms))] * runs, deque()
        self.events = Events(np.empty((BLOCK, 0, arms)), np.ones((BLOCK, arms), bool))
        self.slots = np.tile(np.arange(features), (BLOCK, 1))

    def choose(self):
        order, draws = schedule.serving(BLOCK), self.random.random((len(self.states), BLOCK))
        events = self.events._replace(
            slots=self.slots, values=self.noise.normal(size=self.slots.shape)
        )
        served = [
            Run(self.learner, state, events, order, draws=some).advance().served
            for state, some in zip(self.states, draws, strict=True)
        ]
        self.pending.append((events, served))
        return np.array([one.prediction[:, 0] for one in served], int)

    def learn(self, arms, paid):
        order, (events, served) = schedule.learning(BLOCK), self.pending.popleft()
        for at, state in enumerate(self.states):
            run = Run(self.learner, state, events, order, served=served[at], outcomes=paid[at])
            self.states[at] = run.advance().state


class River:
    def __init__(self, problem, make):
        _, runs, arms = problem.means.shape
        self.policies, self.arms = [make(seed) for seed in range(runs)], list(range(arms))

    def choose(self):
        return np.array([[p.pull(self.arms) for _ in range(BLOCK)] for p in self.policies])

    def learn(self, arms, paid):
        for policy, *run in zip(self.policies, arms.tolist(), paid.tolist(), strict=True):
            for arm, reward in zip(*run, strict=True):
                policy.update(arm, reward)


def thompson(problem):
    return River(problem, lambda seed: bandit.ThompsonSampling(seed=seed))


def exp3(problem):
    arms = problem.means.shape[2]
    gamma = math.sqrt(arms * math.log(arms) / ((math.e - 1) * problem.decisions))
    return River(problem, lambda seed: bandit.Exp3(gamma=gamma, seed=seed))


def regrets(problem, player, late=0):
    """Each run's regret, with every reward learned `late` decisions after its block."""
    random, pending, regret = np.random.default_rng(0), deque(), 0
    for start in range(0, problem.decisions, BLOCK):
        means = problem.means[start * len(problem.means) // problem.decisions]
        arms = player.choose()
        chosen = np.take_along_axis(means, arms, axis=1)
        regret += (means.max(axis=1, keepdims=True) - chosen).sum(axis=1)
        pending.append((arms, random.random(arms.shape) < chosen))
        if len(pending) * BLOCK > late:
            player.learn(*pending.popleft())
    return regret


def main(folder, *names):
    problems = synthetic(RUNS) | {"upworthy": upworthy(Path(folder))}
    print("Mean regret ± its standard error, and auto's regret over the peer's")
    for name in names or problems:
        problem = problems[name]
        for late, peers in ((0, [thompson, exp3]), (LATE, [thompson])):
            ours = regrets(problem, Ours(problem), late)
            cells = [f"auto {_mean(ours)}"]
            for peer in peers:
                theirs = regrets(problem, peer(problem), late)
                cells.append(f"{peer.__name__} {_mean(theirs)} ({ours.mean() / theirs.mean():.2f})")
            print(f"{name:10} late {late:<5}", *cells, sep="   ", flush=True)


def _mean(values):
    return f"{values.mean():.1f} ± {values.std(ddof=1) / math.sqrt(len(values)):.1f}"


if __name__ == "__main__":
    main(*sys.argv[1:])
