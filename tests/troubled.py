"""A kind of expert, installed by an entry point, that fails when its feature says so."""

import ctypes
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

from experts.columns import select

RAISE, HANG, INFINITE, HUGE, CRASH, GROW, GATED, KILLED = range(101, 109)


class Troubled:
    features, output, classes = ("mood",), "number", ()

    def __init__(self, data, classes):
        self._spec = json.loads(data)

    def advise(self, features):
        (mood,) = select(features, self.features)
        rows, mood = len(mood), self._spec.get("mood", mood.max()) if mood.max() >= 1 else 0
        if "variable" in self._spec:
            return np.full(rows, float(self._spec["variable"] in os.environ))
        if mood == RAISE:
            raise RuntimeError("out of luck")
        if mood == HANG:
            time.sleep(600)
        if mood == CRASH:
            ctypes.string_at(0)
        if mood == GROW:
            np.empty(3 << 30, np.uint8)
        if mood == GATED:
            pass_gate(self._spec["gate"])
        return np.full(
            rows, {INFINITE: np.inf, HUGE: 1e200}.get(mood, self._spec.get("advice", 15.0))
        )


class Summing:
    """A learner that advises the sum of its outcomes, so a lesson learned twice shows."""

    features, output, classes, changes_on_see = ("mood",), "number", (), False

    def __init__(self, data, classes):
        self._spec, self._sum = json.loads(data), 0.0

    def advise(self, features):
        return np.full(len(select(features, self.features)[0]), self._sum)

    see = advise

    def learn(self, features, outcomes):
        for mood, outcome in zip(features["mood"], outcomes, strict=True):
            self._sum += outcome
            if mood == GATED:
                pass_gate(self._spec["gate"])
            if mood == RAISE:
                raise RuntimeError("out of luck")
            if mood == CRASH:
                ctypes.string_at(0)
            if mood == KILLED:
                os.kill(os.getpid(), signal.SIGKILL)
            while mood == HANG:
                pass

    def snapshot(self):
        return np.float64(self._sum).tobytes() + bytes(self._spec.get("ballast", 0))

    def restore(self, snapshot):
        self._sum = float(np.frombuffer(snapshot[:8])[0])


class Counting(Summing):
    """It advises how many rows it has seen, like a detector that takes in what it scores."""

    changes_on_see, supervised = True, False

    def see(self, features):
        advice = self.advise(features)
        self.learn(features, np.ones(len(advice)))
        return advice


def pass_gate(gate):
    """Say that a worker has come this far, and wait until the test makes the file."""
    Path(f"{gate}.reached").touch()
    while not Path(gate).exists():
        time.sleep(0.005)


def workers(kind, parent=None):
    """The process ids of the workers that this process, or that one, has started for a kind."""
    listed = subprocess.check_output(["ps", "-eww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = [line.split() for line in listed.splitlines() if line.endswith(f"forkserver {kind}")]
    servers = {pid for pid, ppid, *_ in rows if int(ppid) == (parent or os.getpid())}
    return [int(pid) for pid, ppid, stat, *_ in rows if ppid in servers and "Z" not in stat]


def install(folder, monkeypatch):
    package = folder / "troubled-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: troubled\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[onlinesvc.experts]\ntroubled = tests.troubled:Troubled\n"
        "summing = tests.troubled:Summing\ncounting = tests.troubled:Counting\n"
    )
    monkeypatch.syspath_prepend(folder)
