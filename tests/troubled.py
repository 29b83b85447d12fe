"""A kind of expert, installed by an entry point, that fails when its feature says so."""

import threading

import numpy as np

from experts.columns import select

RELEASE = threading.Event()


class Troubled:
    features, output, classes = ("mood",), "number", ()

    def __init__(self, data, classes):
        pass

    def advise(self, features):
        (mood,) = select(features, self.features)
        if mood[0] == 101:
            raise RuntimeError("out of luck")
        if mood[0] == 102:
            RELEASE.wait(60)
        return np.full(len(mood), {103: np.inf, 104: 1e200}.get(mood[0], 15.0))


def install(folder, monkeypatch):
    package = folder / "troubled-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: troubled\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[onlinesvc.experts]\ntroubled = tests.troubled:Troubled\n"
    )
    monkeypatch.syspath_prepend(folder)
