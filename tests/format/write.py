"""Writes the stored fixtures of the present format: `python -m tests.format.write`.

Run it once, when a new format version is made. A version's files never change after that.
"""

import json
import lzma
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import experts
import onlinesvc
from experts.boosting import AlternatingTree
from onlinesvc.core.catalog import rule_names
from onlinesvc.engine.pool import FORMAT
from onlinesvc.store import archive
from onlinesvc.store.urls import open_store
from tests.format.script import ARMS, CLASSES, carry_on, events, serve
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer

FOLDER = Path(__file__).parent / f"v{FORMAT}"
CENTURY = 3.2e9  # seconds


def models():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["x", "y"])
    y = (x.x > x.y).astype(int)
    return {
        "lightgbm": LGBMClassifier(n_estimators=3, verbose=-1).fit(x, y),
        "xgboost": XGBClassifier(n_estimators=3).fit(x, y),
        "sklearn": LogisticRegression().fit(x, y),
        "boosted": AlternatingTree(3).fit(x, y),
        "river": {"kind": "river", "model": "linear_model.LogisticRegression"},
        "anomaly": {
            "kind": "river",
            "model": {"anomaly.GaussianScorer": {"grace_period": 5}},
            "features": ["x"],
        },
        "faces": {"kind": "faces"},
    }


def fill(svc, dumped):
    two = {"experts": ["a", "b"]}
    pools = {f"numbers-{rule}": two | {"rule": rule} for rule in rule_names("regression")}
    for rule in rule_names("classification"):
        pools[f"classes-{rule}"] = two | {"rule": rule, "classes": CLASSES}
    for rule in rule_names("bandit"):
        advisers = two if rule == "exp4" else {}
        pools[f"bandit-{rule}"] = advisers | {"rule": rule, "arms": ARMS, "unanswered": "ignore"}
    for loss in ("absolute", "percentage", "pinball:0.9"):
        pools[loss] = two | {"loss": loss, "prior": [1, 2]}
    pools["held"] = two | {"unanswered": 1, "wait": CENTURY}
    pools["review"] = two | {"classes": CLASSES, "label_budget": 0.5, "confidence": 0.6}
    hosted = {name: svc.push_model(data, name) for name, data in dumped.items()}
    pools["hosted"] = {"experts": {"a": None} | hosted, "detectors": ["b"], "classes": CLASSES}
    for name, settings in pools.items():
        pool = svc.create_pool(name, memory=12, seed=1, deadline=60, **settings)
        serve(pool, range(20))
        pool.add("c")
        serve(pool, range(20, 24))
        answered = [*range(2, 22), 30]
        pool.feedback_many(answered, events(pool, answered)[1])
        pool.retire("c")
    history = svc.create_pool("source", **two)
    history.observe(range(3), np.ones((3, 2)), [1, 2, 3], source="file", mark="m")


def main():
    FOLDER.mkdir()
    dumped = {name: experts.dump(model) for name, model in models().items()}
    with tempfile.TemporaryDirectory() as name, RedisServer(name) as redis:
        folder, url = Path(name), f"sqlite:///{name}/pools.db"
        for store in (redis.url, url):
            with ThreadServer(store) as server, onlinesvc.connect(server.address) as svc:
                fill(svc, dumped)
        redis.call("SAVE")
        store = open_store(url)
        archive.backup(store, folder / "backup")
        store.close()
        for file in ("pools.db", "dump.rdb", "backup"):
            (FOLDER / f"{file}.xz").write_bytes(lzma.compress((folder / file).read_bytes()))
        with ThreadServer(url) as server, onlinesvc.connect(server.address) as svc:
            lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in carry_on(svc).items())
            (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
