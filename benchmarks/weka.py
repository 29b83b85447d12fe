"""Weka's ADTree, from Debian's package `weka`, as a peer."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

JAR = Path("/usr/share/java/weka.jar")


def installed():
    return JAR.exists() and shutil.which("java") is not None


def error(X, y, rounds, seed):
    """The 10-fold error."""
    output = _run(X, y, "-B", rounds, "-x", 10, "-s", seed)
    return int(re.findall(r"Incorrectly Classified Instances\s+(\d+)", output)[-1]) / len(y)


def training_seconds(X, y, rounds):
    """By Weka's own clock, which leaves out starting Java and reading the file."""
    output = _run(X, y, "-B", rounds, "-no-cv")
    return float(re.search(r"Time taken to build model: ([\d.]+)", output)[1])


def _run(X, y, *options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        X.assign(outcome=[f"class_{label}" for label in y]).to_csv(path, index=False, na_rep="?")
        command = ["java", "-Duser.language=en", "-cp", JAR, "weka.classifiers.trees.ADTree"]
        command += ["-E", -3, "-t", path, *options]  # -3 is the exhaustive search
        return subprocess.run(
            [*map(str, command)], capture_output=True, text=True, check=True
        ).stdout
