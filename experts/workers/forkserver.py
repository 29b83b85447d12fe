"""A process that imports one kind's library, and then forks workers in a few milliseconds each.

For each worker it is sent two sockets. The worker serves the first. When the parent shuts the
second, the worker is killed, and its exit code is written there.
"""

import gc
import os
import selectors
import signal
import socket
import sys
from contextlib import suppress

from experts.loading import import_kind
from experts.workers.serving import serve


def main(kind: str) -> None:
    control, watched = socket.socket(fileno=os.dup(0)), selectors.PollSelector()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with suppress(Exception):  # each worker then meets the fault, and reports it
        import_kind(kind)
    gc.freeze()  # or a worker's collections would copy the pages that it shares
    watched.register(control, selectors.EVENT_READ)
    while True:
        for key, _ in watched.select():
            if key.fileobj is not control:
                watched.unregister(key.fd)
                _stop(key.data, key.fd)
            elif not (sockets := socket.recv_fds(control, 1, 2)[1]):
                return
            elif pid := os.fork():
                os.close(sockets[0])
                watched.register(sockets[1], selectors.EVENT_READ, pid)
            else:
                try:
                    for descriptor in (*watched.get_map(), sockets[1]):
                        os.close(descriptor)  # type: ignore[arg-type]
                    serve(socket.socket(fileno=sockets[0]), own_process=True)
                finally:
                    os._exit(0)


def _stop(pid: int, stopper: int) -> None:
    os.kill(pid, signal.SIGKILL)  # it has not been waited for, so the number is still its own
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with socket.socket(fileno=stopper) as parent, suppress(OSError):
        parent.sendall(str(code).encode())


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    finally:
        os.killpg(0, signal.SIGKILL)  # the parent has gone, and no worker may outlive it
