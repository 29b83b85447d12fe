"""Starting workers. A program has one fork server for each kind of model that it has used."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache

from experts.workers.serving import serve

FORKS = sys.platform != "win32"  # where it cannot, a worker is a thread, with no limits


class ForkServer:
    def __init__(self, kind: str) -> None:
        self._kind, self._owner, self._lock = kind, os.getpid(), threading.Lock()
        self._start()
        atexit.register(self._stop)

    def fork(self, *sockets: socket.socket) -> None:
        descriptors = [one.fileno() for one in sockets]
        with self._lock:
            try:
                socket.send_fds(self._control, [b"."], descriptors)
            except ConnectionError:
                self._stop()
                self._start()
                socket.send_fds(self._control, [b"."], descriptors)

    def _start(self) -> None:
        # Tokens and the store's password stay behind.
        env = {name: value for name, value in os.environ.items() if "ONLINESVC_" not in name}
        # Each thread of a numerical library reserves memory that counts against the limit.
        threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": str(min(os.cpu_count() or 1, 4))}
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "experts.workers.forkserver", self._kind],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=threads | env | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,
            )

    def _stop(self) -> None:
        self._control.close()
        if os.getpid() == self._owner:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def launch(kind: str) -> tuple[socket.socket, socket.socket]:
    """A new worker's channel, and its leash. It does not wait for the worker."""
    (channel, served), (leash, watched) = socket.socketpair(), socket.socketpair()
    with watched:
        if FORKS:
            with served:
                _fork_server(kind, os.getpid()).fork(served, watched)
        else:
            threading.Thread(target=serve, args=(served, False), daemon=True).start()
    return channel, leash


@cache
def _fork_server(kind: str, _: int) -> ForkServer:
    return ForkServer(kind)
