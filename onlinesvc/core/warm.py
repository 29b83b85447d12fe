"""Having all compiled code ready before it is needed. As a program, it compiles the named parts."""

import logging
import os
import subprocess
import sys

from onlinesvc.core.catalog import compiled_parts

log = logging.getLogger(__name__)
_PROCESSES = 4  # each takes some 400 MB


def warm() -> None:
    """Load every rule. What is not on disk yet is compiled first, on several cores."""
    parts = list(compiled_parts())
    if missing := [part.name for part in parts if part.worth_saving()]:
        log.info("compiling the rules, once for this installation; it takes about half a minute")
        count = min(os.cpu_count() or 1, _PROCESSES, len(missing))
        command = [sys.executable, "-P", "-m", __name__]
        for worker in [subprocess.Popen(command + missing[at::count]) for at in range(count)]:
            worker.wait()
    for part in parts:
        part.prepare()


if __name__ == "__main__":
    logging.disable()  # whoever started this has said so
    for one in compiled_parts():
        if one.name in sys.argv[1:]:
            one.prepare()
