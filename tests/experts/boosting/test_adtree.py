from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score

from experts.boosting import AlternatingTree
from experts.boosting.rules import ANY, between
from tests.experts.samples import table


def z(weights, y, sides):
    """The paper's criterion, with a weight of one row added to each sum."""
    terms = [(weights[side & y].sum() + 1) * (weights[side & ~y].sum() + 1) for side in sides]
    return 2 * np.sqrt(terms).sum() + weights[~(sides[0] | sides[1])].sum()


def sides(node, column, cut, equals):
    yes = column == cut if equals else column <= cut
    return node & yes, node & ~yes & (~np.isnan(column) | (cut == ANY))


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_each_round_takes_the_best_test_of_an_exhaustive_search(seed):
    frame, y = table(40, seed)
    frame, y = frame.round(1), y > np.median(y)
    model = AlternatingTree(5).fit(frame, y)
    matrix, nodes = model.encode(frame), [np.ones(40, bool)]
    scores = np.full(40, model.ensemble_.root[0])
    for rule in model.ensemble_.rules:
        weights = np.exp(np.where(y, -scores, scores))
        best = min(
            z(weights, y, sides(node, column, cut, known is not None and cut != ANY))
            for node in nodes
            for column, known in zip(matrix.T, model.columns_.categories, strict=True)
            for cut in [*np.unique(column[node & ~np.isnan(column)]), ANY]
        )
        taken = sides(nodes[rule.under], matrix[:, rule.feature], rule.cut, rule.equals)
        assert z(weights, y, taken) == pytest.approx(best)
        for side, value in zip(taken, (rule.yes, rule.no), strict=True):
            odds = (weights[side & y].sum() + 1) / (weights[side & ~y].sum() + 1)
            assert value[0] == pytest.approx(np.log(odds) / 2)
            scores[side] += value[0]
        nodes += taken
    assert model.decision_function(frame) == pytest.approx(scores)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_it_is_accurate_on_two_classes_and_on_three(load):
    folds = StratifiedKFold(shuffle=True, random_state=0)
    assert cross_val_score(AlternatingTree(), *load(return_X_y=True), cv=folds).mean() > 0.92


def test_the_contributions_of_a_row_add_up_to_its_score():
    frame, y = table()
    model = AlternatingTree(20).fit(frame, y > 0)
    for row, score in enumerate(model.decision_function(frame)[:30]):
        assert sum(part.value for part in model.explain(frame[row : row + 1])) == pytest.approx(
            score
        )


def test_the_tree_prints_and_a_gap_takes_neither_side():
    model = AlternatingTree(1).fit({"age": [20, 30, 40, 50]}, ["no", "no", "yes", "yes"])
    assert model.text().splitlines() == [
        "start: +0.000",
        "(1) age <= 35: -0.549",
        "(1) age > 35: +0.549",
        "A sum above 0 means yes; otherwise no.",
    ]
    assert [part.path for part in model.explain({"age": [None]})] == [()]


def test_names_stay_text_in_the_picture():
    name = "<script>&\x1b"
    model = AlternatingTree(1).fit(pd.DataFrame({name: ["</text>", "b"] * 3}), ["<a>", "c"] * 3)
    tags = {node.tag.split("}")[1] for node in ElementTree.fromstring(model.svg()).iter()}
    assert tags == {"svg", "rect", "path", "text"}
    assert "\x1b" not in model.text()


def test_a_table_of_gaps_gives_the_shares_of_the_classes():
    model = AlternatingTree().fit(np.full((4, 1), np.nan), [0, 1, 1, 1])
    assert model.predict_proba([[np.nan]])[0] == pytest.approx([1 / 4, 3 / 4], abs=0.01)


@given(st.sets(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2))
def test_a_cut_separates_any_two_numbers(pair):
    low, high = sorted(pair)
    assert low <= between(low, high) < high
    assert between(low, np.nextafter(low, high)) == low
