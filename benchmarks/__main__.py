"""`python -m benchmarks [TOPIC ...]`: every speed benchmark as one table, then the long checks."""

import os
import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.measure import Line

LONG_CHECKS = ["faults", "soak"]


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def row(line: Line) -> str:
    cells = [line.what, f"{_figure(line.ours)} {line.unit}", line.peer, "", ""]
    if line.theirs is not None:
        lead = line.ours / line.theirs if "/" in line.unit else line.theirs / line.ours
        cells[3:] = _figure(line.theirs), f"{_figure(lead)}x" + (" (peer wins)" if lead < 1 else "")
    return f"| {' | '.join(cells)} |"


def main(wanted: list[str]) -> None:
    topics = sorted(file.stem for file in (Path(__file__).parent / "speed").glob("*.py"))
    if unknown := set(wanted) - {*topics, *LONG_CHECKS}:
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(topics + LONG_CHECKS)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| What | onlinesvc | Peer | Its figure | Our lead |\n|---|--:|---|--:|--:|")
    for topic in topics:
        if topic in (wanted or topics):
            for line in import_module(f"benchmarks.speed.{topic}").lines():
                print(row(line), flush=True)
    for check in LONG_CHECKS:
        if check in (wanted or LONG_CHECKS):
            print(flush=True)
            subprocess.run([sys.executable, "-m", f"benchmarks.{check}"], check=True)


main(sys.argv[1:])
