from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from experts.boosting import AdaBoost, AlternatingTree, GradientClassifier
from onlinesvc.analysis.tables import as_table
from onlinesvc.analysis.training import diagnosis, validation
from onlinesvc.analysis.training.examples import Roles, read_examples
from onlinesvc.analysis.training.report import report
from onlinesvc.analysis.training.summary import figures, summarise
from onlinesvc.analysis.training.validation import deal, train
from onlinesvc.errors import InvalidInput

X = np.random.default_rng(0).normal(size=(240, 4))


def examples_of(y):
    columns = dict(zip("abcd", X[: len(y)].T, strict=True))
    return read_examples(as_table(columns | {"y": list(map(str, y))}, "t"), "y")


def run(estimator, y, limits=(20,), choose=True):
    examples = examples_of(y)
    trained = train(estimator, examples, limits, 4, choose=choose, seed=0)
    return examples, trained, summarise("gbm", examples, trained)


@given(st.lists(st.integers(2, 30), min_size=2, max_size=5), st.integers(2, 12))
def test_folds_share_out_every_class_of_a_sorted_table(counts, folds):
    examples = examples_of(np.repeat(np.arange(len(counts)), counts))
    parts = deal(examples, folds, 0)
    assert sorted(np.concatenate(parts)) == list(range(sum(counts)))
    shares = [np.bincount(examples.y[rows], minlength=len(counts)) for rows in parts]
    assert np.ptp(shares, axis=0).max() <= 1


def test_noise_gets_few_rounds_an_honest_error_and_no_confidence():
    noise = np.random.default_rng(1).integers(2, size=240)
    _, trained, summary = run(AlternatingTree(), noise)
    assert summary["cv_error"] == pytest.approx(0.5, abs=0.07)
    assert summary["cv_log_loss"] < 0.72
    assert abs(trained.model.predict_proba(X) - 0.5).mean() < 0.1


def test_more_rounds_are_tried_while_they_help():
    _, trained, summary = run(GradientClassifier(), X.sum(axis=1) > 0, limits=(4, 12))
    assert trained.model.rounds == 12
    assert "More than the 12 rounds tried" in summary["notes"][0]


@pytest.mark.parametrize(
    "estimator", [AlternatingTree(), AdaBoost(), GradientClassifier()], ids=str
)
def test_a_class_of_one_row_is_kept_and_counted_wrong(estimator):
    y = np.where(X[:, 0] > 0, "x", "y")
    y[5] = "a"
    _, trained, summary = run(estimator, y, limits=(10,))
    assert trained.model.classes_.tolist() == ["a", "x", "y"]
    assert summary["classes"]["a"].items() >= {"rows": 1, "cv_error": 1, "recall": 0}.items()
    assert summary["cv_error"] < 0.05
    assert 'The class "a" has only 1 row.' in summary["notes"]


def test_the_diagnosis_finds_what_was_planted():
    y = X[:, 2] > 0
    flipped = np.argsort(-abs(X[:, 2]))[40:100:20]
    y[flipped] ^= True
    examples, trained, _ = run(GradientClassifier(leaves=2), y)
    assert set(diagnosis.suspects(trained, examples)[:3]) == set(flipped)
    assert diagnosis.importance(trained, examples).argmax() == 2
    values, means = diagnosis.dependence(trained.model, examples, 2)
    assert (means[:, 1] > 0.5).tolist() == [value > 0 for value in values]


def test_rows_of_equal_confidence_are_answered_together():
    chances = np.array([[0.9, 0.1], [0.1, 0.9], [0.6, 0.4], [0.99, 0.01]])
    confidence, answered, accuracy = diagnosis.coverage(chances, np.array([0, 0, 1, 0]), np.ones(4))
    assert confidence.tolist() == [0.99, 0.9, 0.6]
    assert answered.tolist() == [0.25, 0.75, 1]
    assert accuracy == pytest.approx([1, 2 / 3, 0.5])


