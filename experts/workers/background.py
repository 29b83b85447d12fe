"""An event loop for programs that have none."""

import asyncio
import os
import threading
from functools import cache


def background_loop() -> asyncio.AbstractEventLoop:
    return _loop_of(os.getpid())  # a forked child has none of its parent's threads


@cache
def _loop_of(_: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="experts", daemon=True).start()
    return loop
