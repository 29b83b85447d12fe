"""A real MLServer. It needs older versions of our dependencies, so it has its own environment.

`python -m tests.mlservers` makes that ahead of the tests.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPConnection
from importlib.metadata import version
from pathlib import Path

from tests.redis_servers import free_port, wait_until

ENVIRONMENT = Path(sys.prefix) / "mlserver"
_MAIN = "from mlserver.cli import main; main()"  # its script breaks if the folder is moved


def install():
    if not (ENVIRONMENT / "bin/mlserver").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run(
            [*uv, "venv", "--clear", "--python", sys.executable, ENVIRONMENT], check=True
        )
        packages = [
            "mlserver==1.7.1",
            "mlserver-lightgbm==1.7.1",
            f"lightgbm=={version('lightgbm')}",
        ]
        subprocess.run([*uv, "pip", "install", "--python", ENVIRONMENT, *packages], check=True)


class MLServer:
    """It serves a LightGBM booster as "gbm", in its own process: its quickest way on few cores."""

    def __init__(self, folder, booster, **about):
        install()
        self._folder, self._port, grpc_port = Path(folder), free_port(), free_port()
        self.origin, self.address = f"http://127.0.0.1:{self._port}", f"127.0.0.1:{grpc_port}"
        self.url = f"{self.origin}/v2/models/gbm/infer"
        settings = {"host": "127.0.0.1", "grpc_port": grpc_port, "http_port": self._port}
        settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
        about |= {"name": "gbm", "implementation": "mlserver_lightgbm.LightGBMModel"}
        about |= {"parameters": {"uri": "model.bst"}}
        booster.save_model(self._folder / "model.bst")
        (self._folder / "settings.json").write_text(json.dumps(settings))
        (self._folder / "model-settings.json").write_text(json.dumps(about))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
        with (self._folder / "mlserver.log").open("w") as log:
            command = [ENVIRONMENT / "bin/python", "-c", _MAIN, "start", "."]
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=env, stdout=log, stderr=log
            )
        try:
            wait_until(self._ready, "MLServer to load its model", 120)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _ready(self):
        assert self._process.poll() is None, (self._folder / "mlserver.log").read_text()
        connection = HTTPConnection("127.0.0.1", self._port, timeout=10)
        try:
            with suppress(OSError):
                connection.request("GET", "/v2/models/gbm/ready")
                return connection.getresponse().status == 200
        finally:
            connection.close()


if __name__ == "__main__":
    install()