@pytest.mark.parametrize(("cut", "folds", "tested"), [(0, None, 96), (1.5, None, 240), (0, 5, 240)])
def test_a_large_table_tests_fewer_folds_unless_a_class_is_rare(monkeypatch, cut, folds, tested):
    monkeypatch.setattr(validation, "ENOUGH_ROWS", 50)
    monkeypatch.setattr(validation, "ENOUGH_OF_A_CLASS", 30)
    y = X[:, 2] > cut
    flipped = deal(examples_of(y), 5, 0)[0][0]
    examples = examples_of(y)
    examples.X.loc[flipped, "c"] = 9.0  # a row of the first class, deep among the second
    trained = train(GradientClassifier(leaves=2), examples, (20,), folds, choose=True, seed=0)
    summary = summarise("gbm", examples, trained)
    assert (summary["rows"], summary["tested_rows"]) == (240, tested)
    assert summary["cv_error"] < 0.08
    assert flipped in diagnosis.suspects(trained, examples)
    assert ("5-fold error" in report(summary, examples, trained)) == (tested == 240)
    assert any("--folds 5" in note for note in summary["notes"]) == (tested < 240)


def timed(y, times, **more):
    columns = dict(zip("abcd", X[: len(y)].T, strict=True)) | {"y": y, "when": times}
    return read_examples(as_table(columns | more, "t"), "y", Roles(time="when"))


@given(st.lists(st.integers(0, 30), min_size=20, max_size=100), st.integers(2, 8))
def test_periods_follow_one_another_and_keep_the_rows_of_one_time_together(times, folds):
    examples = timed(X[: len(times), 0], times)
    try:
        parts = validation.periods(examples, examples.times, folds)
    except InvalidInput:
        reject()
    earlier = np.delete(examples.times, np.concatenate(parts))
    spans = [earlier, *(examples.times[rows] for rows in reversed(parts))]
    assert all(one.max() < later.min() for one, later in pairwise(spans))
    assert 1 < len(parts) <= folds


def test_a_split_by_time_is_not_flattered_by_neighbours():
    """Each day has its own class, and a level of "a" that gives the day away."""
    random = np.random.default_rng(0)
    day = random.permutation(240) // 6
    y, level = random.choice(["no", "yes"], 40)[day], random.random(40)[day]
    examples = timed(y, [f"{1 + d % 28:02}.{1 + d // 28:02}.2024" for d in day], a=level)
    assert list(examples.X) == list("abcd")
    found = {}
    for one in (examples, examples._replace(times=None)):
        trained = train(AlternatingTree(), one, (30,), None, choose=True, seed=0)
        summary = summarise("adtree", one, trained)
        found[summary["split"]] = summary["cv_auc"]
    assert found["time"] < 0.7 < 0.85 < found["shuffled"]
    assert "Later rows" in report(*run_timed(examples))


def run_timed(examples):
    trained = train(GradientClassifier(), examples, (5,), 2, choose=False, seed=0)
    return summarise("gbm", examples, trained), examples, trained


def test_a_class_that_only_came_early_is_pointed_out():
    y = np.where(np.arange(240) < 10, "old", np.where(X[:, 0] > 0, "x", "y"))
    summary = run_timed(timed(y, np.arange(240)))[0]
    assert list(summary["classes"]) == ["x", "y"]
    assert 'The class "old" has 0 tested rows.' in summary["notes"]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1] * 30 + [2] * 10, "too few different times"),
        (range(40), "earlier half has only one outcome"),
        (["01/02/2024", "02/01/2024"] * 20, "the day or the month first"),
        (["2024-01-02"] * 39 + [None], "row 39, .* is blank"),
    ],
)
def test_a_table_that_cannot_be_split_by_time_is_refused(times, message):
    with pytest.raises(InvalidInput, match=message):
        run_timed(timed(["a"] * 25 + ["b"] * 15, list(times)))


def test_a_rare_class_gets_its_precision_and_recall():
    y = np.where(
        X[:, 0] + X[:, 1] / 2 + np.random.default_rng(1).normal(size=240) > 2, "fraud", "ok"
    )
    _, trained, summary = run(GradientClassifier(leaves=2), y)
    fraud, chances, found = y == "fraud", trained.held_out[:, 0], summary["classes"]["fraud"]
    assert (found["rare"], summary["classes"]["ok"]["rare"]) == (True, False)
    assert found["recall"] == pytest.approx((chances > 0.5)[fraud].mean())
    for one in found["thresholds"]:
        named = chances >= one["threshold"]
        assert (one["precision"], one["recall"]) == pytest.approx(
            (fraud[named].mean(), named[fraud].mean())
        )
    assert found["thresholds"][-1]["recall"] >= 0.9
    ranked = np.mean(chances[fraud][:, None] > chances[~fraud])
    assert summary["cv_auc"] == pytest.approx(ranked, abs=0.05)
    assert {"AUC", 'Finding "fraud"'} <= set(figures(summary))
