"""Weka's ADTree, from Debian's package `weka`, as a peer."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

JAR = Path("/usr/share/java/weka.jar")
EXHAUSTIVE = ("-E", -3)


def installed():
    return JAR.exists() and shutil.which("java") is not None


def cross_validate(X, y, rounds, seed):
    """Weka's 10-fold error, and the fold in which it put each row."""
    numbered = X.copy()
    numbered.insert(0, "row", range(len(X)))
    output = _run(
        numbered,
        y,
        "meta.FilteredClassifier",
        *("-x", 10, "-s", seed, "-p", 1, "-F", "weka.filters.unsupervised.attribute.Remove -R 1"),
        *("-W", "weka.classifiers.trees.ADTree", "--", *EXHAUSTIVE, "-B", rounds),
    )
    place, wrong, row = np.array(re.findall(r"(?m)^ *(\d+) [^+(]*(\+?)[^(]*\((\d+)\)", output)).T
    folds = np.empty(len(X), int)
    folds[row.astype(int)] = np.cumsum(place == "1")
    assert len(row) == len(X)
    return np.mean(wrong == "+"), folds


def training_seconds(X, y, rounds):
    """By Weka's own clock, which leaves out starting Java and reading the file."""
    output = _run(X, y, "trees.ADTree", *EXHAUSTIVE, "-B", rounds, "-no-cv")
    return float(re.search(r"Time taken to build model: ([\d.]+)", output)[1])


def _run(X, y, classifier, *options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        X.assign(outcome=[f"class_{label}" for label in y]).to_csv(path, index=False, na_rep="?")
        command = ["java", "-Duser.language=en", "-cp", JAR, f"weka.classifiers.{classifier}"]
        command = [str(word) for word in (*command, "-t", path, *options)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
