"""Try a model in a process of its own, so that a bad one cannot harm the process that asks."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

from experts.loading import recognise
from experts.protocol import ModelError, Output


class Description(NamedTuple):
    kind: str
    features: tuple[str, ...]  # empty if it takes whatever comes
    output: Output
    classes: tuple[str, ...]  # empty if it takes the pool's
    learns: bool


def inspect(data: bytes, *, seconds: float = 60, memory: int = 4 << 30) -> Description:
    """Load and exercise a model within `seconds` and `memory` bytes, or raise ModelError."""
    kind = recognise(data)
    # Each thread of a numerical library reserves memory that would count against the limit.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-m", "experts.trial", str(memory)],
            input=data,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=seconds,
            env={**os.environ, **threads, "PYTHONPATH": os.pathsep.join(sys.path)},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ModelError(f"this {kind} model took over {seconds:g} s to load and try") from None
    if trial.returncode or not trial.stdout:
        raise ModelError(
            f"this {kind} model crashed the process that tried it (status {trial.returncode}): "
            f"it is corrupt, or needs over {memory >> 20:,} MB"
        )
    found = json.loads(trial.stdout)
    if "error" in found:
        raise ModelError(found["error"])
    return Description(
        kind, tuple(found["features"]), found["output"], tuple(found["classes"]), found["learns"]
    )
