import json
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import experts
from experts.boosting import GradientClassifier, GradientRegressor
from experts.trial import examine
from onlinesvc.cli.evaluate import evaluate
from onlinesvc.cli.train import train
from onlinesvc.errors import InvalidInput
from tests.analysis.offpolicy.logs import ARMS, simulate

ELIGIBLE = np.random.default_rng(0).random((1500, 3)) < [1, 0.7, 0.7]
LOG = simulate(1, 1500, "yes or no", even=0.5, eligible=ELIGIBLE).frame
PAST = simulate(2, 1500, "yes or no").frame


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """A process for each trial of a model would take most of these tests' time."""
    monkeypatch.setattr(experts, "inspect", lambda data: experts.Description("", **examine(data)))


def run(command, line):
    result = CliRunner().invoke(command, [*line.split(), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def features(frame, arm=None):
    columns = {name: frame[f"feature:{name}"].to_numpy() for name in ("length", "country")}
    return columns if arm is None else columns | {"arm": np.broadcast_to(arm, len(frame))}


def judged(model, options=""):
    Path("model").write_bytes(model if isinstance(model, bytes) else experts.dump(model))
    [found] = run(evaluate, f"log.csv --model model {options}")["policies"]
    return found


def ips(shares):
    chance = shares[np.arange(len(LOG)), [ARMS.index(arm) for arm in LOG["arm"]]]
    return pytest.approx(np.mean(chance / LOG["probability"].to_numpy() * LOG["reward"].to_numpy()))


def greedy(scores):
    scores = np.where(ELIGIBLE, scores, -np.inf)
    tops = scores == scores.max(axis=1, keepdims=True)
    return tops / tops.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("kind", [GradientRegressor, GradientClassifier])
def test_a_model_of_the_reward_is_followed_among_the_eligible_arms(kind):
    model = kind(rounds=10).fit(features(PAST, PAST["arm"].to_numpy()), PAST["reward"].to_numpy())
    predict = model.predict if kind is GradientRegressor else lambda X: model.predict_proba(X)[:, 1]
    scores = np.transpose([predict(features(LOG, np.array(arm, object))) for arm in ARMS])
    found = judged(model)
    assert found["ips"] == ips(greedy(scores))
    assert not found["uncovered"]


def test_a_classifier_is_drawn_from_or_followed():
    model = GradientClassifier(rounds=5).fit(features(PAST), PAST["best"].to_numpy())
    chances = model.predict_proba(features(LOG))[:, [list(model.classes_).index(a) for a in ARMS]]
    chances *= ELIGIBLE
    assert judged(model)["ips"] == ips(chances / chances.sum(axis=1, keepdims=True))
    assert judged(model, "--greedy")["ips"] == ips(greedy(chances))


def test_bare_labels_must_be_named():
    labels = [ARMS.index(arm) for arm in PAST["best"]]
    data = lightgbm.Dataset(
        PAST["feature:length"].to_numpy()[:, None], labels, feature_name=["length"]
    )
    booster = lightgbm.train({"objective": "multiclass", "num_class": 3, "verbose": -1}, data, 3)
    with pytest.raises(InvalidInput, match="--classes"):
        judged(booster.model_to_string().encode())
    found = judged(booster.model_to_string().encode(), f"--greedy --classes {','.join(ARMS)}")
    assert found["ips"] == ips(greedy(booster.predict(LOG["feature:length"].to_numpy()[:, None])))


@pytest.mark.parametrize(
    ("names", "y", "message"),
    [
        (["length"], np.arange(40.0) / 7, 'needs a text feature named "arm"'),
        (["lenght", "arm"], np.arange(40.0) / 7, 'lacks its feature "lenght" .did you mean'),
        (["probability", "arm"], np.arange(40.0) / 7, "known only after the choice"),
        (["length", "arm"], np.resize(["a", "b", "c"], 40), "a number, or two classes"),
        (["length"], np.resize(["a", "b"], 40), "are not the arms"),
    ],
)
def test_a_model_that_is_no_policy_is_refused(names, y, message):
    X = {name: np.resize(ARMS, 40).tolist() if name == "arm" else np.arange(40.0) for name in names}
    model = GradientRegressor(rounds=1) if y.dtype == float else GradientClassifier(rounds=1)
    with pytest.raises(InvalidInput, match=f"model: .*{message}"):
        judged(model.fit(X, y))


def test_a_file_that_is_no_model_is_refused():
    with pytest.raises(InvalidInput, match="model: the model's format is unknown"):
        judged(b"a,b\n")


def test_an_export_trains_a_model_of_the_reward_with_no_options():
    simulate(3, 4000).frame.with_columns(
        pl.col("reward") * 10 - 5, reward_low=-5, reward_high=5
    ).write_parquet("past")
    summary = run(train, "past --out model --rounds 40 --folds 2")
    assert (summary["task"], summary["features"]) == (
        "regression",
        ["length", "country", "noise", "arm"],
    )
    found = run(evaluate, "log.csv --model model --policy-arm best")
    best, ours = found["policies"]
    assert ours["dr"] == pytest.approx(best["dr"], abs=0.02)
    assert found["notes"] == []


def test_arms_that_look_like_numbers_or_gaps_stay_text():
    names = dict(zip(ARMS, ["1", "07", "NA"], strict=True))
    PAST.drop("^probability:.*$").with_columns(pl.col("arm").replace(names)).write_csv("past")
    run(train, "past --outcome reward --out model --rounds 2 --folds 2 --time time")
    assert set(json.loads(Path("model").read_text())["categories"]["arm"]) == {"1", "07", "NA"}


@pytest.mark.parametrize("ids", [pl.col("id"), None], ids=["by id", "by time"])
def test_a_model_is_never_judged_on_the_rewards_that_it_learned(ids):
    frame = LOG.with_columns(id=ids, reward=np.random.default_rng(0).integers(2, size=1500))
    frame.write_parquet("past")
    frame.head(900).write_parquet("start")
    frame.write_csv("log.csv")
    run(train, "past --out model --rounds 60 --shrinkage 0.5 --folds 2")
    found = run(evaluate, "log.csv --model model")
    assert found["policies"][0]["dr"] == pytest.approx(0.5, abs=0.07)
    assert "trained on this log" in found["notes"][-1]
    unmarked = experts.boosting.from_json(Path("model").read_bytes())
    assert judged(unmarked)["dr"] > 0.7

    run(train, "start --out model --rounds 60 --shrinkage 0.5 --folds 2")
    found = run(evaluate, "log.csv --model model")
    assert found["decisions"] == 600
    assert found["policies"][0]["dr"] == pytest.approx(0.5, abs=0.1)


def test_a_plain_log_trains_on_all_but_the_probability():
    plain = LOG.select(
        "arm", "probability", reward=pl.col("reward") * 9, length="feature:length", best="best"
    )
    plain.write_csv("log.csv")
    summary = run(train, "log.csv --outcome reward --ignore best --out model --rounds 5 --folds 2")
    assert summary["features"] == ["length", "arm"]
    found = run(evaluate, "log.csv --model model --reward-range 0 9")
    assert "trained on this log" in found["notes"][0]


def test_an_export_trains_a_classifier_of_its_arms_on_the_features_alone():
    summary = run(
        train, "log.csv --outcome arm --ignore feature:noise --out model --rounds 5 --folds 2"
    )
    assert summary["features"] == ["length", "country"]
    found = run(evaluate, "log.csv --model model")
    assert found["policies"][0]["dr"] == pytest.approx(found["logged"]["dr"], abs=0.05)


def test_a_table_that_is_no_log_needs_its_outcome():
    LOG.drop("probability").write_csv("log.csv")
    with pytest.raises(InvalidInput, match="--outcome"):
        run(train, "log.csv")


def test_codes_in_an_export_are_learned_from_unless_each_is_one_rows():
    codes = np.random.default_rng(0).choice(["01234", "75001"], len(LOG))
    right = (codes == "01234") == (LOG["arm"] == ARMS[0]).to_numpy()
    more = {"feature:zip": codes, "feature:visit_id": np.arange(len(LOG)), "reward": right * 1.0}
    LOG.with_columns(**more).write_csv("log.csv")
    run(train, "log.csv --out reward.json")
    [found] = run(evaluate, "log.csv --model reward.json")["policies"]
    assert found["snips"] > 0.8
    assert '"zip"' in (model := Path("reward.json").read_text())
    assert "visit_id" not in model
