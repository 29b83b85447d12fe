import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from experts import ModelError
from experts.boosting import (
    AbstainingAverage,
    AdaBoost,
    AlternatingTree,
    Cascade,
    CoTraining,
    GradientClassifier,
    GradientRegressor,
)
from tests.experts.samples import table, words

CLASSIFIERS = [
    AlternatingTree(4),
    AdaBoost(4),
    GradientClassifier(30),
    GradientClassifier(30, loss="exponential"),
    AbstainingAverage(8),
    CoTraining([[0], [1]]),
]
# Of the rows at (1, 1), one in four is of the class 1. At (0, 0), none is.
X = np.repeat([[0.0, 0.0], [1.0, 1.0]], 200, axis=0)
Y = np.append(np.zeros(200, int), np.arange(200) % 4 == 0)
WEIGHTS = np.where(Y, 9.0, 1.0)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e40])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_heavy_rows_outvote_light_ones_at_any_scale(model, scale):
    assert_array_equal(clone(model).fit(X, Y).predict(X[[0, -1]]), [0, 0])
    weighted = clone(model).fit(X, Y, sample_weight=scale * WEIGHTS)
    assert_array_equal(weighted.predict(X[[0, -1]]), [0, 1])


def test_a_regressor_gives_the_weighted_mean():
    model = GradientRegressor(200).fit(X, 10 * Y, sample_weight=WEIGHTS)
    assert_allclose(model.predict(X[[0, -1]]), [0, 7.5], atol=1e-3)


def test_an_alternating_tree_counts_a_weight_as_that_many_rows():
    (frame, y), counts = table(), np.random.default_rng(0).integers(4, size=300)
    frame, rows = frame.round(1), np.repeat(np.arange(300), counts)
    weighted = AlternatingTree(6).fit(frame, words(y), sample_weight=counts)
    repeated = AlternatingTree(6).fit(frame.iloc[rows], words(y)[rows])
    assert_allclose(weighted.predict_proba(frame), repeated.predict_proba(frame))


def test_a_cascade_keeps_its_recall_of_the_weight():
    rows = np.random.default_rng(0).normal(size=(42_000, 3))
    full = AdaBoost(40).fit(rows[:2000], rows[:2000].sum(axis=1) > 2)
    scores = full.decision_function(rows)
    weights = np.where(scores < np.quantile(scores[scores > 0], 0.2), 30.0, 1.0)  # the hard ones
    known, new = slice(2000, 22_000), slice(22_000, None)

    def recall(**options):
        kept = Cascade(full, 0.9, True).fit(rows[known], **options).predict(rows[new])
        return np.average(kept, weights=weights[new] * (scores[new] > 0))

    assert recall() < 0.88 < recall(sample_weight=weights[known]) < 1


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
@pytest.mark.parametrize("weights", [-WEIGHTS, 0 * WEIGHTS, WEIGHTS[1:]], ids=range(3))
def test_unfit_weights_are_refused(model, weights):
    with pytest.raises(ModelError, match="sample_weight"):
        clone(model).fit(X, Y, sample_weight=weights)
