"""compose.yaml's own commands, settings and health checks, run as local processes.

Only addresses, paths and Prometheus's intervals are changed: each port of each service becomes a
free one on loopback.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.pages import get
from tests.redis_servers import free_port, wait_until

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "compose"
_VARIABLE = re.compile(r"\$(\$)|\$\{(\w+):-([^}]*)\}")
_PORT = re.compile(r"(?:([\w.-]+):|(?<=port )|(?<=-p ))(50051|8051|9090|6379)\b")


def services(variables=None):
    def value(match):
        return match[1] or (variables or {}).get(match[2]) or match[3]

    parsed = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]
    return json.loads(_VARIABLE.sub(value, json.dumps(parsed)))


class Stack(ExitStack):
    def __init__(self, folder, **variables):
        super().__init__()
        self.folder, self.services = Path(folder), services(variables)
        self._ports = defaultdict(free_port)
        self._processes = {}
        self.grpc = self.address("proxy", 50051)
        self.dashboard, self.prometheus = (
            f"http://{self.address('proxy', p)}" for p in (8051, 9090)
        )

    def address(self, name, port):
        return f"127.0.0.1:{self._ports[name, str(port)]}"

    def up(self, *names):
        """Start what these depend on, then these, and wait until they are healthy."""
        names = [name for name in dict.fromkeys(names) if name not in self._processes]
        if needed := [n for name in names for n in self.services[name].get("depends_on", ())]:
            self.up(*needed)
        names = [name for name in names if name not in self._processes]
        for name in names:
            self.start(name)
        for name in names:
            wait_until(lambda name=name: self.healthy(name), f"{name} to be healthy", 90)

    def start(self, name):
        service, home = self.services[name], self.folder / name
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        for source, target in self._mounts(name):
            if source.startswith("./"):
                file = home / target.lstrip("/")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(self._local(name, (COMPOSE / source).read_text()))
        command = service["command"]
        line = command if isinstance(command, str) else shlex.join(command)
        words = [*service.get("entrypoint", ()), *shlex.split(self._local(name, line))]
        with (home / "log").open("a") as log:
            process = subprocess.Popen(words, stdout=log, stderr=log, **self._setting(name))
        self._processes[name] = self.enter_context(process)
        self.callback(process.kill)
        return process

    def signal(self, name, number):
        self._processes[name].send_signal(number)

    def wait(self, name):
        return self._processes.pop(name).wait()

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def healthy(self, name):
        time.sleep(0.3)  # each check starts a program
        assert self._processes[name].poll() is None, self.log(name)
        kind, *words = (self._local(name, w) for w in self.services[name]["healthcheck"]["test"])
        if words[0] == "wget":  # the image's own, which this machine need not have
            with suppress(OSError):
                return get(words[-1], urlsplit(words[-1]).path).status == 200
            return False
        shell = kind == "CMD-SHELL"
        checked = subprocess.run(words, shell=shell, capture_output=True, **self._setting(name))
        return checked.returncode == 0

    def _mounts(self, name):
        return [mount.split(":")[:2] for mount in self.services[name].get("volumes", ())]

    def _setting(self, name):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
        own = self.services[name].get("environment", {})
        env = {key: value for key, value in os.environ.items() if not key.startswith("ONLINESVC_")}
        env |= {key: self._local(name, value) for key, value in own.items()}
        return {"cwd": self.folder / name, "env": env | {"PATH": path, "PYTHONPATH": str(ROOT)}}

    def _local(self, name, text):
        paths = "|".join(["/tmp/token", *(re.escape(target) for _, target in self._mounts(name))])
        text = re.sub(rf"(?<![\w/])({paths})", rf"{self.folder / name}\1", text)
        text = "\n".join(self._local_line(name, line) for line in text.split("\n"))
        # Every address is now a number, so HAProxy has no use for this machine's name servers.
        text = text.replace("parse-resolv-conf", f"nameserver unused {self.address('dns', 53)}")
        return text.replace("0.0.0.0", "127.0.0.1").replace("_interval: 15s", "_interval: 3s")

    def _local_line(self, owner, line):
        def moved(match):
            nonlocal owner  # a bare port belongs to the service named before it
            owner = match[1] if match[1] in self.services else owner
            address = self.address(owner, match[2])
            return address if match[1] else address.partition(":")[2]

        return _PORT.sub(moved, line)
