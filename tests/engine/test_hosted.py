import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import experts
import onlinesvc
from onlinesvc.store import archive
from onlinesvc.store.urls import open_store
from tests.experts.samples import table
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer

LINEAR = {
    "kind": "river",
    "model": ["preprocessing.StandardScaler", "linear_model.LinearRegression"],
}
DETECTOR = {"kind": "river", "model": "anomaly.GaussianScorer", "features": ["x"]}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(200, 2)), columns=["x", "y"])
Y = (3 * X.x - X.y).to_numpy()


def test_a_hosted_model_answers_as_its_library_does_whatever_the_order_of_names(svc, name):
    frame, number = table()
    model = LGBMClassifier(n_estimators=10, verbose=-1).fit(
        frame, np.where(number > 0, "up", "down")
    )
    pool = svc.create_pool(name, experts={"gbm": svc.push_model(model)}, classes=["up", "down"])
    expected = model.predict_proba(frame)[:, ::-1]
    served = pool.predict_many(None, features=frame[frame.columns[::-1]])
    assert served.probabilities == pytest.approx(expected)
    row = frame.iloc[7].to_dict()
    assert pool.predict("e", features=row).probabilities["up"] == pytest.approx(expected[7, 0])
    with pytest.raises(onlinesvc.AlreadyExists):
        pool.predict("e", features=row | {"city": "Rome"})
    for given, message in (
        ({"features": {"size": 1.0}}, 'expert "gbm".*"age"'),
        ({}, "features: there are none"),
        ({"features": row | {"age": np.inf}}, 'feature "age" is infinite'),
        ({"features": row, "advice": {"gbm": 0.5}}, "it is hosted"),
        ({"features": {f"f{n}": 0.0 for n in range(10_001)}}, "limit is 10,000"),
    ):
        with pytest.raises(onlinesvc.InvalidInput, match=message):
            pool.predict("f", **given)


def expected_advice(rows):
    learner = experts.load(experts.dump(LINEAR))
    learner.learn({name: X[name].to_numpy()[rows] for name in X}, Y[rows])
    return learner.advise({name: X[name].to_numpy() for name in X})


def test_a_learner_ends_the_same_through_conflicts_restarts_and_duplicates(fresh_store):
    def teach(pools, rows):
        for row in rows:  # each server's cache is stale at every call
            ids = range(row, row + 5)
            pools[row % 2].predict_many(ids, features=X.iloc[ids])
            for pool in (pools[1 - row % 2], pools[row % 2]):
                pool.feedback_many(ids, Y[ids])

    for rows in (range(0, 100, 5), range(100, 200, 5)):
        with (
            ThreadServer(fresh_store) as one,
            ThreadServer(fresh_store) as two,
            onlinesvc.connect(one.address) as first,
            onlinesvc.connect(two.address) as second,
        ):
            pool = first.create_pool("p", experts={"linear": first.push_model(LINEAR)})
            teach([pool, second.pool("p")], rows)
            second.pool("p").settle()  # which holds for every server
            ids = pool.predict_many(None, features=X[:3]).ids
            advice = [pool.event(id_).advice["linear"] for id_ in ids]
    assert advice == expected_advice(slice(None))[:3].tolist()


def test_a_learner_learns_history_row_by_row_and_only_events_since_it_joined(svc, name):
    model = svc.push_model(LINEAR)
    pool = svc.create_pool(name, experts={"old": model})
    pool.observe(range(100), None, Y[:100], features=X[:100])
    assert pool.event(99).advice["old"] == expected_advice(slice(99))[99]
    pool.predict_many(range(100, 150), features=X[100:150])
    pool.add("new", model)
    pool.predict_many(range(150, 200), features=X[150:][["y", "x"]])
    assert pool.event(150).features == X.iloc[150].to_dict()
    pool.feedback_many(range(100, 200), Y[100:])
    assert pool.event(150).features == {}
    pool.predict("next", features=X.iloc[0])
    expected = {"old": expected_advice(slice(None))[0], "new": expected_advice(slice(150, 200))[0]}
    assert pool.event("next").advice == pytest.approx(expected)


def test_a_pool_of_one_hosted_detector_answers_while_it_warms_up(svc, name):
    pool = svc.create_pool(name, experts={"d": svc.push_model(DETECTOR)}, classes=["ok", "odd"])
    odd = np.arange(600) % 10 == 9
    x = np.random.default_rng(0).normal(size=600) + 9 * odd
    for rows in np.arange(600).reshape(-1, 20):
        chances = pool.predict_many(rows, features={"x": x[rows]}).probabilities[:, 1]
        pool.feedback_many(rows, np.where(odd[rows], "odd", "ok"))
    assert chances[odd[rows]].min() > chances[~odd[rows]].max()


@pytest.mark.parametrize("observed", [False, True])
def test_callers_scores_on_any_scale_are_calibrated_and_the_useful_one_leads(svc, name, observed):
    random = np.random.default_rng(0)
    odd = random.random(2000) < 0.1
    scores = {
        "sharp": -1e6 + 1e3 * (random.normal(size=2000) + 4 * odd),
        "noise": random.integers(2, size=2000),
    }
    pool = svc.create_pool(name, detectors=["noise"], classes=[0, 1])
    pool.predict("early", {"noise": 1})
    pool.add("sharp", detector=True)
    pool.feedback("early", 0)
    if observed:
        pool.observe(None, scores, odd, rounds=np.arange(2000) // 50)
    else:
        for rows in np.arange(2000).reshape(-1, 50):
            pool.predict_many(rows, {name: column[rows] for name, column in scores.items()})
            pool.feedback_many(rows, odd[rows])
    stats = pool.stats()
    assert (stats.weights["sharp"] > 0.9, stats.loss < 0.15) == (True, True)
    with pytest.raises(onlinesvc.InvalidInput, match='advice of "sharp"'):
        pool.predict("e", {"sharp": np.inf})


def test_a_backup_from_sqlite_goes_on_the_same_in_redis(tmp_path):
    def go_on(svc):
        pool = svc.pool("p")
        receipts = pool.feedback_many(range(90, 150), Y[90:150]).statuses
        pool.settle()
        served = pool.predict_many(
            range(150, 200), {"v": Y[150:]}, features=X[150:], keys=["k"] * 50
        )
        return receipts, served.values.tolist(), svc.pool("b").choose_many(range(50)).arms

    source = f"sqlite:///{tmp_path}/pools.db"
    with ThreadServer(source) as server, onlinesvc.connect(server.address) as svc:
        pool = svc.create_pool("p", experts={"linear": svc.push_model(LINEAR), "v": None})
        pool.predict_many(range(150), {"v": Y[:150] + 1}, features=X[:150], keys=["k"] * 150)
        pool.feedback_many(range(100), Y[:100])
        svc.create_pool("b", arms=["x", "y"], unanswered="ignore")
        store = open_store(source)
        archive.backup(store, tmp_path / "backup")
        store.close()
        expected = go_on(svc)
    assert expected[0] == [onlinesvc.Status.DUPLICATE] * 10 + [onlinesvc.Status.APPLIED] * 50
    with RedisServer(tmp_path) as redis, (tmp_path / "backup").open("rb") as file:
        store = open_store(redis.url)
        archive.Archive(file).restore(store)
        store.close()
        with ThreadServer(redis.url) as server, onlinesvc.connect(server.address) as svc:
            assert go_on(svc) == expected
