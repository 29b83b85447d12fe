"""An event loop for programs that have none."""

import asyncio
import os
import threading

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a fork copies no thread


def background_loop() -> asyncio.AbstractEventLoop:
    if (pid := os.getpid()) not in _loops:
        if _loops.setdefault(pid, loop := asyncio.new_event_loop()) is loop:
            threading.Thread(target=loop.run_forever, name="experts", daemon=True).start()
        else:  # another thread was first
            loop.close()
    return _loops[pid]
