"""Writes the stored fixtures of the present format: `python -m tests.format.write`.

Run it once, when a new format version is released. A version's files never change after that.
"""

import json
import lzma
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import experts
import onlinesvc
from experts.boosting import AlternatingTree
from onlinesvc import limits
from onlinesvc.core.catalog import rule_names
from onlinesvc.engine import index
from onlinesvc.engine.migrations import migrate
from onlinesvc.engine.pool import FORMAT
from onlinesvc.store import archive
from onlinesvc.store.urls import open_store
from tests.format.files import FOLDER, Crashing, spaces_in
from tests.format.reports import report
from tests.format.script import ARMS, CLASSES, REMOTE_HOST, answer, carry_on, serve
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer

CENTURY = 3.2e9  # seconds
NUMBERS = {"experts": ["a", "b"]}
LABELS = NUMBERS | {"classes": CLASSES}
BANDIT = {"arms": ARMS, "unanswered": "ignore"}


def models():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["x", "y"])
    y = (x.x > x.y).astype(int)
    scorer = {"anomaly.GaussianScorer": {"grace_period": 5}}
    steps = ["preprocessing.StandardScaler", "linear_model.LinearRegression"]
    made = {
        "lightgbm": LGBMClassifier(n_estimators=3, verbose=-1).fit(x, y),
        "xgboost": XGBClassifier(n_estimators=3).fit(x, y),
        "sklearn": LogisticRegression().fit(x, y),
        "boosted": AlternatingTree(3).fit(x, y),
        "river": {"kind": "river", "model": "linear_model.LogisticRegression"},
        "anomaly": {"kind": "river", "model": scorer, "features": ["x"]},
        "faces": {"kind": "faces"},
        "trees": LGBMRegressor(n_estimators=3, verbose=-1).fit(x, x.x),
        "linear": {"kind": "river", "model": steps},
        "remote": {"kind": "remote", "url": f"{REMOTE_HOST}/v2/models/m/infer", "features": ["x"]},
    }
    return {name: experts.dump(model) for name, model in made.items()}


def create(svc, name, **settings):
    return svc.create_pool(name, **{"memory": 12, "seed": 1, "deadline": 60} | settings)


def play(pool):
    """What `carry_on` goes on from."""
    serve(pool, range(20))
    pool.add("c")
    serve(pool, range(20, 24))
    answer(pool, [*range(2, 22), 30])
    pool.retire("c")
    return pool


def warm(pool, count, batch=50):
    for start in range(100, 100 + count, batch):
        serve(pool, ids := range(start, start + batch))
        answer(pool, ids)
    return pool


def every_rule_and_task(svc):
    pools = {f"numbers-{rule}": NUMBERS | {"rule": rule} for rule in rule_names("regression")}
    pools |= {f"classes-{rule}": LABELS | {"rule": rule} for rule in rule_names("classification")}
    for rule in rule_names("bandit"):
        pools[f"bandit-{rule}"] = BANDIT | (NUMBERS if rule == "exp4" else {}) | {"rule": rule}
    for loss in ("absolute", "percentage", "pinball:0.9"):
        pools[f"loss-{loss}"] = NUMBERS | {"loss": loss, "prior": [1, 2]}
    pools["fixed-rate"] = NUMBERS | {"rule": "hedge", "params": {"eta": 0.5}}
    pools["review"] = LABELS | {"label_budget": 0.5, "confidence": 0.6}
    pools["costs"] = LABELS | {"costs": {"yes": 3}}
    pools["canary"] = NUMBERS | {"caps": {"b": 0.05}}
    pools["wide"] = BANDIT | {"arms": [*ARMS, *map(str, range(38))]}  # its state is in pieces
    for name, settings in pools.items():
        play(create(svc, name, **settings))
    play(warm(create(svc, "quantiles", quantiles=[0.1, 0.5, 0.9], **NUMBERS), 50))
    play(warm(create(svc, "intervals", intervals=[0.8], **NUMBERS), 50))
    play(warm(create(svc, "features", follow=0.25, **BANDIT, **NUMBERS), 50))


def hosted(svc, dumped):
    pushed = {
        name: svc.push_model(data, name, classes=CLASSES if name == "lightgbm" else None)
        for name, data in dumped.items()
    }
    remote, regressors = pushed.pop("remote"), {n: pushed.pop(n) for n in ("trees", "linear")}
    play(create(svc, "hosted", experts={"a": None} | pushed, detectors=["b"], classes=CLASSES))
    pool = create(svc, "hosted-numbers", experts={"a": None, "b": None} | regressors)
    play(warm(pool, 260, batch=1))  # so many lessons that the learner saves a snapshot
    pool.add("remote", remote)


