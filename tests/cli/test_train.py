import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_breast_cancer

import experts
from onlinesvc.cli.train import train
from onlinesvc.errors import InvalidInput
from tests.browser import browser, errors
from tests.experts.samples import columns, table, words

FRAME, Y = table()
TWO = np.where(Y > 0, "high", "low")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(options, frame=FRAME, y=TWO):
    """On a table as R writes it, with row names and NA, and sorted by the outcome."""
    rows = frame.assign(y=y).sort_values("y").reset_index(drop=True)
    rows.to_csv("table.csv", na_rep="NA")
    arguments = ["table.csv", "--outcome", "y", "--folds", "3", *options.split()]
    return CliRunner().invoke(train, arguments, catch_exceptions=False).output


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ("--method adtree --rounds 12", TWO),
        ("--method adaboost --rounds 30 --leaves 4 --shrinkage 0.5", words(Y)),
        ("--method gbm --rounds 50", words(Y)),
        ("--rounds 50 --loss exponential --categories floor", TWO),
        ("--rounds 50", Y),
        ("--rounds 50 --loss huber", Y),
    ],
    ids=["adtree", "adaboost", "deviance", "exponential", "squared", "huber"],
)
def test_the_model_file_serves_by_name_as_well_as_it_was_said_to(options, y):
    summary = json.loads(run(f"{options} --out model --json", y=y))
    assert summary["features"] == list(FRAME)
    assert summary["categories"] == ["city", "floor"][: 1 + ("floor" in options)]
    assert list(summary["left_out"]) == ["(row names)"]
    assert summary["training_error"] < summary["cv_error"] < summary["baseline_error"] / 2
    expert = experts.load(experts.dump("model"))
    advice = expert.advise(columns(FRAME))
    if y is Y:
        assert np.mean((advice - y) ** 2) / y.var() == pytest.approx(summary["training_error"])
    else:
        wrong = np.array(expert.classes)[advice.argmax(axis=1)] != y
        assert wrong.mean() == pytest.approx(summary["training_error"])


def test_the_rounds_are_chosen_and_a_leak_is_pointed_out():
    output = run("--method adaboost", FRAME.assign(refund=TWO))
    assert 'AdaBoost for "y": 1 round, 300 rows, 6 features' in output
    assert '"refund" alone gives the outcome away' in output


def test_the_tree_is_printed():
    assert re.search(r"\(\d\) city (=|!=) Oslo: [-+]\d", run("--method adtree --rounds 3"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method adtree --leaves 3", "--leaves goes with --method adaboost or gbm"),
        ("--loss exponential", "2 classes, not 3"),
        ("--report table.csv", "a file of its own"),
        ("--report model", "a file of its own"),
        ("--report absent/report.html", "no folder"),
    ],
)
def test_a_refusal_changes_no_file(options, message):
    Path("model").write_text("the old model")
    with pytest.raises(InvalidInput, match=message):
        run(f"{options} --out model", y=words(Y))
    assert Path("model").read_text() == "the old model"
    assert {path.name for path in Path().iterdir()} == {"model", "table.csv"}


def test_the_report_shows_margins_growing_after_the_training_error_is_zero():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    run("--method adaboost --rounds 150 --report report.html", X[:300], y[:300])
    page = Path("report.html").read_text("utf-8")
    found = re.search(r"zero at round (\d+)\..*?margin grows from (\S+) to (\S+)\.<", page)
    assert int(found[1]) < 50
    assert float(found[3]) > 2 * float(found[2]) > 0
    figure = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    training, _, bound = (np.array(trace["y"]) for trace in figure["data"])
    assert (training <= bound).all()


def test_reports_draw_in_a_browser_and_names_stay_text():
    frame = FRAME.rename(columns={"age": MARKUP}).assign(city=FRAME["city"].astype(str) + MARKUP)
    run("--method adtree --rounds 5 --report classes.html", frame, words(Y) + MARKUP)
    run("--rounds 10 --report numbers.html", frame, Y)
    with browser() as driver:
        for page, sections, pictures in [("classes.html", 7, 1), ("numbers.html", 4, 0)]:
            driver.get(Path(page).resolve().as_uri())
            count = {
                kind: len(driver.find_elements("css selector", kind))
                for kind in ("h2", "img", ".figure", ".plot")
            }
            assert (count["h2"], count["img"]) == (sections, pictures)
            assert count[".figure"] == count[".plot"] > 2
            assert MARKUP in driver.find_element("tag name", "main").text
            assert errors(driver) == []


def test_a_column_of_weights_counts_in_the_model_and_in_its_errors():
    # Where x is 1, a quarter of the rows are "yes", and they have three quarters of the weight.
    x, yes = np.repeat([0.5, 1.0], 240), np.arange(480) >= 420
    frame = pd.DataFrame({"x": x, "w": np.where(yes, 9, 1)})
    options = "--weight w --out model --report page.html --json"
    summary = json.loads(run(options, frame, np.where(yes, "yes", "no")))
    assert (summary["features"], summary["weight"]) == (["x"], "w")
    assert summary["cv_error"] == pytest.approx(180 / 960)
    assert summary["baseline_error"] == pytest.approx(420 / 960)
    advice = experts.load(experts.dump("model")).advise({"x": np.ones(1)})
    assert advice[0, 1] == pytest.approx(0.75, abs=0.02)


def test_rows_of_weight_zero_count_for_nothing():
    spoilt = np.arange(len(Y)) % 3 == 0
    frame, options = FRAME.assign(w=1 - spoilt), "--rounds 20 --json"
    weighted = json.loads(run(f"{options} --weight w", frame, np.where(spoilt, 1e6, Y)))
    plain = json.loads(run(options, FRAME[~spoilt], Y[~spoilt]))
    assert weighted["cv_rmse"] == pytest.approx(plain["cv_rmse"])
    assert "Rows of weight 0 were left out: 100." in weighted["notes"]


@pytest.mark.parametrize("unfit", [-1, np.nan])
def test_an_unfit_weight_is_refused_by_its_line(unfit):
    with pytest.raises(InvalidInput, match=r'line 2: the weight "w"'):
        run("--weight w", FRAME.assign(w=np.where(Y.min() == Y, unfit, 1)), Y)
