"""Real servers for tests and benchmarks: in a thread of this process, or as processes."""

import asyncio
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

from onlinesvc.server.run import Options, serving
from tests.redis_servers import free_port, wait_until


class ThreadServer:
    def __init__(self, store, **options):
        self._options = Options(store=store, **{"listen": "127.0.0.1:0", **options})

    def __enter__(self):
        started, self._stop = Future(), Future()

        async def serve():
            try:
                async with serving(self._options) as addresses:
                    started.set_result(addresses)
                    await asyncio.wrap_future(self._stop)
            except Exception as error:
                started.set_exception(error)

        self._thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        self._thread.start()
        self.addresses = started.result()
        self.address, self.url = self.addresses
        return self

    def __exit__(self, *_):
        self._stop.set_result(None)
        self._thread.join()


class ProcessServer:
    """`onlinesvc serve`. It restarts on the same gRPC port."""

    def __init__(self, folder, store, *arguments, env=None):
        self.address = f"127.0.0.1:{free_port()}"
        self.log = Path(folder) / f"server-{self.address.split(':')[1]}.log"
        self._command = [sys.executable, "-m", "onlinesvc", "serve", "--store", store]
        self._command += ["--listen", self.address, "--http", "127.0.0.1:0", *arguments]
        self._env = os.environ | (env or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, env=self._env)
        self.wait_for("Serving")

    @property
    def url(self):
        return re.search(r"Dashboard at (\S+)", self.log.read_text())[1]

    def wait_for(self, text):
        def said():
            assert self.process.poll() is None, self.log.read_text()
            return text in self.log.read_text()

        wait_until(said, f"the server to say {text}", 60)

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def megabytes(self):
        status = subprocess.check_output(
            ["ps", "-o", "rss=", "-p", str(self.process.pid)], text=True
        )
        return int(re.sub(r"\D", "", status)) / 1024
