"""The curl and Node examples of the README and the docs run, and print what they say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import ThreadServer

ROOT = Path(__file__).parents[3]


@pytest.fixture
def run(tmp_path):
    with ThreadServer(f"sqlite:///{tmp_path}/pools.db", http="127.0.0.1:0") as server:

        def run(program, *command):
            program = program.replace("http://127.0.0.1:8051", server.url)
            env = os.environ | {"ONLINESVC_SERVER": server.address, "no_proxy": "127.0.0.1"}
            env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
            done = subprocess.run(
                command, input=program, cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        yield run


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_curl(run, script):
    return run('curl() { command curl -sS --fail-with-body "$@"; }\n' + script, "sh", "-e")


@pytest.mark.parametrize("page", ["README.md", "docs/http.md"])
def test_curl(run, page):
    script = "".join(block for block in blocks(page, "sh") if "curl " in block)
    printed, promised = run_curl(run, script), re.findall(r"# (\{.*)", script)
    assert [answer for answer in promised if answer in printed] == promised != []


def test_node(run):
    run_curl(run, blocks("docs/http.md", "sh")[0])
    [program] = blocks("docs/http.md", "js")
    printed = run(program, "node", "--input-type=module")
    assert printed.splitlines() == re.findall(r"; // (.*)", program)


def test_the_docs_file_of_pools(run, tmp_path):
    (tmp_path / "pools.toml").write_text(*blocks("docs/pools.md", "toml"))
    printed = run(*blocks("docs/pools.md", "sh"), "sh", "-e")
    assert printed.endswith("Changed 2 pools.\nNothing to change.\n")
