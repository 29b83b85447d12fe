"""What a user states at a push, through a real server."""

import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from click.testing import CliRunner
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import experts
import onlinesvc
from experts.boosting import AlternatingTree, to_json
from experts.trial import examine
from onlinesvc.cli.main import main

X = pd.DataFrame(np.random.default_rng(0).integers(-2, 3, (200, 2)) / 2, columns=["a", "b"])
LABELS = np.where(X["a"] > 0, "fraud", "legit")
ENCODED = 1 * (LABELS == "legit")
POOL = ["legit", "fraud"]
SMALL = {"n_estimators": 4, "n_jobs": 1}


def push(address, *arguments):
    result = CliRunner().invoke(main, ["models", "push", *map(str, arguments), "--server", address])
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


def test_a_file_that_names_no_classes_serves_named_ones_only_in_a_stated_order(address, tmp_path):
    model = LGBMClassifier(**SMALL, verbose=-1).fit(X, LABELS)
    model.booster_.save_model(path := tmp_path / "model.txt")
    bare, stated = push(address, path), push(address, path, "--classes", "fraud,legit")
    with onlinesvc.connect(address) as svc:
        for classes in (POOL, sorted(POOL)):
            with pytest.raises(onlinesvc.InvalidInput, match="classes"):
                svc.create_pool("refused", experts={"m": bare}, classes=classes)
        for name, reference, classes in (("named", stated, POOL), ("numbered", bare, [1, 0])):
            pool = svc.create_pool(name, experts={"m": reference}, classes=classes)
            served = pool.predict_many(None, features=X).probabilities
            assert_allclose(served, model.predict_proba(X)[:, ::-1])


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(**SMALL),
        LGBMClassifier(**SMALL, verbose=-1),
        LogisticRegression(),
        make_pipeline(StandardScaler(), XGBClassifier(**SMALL)),
        AlternatingTree(2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_labels_0_and_1_are_not_guessed_for_classes_out_of_sorted_order(model):
    data = experts.dump(model.fit(X, ENCODED))
    with pytest.raises(experts.ModelError, match="Push it with classes="):
        experts.load(data, POOL)
    assert experts.load(data, sorted(POOL)).classes == ("fraud", "legit")
    for source in (model, data):
        assert experts.load(experts.dump(source, classes=["z", "a"]), "az").classes == ("z", "a")


def test_every_kind_of_file_has_its_bare_labels_for_classes_until_they_are_stated():
    booster = XGBClassifier(**SMALL).fit(X, ENCODED).get_booster()
    for data in (
        booster.save_raw("json"),
        booster.save_raw("ubj"),
        skops.io.dumps(LogisticRegression().fit(X, ENCODED)),
        to_json(AlternatingTree(2).fit(X, ENCODED)).encode(),
    ):
        assert examine(experts.dump(data))["classes"] == ("0", "1")
        assert examine(experts.dump(data, classes=POOL))["classes"] == tuple(POOL)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (LABELS, {"classes": POOL}, "names its own classes"),
        (ENCODED, {"classes": ["a", "b", "c"]}, "has 2 classes"),
        (ENCODED, {"classes": ["a", "a"]}, "each of them once"),
        (ENCODED, {"classes": "ab"}, "as lists"),
        (ENCODED, {"missing": 0}, "only for a model of the kind xgboost"),
    ],
    ids=range(5),
)
def test_a_statement_that_does_not_fit_the_model_is_refused(labels, options, cause):
    with pytest.raises(experts.ModelError, match=cause):
        experts.load(experts.dump(LogisticRegression().fit(X, labels), **options))


def test_xgboosts_number_for_a_gap_is_stated_for_a_file_and_kept_from_an_object(address, tmp_path):
    model = XGBRegressor(**SMALL, missing=0).fit(X, 5 * (X["a"] == 0) + X["b"])
    for name in ("model.ubj", "model.json"):
        model.save_model(path := tmp_path / name)
        assert_allclose(experts.load(experts.dump(path, missing=0)).advise(X), model.predict(X))
    with onlinesvc.connect(address) as svc:
        models = {"file": push(address, path, "--missing", 0), "object": svc.push_model(model)}
        for name, reference in models.items():
            pool = svc.create_pool(name, experts={"m": reference})
            assert_allclose(pool.predict_many(None, features=X).values, model.predict(X))


def test_the_empty_text_reaches_a_model_apart_from_a_gap(address):
    frame = pd.DataFrame({"plan": pd.Categorical(["", None, "gold"] * 100)})
    model = LGBMRegressor(**SMALL, verbose=-1).fit(frame, [20, 1, 5] * 100)
    with onlinesvc.connect(address) as svc:
        pool = svc.create_pool("p", experts={"m": svc.push_model(model)})
        assert_allclose(pool.predict_many(None, features=frame).values, model.predict(frame))
        assert_allclose(pool.predict("e", features={"plan": ""}).value, model.predict(frame)[0])


def test_a_dump_for_people_to_read_is_refused_by_its_name(tmp_path):
    lightgbm = LGBMRegressor(**SMALL, verbose=-1).fit(X, ENCODED).booster_
    for indent in (None, 2):
        with pytest.raises(experts.ModelError, match="LightGBM's dump_model; use its save_model"):
            experts.inspect(json.dumps(lightgbm.dump_model(), indent=indent).encode())
    with pytest.raises(experts.ModelError, match="LightGBM's dump_model"):
        experts.inspect(json.dumps(lightgbm.dump_model(), sort_keys=True).encode())
    xgboost = XGBRegressor(**SMALL).fit(X, ENCODED).get_booster()
    for form in ("text", "json"):
        xgboost.dump_model(path := tmp_path / form, dump_format=form)
        with pytest.raises(experts.ModelError, match="XGBoost's dump_model; use its save_model"):
            experts.inspect(path.read_bytes())
