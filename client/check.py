"""Run by scripts/check-install with only the light client installed, given a server's address."""

import os
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import onlinesvc

ROOT = Path(__file__).parents[1]
ADDRESS = re.search(r"127\.0\.0\.1:\d+", sys.argv[1])[0]


def run_examples(page, which):
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    assert examples, page
    program = "\n".join(examples[which]).replace("127.0.0.1:50051", ADDRESS)
    exec(compile(program, page, "exec"), {"print": lambda *_: None})
    with onlinesvc.connect(ADDRESS) as svc:
        assert svc.pool("load").stats().resolved
        svc.delete_pool("load")


def use_the_rest(svc):
    """What depends most on the versions of NumPy, protobuf and gRPC."""
    pool = svc.create_pool("many", experts=["a", "b"], intervals=[0.9])
    with ThreadPoolExecutor(8) as threads:
        served = list(threads.map(lambda n: pool.predict(n, {"a": n, "b": n}).value, range(200)))
    assert np.allclose(served, range(200))
    with pool.writer() as writer:
        for event in range(200):
            writer.send(event, np.float32(event))
        writer.send(0, 7, revise=True)
        writer.retract(1)
    assert np.allclose(pool.predict_many(None, np.ones((100, 2))).values, 1)
    assert pool.predict(None, {"a": np.float32(3), "b": None}).asleep == ("b",)
    assert (pool.event(0).outcome, len(pool.export()["id"])) == (7, 301)

    pools = [svc.create_pool(f"p{n}", experts=["a"], rule="hedge") for n in range(32)]
    with ThreadPoolExecutor(32) as threads:  # enough for bundles
        served = list(threads.map(lambda n: pools[n % 32].predict(n, [n]).value, range(200)))
    assert np.allclose(served, range(200))

    title = svc.create_pool("bandit", arms=["x", "y"], unanswered="ignore", fallback="x")
    choice = title.choose(features={"country": "fr", "text": np.float32([0.5, 1])}, eligible=["y"])
    assert (choice.arm, choice.fallback) == ("y", False)
    assert title.export()["arm"] == ["y"]


def fork_and_fall_back(svc):
    pool = svc.pool("many")
    if not (child := os.fork()):
        os._exit(pool.predict(None, [2, 2], timeout=5).fallback)
    assert os.waitpid(child, 0)[1] == 0
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = onlinesvc.connect(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.1)
        pool = client.create_pool("p", experts=["a", "b"], classes=["n", "y"], fallback=True)
        assert pool.predict_many(None, [[0.2, "y"]] * 50).labels == ["y"] * 50
        client.close()


def refused(use):
    try:
        use()
    except ImportError as error:
        return "needs the full package" in str(error)


assert "onlinesvc_client" in onlinesvc.__file__
exec("from onlinesvc import *", {})
run_examples("README.md", slice(-1, None))  # the others need the full package
run_examples("docs/client.md", slice(None))
with onlinesvc.connect(ADDRESS) as svc:
    use_the_rest(svc)
    fork_and_fall_back(svc)
    assert refused(lambda: svc.push_model("model.txt"))
for name in ("local", "replay", "estimators"):
    assert refused(lambda name=name: getattr(onlinesvc, name))
assert refused(lambda: __import__("onlinesvc.estimators"))
