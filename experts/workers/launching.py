"""Starting workers. A program has one fork server for each kind of model that it has used."""

import atexit
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

from experts.workers.serving import serve

FORKS = sys.platform != "win32"  # where it cannot, a worker is a thread, with no limits
# Any other variable may hold a secret, such as a remote expert's token.
_INHERITED = re.compile(
    r"PATH|HOME|USER|TMPDIR|TZ|LANG|LC_(ALL|CTYPE)|XDG_CACHE_HOME|NUMBA_CACHE_DIR"
    r"|PYTHON(HOME|HASHSEED|UTF8|DONTWRITEBYTECODE|PYCACHEPREFIX)|LD_PRELOAD|SSL_CERT_(FILE|DIR)"
    r"|(LD|DYLD|DYLD_FALLBACK)_LIBRARY_PATH|(OMP|OPENBLAS|MKL)_NUM_THREADS|CUDA_VISIBLE_DEVICES"
)


class ForkServer:
    def __init__(self, kind: str) -> None:
        self._kind, self._owner, self._lock = kind, os.getpid(), threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def fork(self, *sockets: socket.socket) -> None:
        descriptors = [one.fileno() for one in sockets]
        with self._lock:
            if self._process:
                with suppress(ConnectionError):  # it has been killed
                    socket.send_fds(self._control, [b"."], descriptors)
                    return
            self._stop()
            self._start()
            socket.send_fds(self._control, [b"."], descriptors)

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(self._control)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "experts.workers.forkserver", self._kind],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=_environment(),
                process_group=0,
            )
            on_failure.pop_all()

    def _stop(self) -> None:
        if self._process and os.getpid() == self._owner:
            self._control.close()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None


_fork_servers: dict[tuple[str, int], ForkServer] = {}  # by kind, and the process that owns it


def launch(kind: str) -> tuple[socket.socket, socket.socket]:
    """A new worker's channel, and the socket that stops it. This does not wait for the worker."""
    with ExitStack() as on_failure:
        channel, served = map(on_failure.enter_context, socket.socketpair())
        stopper, watched = map(on_failure.enter_context, socket.socketpair())
        if FORKS:
            if (key := (kind, os.getpid())) not in _fork_servers:
                _fork_servers.setdefault(key, ForkServer(kind))  # another thread may be first
            _fork_servers[key].fork(served, watched)
            served.close()
        else:
            threading.Thread(target=serve, args=(served, False), daemon=True).start()
        watched.close()
        on_failure.pop_all()
    return channel, stopper


def _environment() -> dict[str, str]:
    listed = os.environ.get("ONLINESVC_EXPERT_ENV", "").replace(",", " ").split()
    kept = {k: v for k, v in os.environ.items() if k in listed or _INHERITED.fullmatch(k)}
    # Each thread of a numerical library reserves memory that counts against the limit.
    threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": str(min(os.cpu_count() or 1, 4))}
    return threads | kept | {"PYTHONPATH": os.pathsep.join(sys.path)}
