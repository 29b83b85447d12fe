import numpy as np
import pytest
from numpy.testing import assert_allclose

from experts import ModelError
from experts.boosting import GradientClassifier, GradientRegressor
from tests.experts.samples import table, words

FRAME, Y = table()


@pytest.mark.parametrize("loss", ["deviance", "exponential"])
def test_probabilities_tend_to_the_true_frequencies(loss):
    x, y = np.repeat([[0.0], [1.0]], 100, axis=0), np.repeat([0, 1, 0, 1], [90, 10, 30, 70])
    model = GradientClassifier(loss=loss).fit(x, y)
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.1, 0.7], atol=0.005)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_the_unit_and_origin_of_the_outcome_do_not_matter(loss):
    plain = GradientRegressor(30, loss=loss).fit(FRAME, Y).predict(FRAME)
    for factor, origin in [(1e-9, 0), (1e6, 1e15)]:
        moved = GradientRegressor(30, loss=loss).fit(FRAME, factor * Y + origin).predict(FRAME)
        assert_allclose((moved - origin) / factor, plain, atol=1e-4)


def test_huber_shrugs_off_outliers_that_ruin_least_squares():
    spoilt = np.where(np.arange(len(Y)) % 30, Y, 1e4)
    huber, squared = (
        GradientRegressor(loss=loss).fit(FRAME, spoilt) for loss in ("huber", "squared")
    )
    assert huber.score(FRAME, Y) > 0.8
    assert squared.score(FRAME, Y) < 0


def test_the_exponential_loss_refuses_three_classes():
    with pytest.raises(ModelError, match="2 classes, not 3"):
        GradientClassifier(loss="exponential").fit(FRAME, words(Y))


def test_an_outcome_that_would_overflow_is_refused():
    with pytest.raises(ModelError, match=r"1e\+45 is out of range"):
        GradientRegressor().fit(FRAME, np.append(Y[1:], 1e45))