def waits(svc):
    for name, silence in (("held", 1), ("expired", None)):
        pool = create(svc, name, unanswered=silence, wait=0.01, memory=40, **NUMBERS)
        serve(pool, [50, 51])
        time.sleep(0.05)
        pool.update(wait=CENTURY)
        play(pool)
    pool = play(create(svc, "targets", intervals=[0.8], **NUMBERS))
    serve(pool, range(60, 72))
    pool.actuals(at=[10, 12], outcomes=[0.5, 0.75], keys=["north", "north"])
    pool = create(svc, "source", memory=1, **NUMBERS)
    pool.observe(range(3), np.ones((3, 2)), [1, 2, 3], source="file", mark="m")


def corrections(svc):
    pool = play(warm(create(svc, "corrected", memory=1000, **NUMBERS), 300))
    pool.feedback(380, 0.875, revise="first")
    pool.feedback(380, 0.125, revise="second")
    pool.retract([381])
    pool.add("late")
    pool.backfill(ids := range(350, 400), {"late": [id_ % 7 / 8 for id_ in ids]})
    pool.settle()
    pool = create(svc, "retirements", experts=["a", "b", "silent", *"rstuv"])
    pool.observe(range(60, 64), np.arange(32).reshape(4, 8) / 32, [0.5] * 4)
    play(warm(pool, 50))
    for name in "rstuv":
        pool.retire(name)
    # `local()` learns a correction only before the pool's next prediction or report.
    play(create(svc, "new-rule", **NUMBERS)).update(rule="boa", loss="absolute")
    play(create(svc, "unlearned", **NUMBERS)).feedback(15, 0.25, revise=True)


def scattered(svc):
    """Its outcomes are in the log of edits, but for one page that has been written since."""
    pool = create(svc, "scattered", memory=100, **NUMBERS)
    for start in range(0, 24, 2):
        serve(pool, [start, start + 1])
    answer(pool, [*range(2, 22), 30])
    pool.retract([5])


def migrated(svc, store):
    old = spaces_in("v1/backup") | spaces_in("v1/spellings")
    for name in ("spellings", "absolute", "percentage"):
        store.load(f"pool:{name}", old[f"pool:{name}"], replace=False)
    migrate(store, "spellings")
    migrate(store, "absolute")
    with suppress(KeyboardInterrupt):
        migrate(Crashing(store, 2), "percentage")


def shared(svc, url):
    """Once a client has met another's commit, it lists its own."""
    pool = play(create(svc, "shared", **NUMBERS))
    with onlinesvc.local(url) as other:
        for id_, one in enumerate([other.pool("shared"), pool], 50):
            serve(one, [id_])


def fill(url, dumped):
    with onlinesvc.local(url, remote_hosts=REMOTE_HOST) as svc, closing(open_store(url)) as store:
        every_rule_and_task(svc)
        hosted(svc, dumped)
        waits(svc)
        scattered(svc)
        shared(svc, url)
        migrated(svc, store)
        with patch.object(index, "RUN", 128):  # or a sealed run would be most of each file
            corrections(svc)


def main():
    (target := FOLDER / f"v{FORMAT}").mkdir()
    dumped = models()
    with tempfile.TemporaryDirectory() as name, RedisServer(name) as redis:
        folder, url = Path(name), f"sqlite:///{name}/pools.db"
        fill(redis.url, dumped)
        redis.call("SAVE")
        fill(url, dumped)
        with closing(open_store(url)) as store:
            archive.backup(store, folder / "backup")
        for file in ("pools.db", "dump.rdb", "backup"):
            (target / f"{file}.xz").write_bytes(lzma.compress((folder / file).read_bytes()))
        with (
            ThreadServer(url) as server,
            onlinesvc.connect(server.address) as svc,
            closing(open_store(url)) as store,
        ):
            lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in carry_on(svc).items())
            (target / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
            figures = json.dumps(report(svc, store), indent=0)
            (target / "report.json.xz").write_bytes(lzma.compress(figures.encode()))


if __name__ == "__main__":
    with patch.object(limits, "WAITING_SECONDS", 1e10):  # format 1's have waited long
        main()
