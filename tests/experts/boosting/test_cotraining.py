import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.naive_bayes import GaussianNB

from experts import ModelError
from experts.boosting import CoTraining

VIEWS = [range(20), range(20, 40)]


def sample(seed, classes=3):
    """Two views that are independent given the class, and labels for three rows of each."""
    random, y = np.random.default_rng(seed), np.arange(450) % classes
    X = 0.5 * random.normal(size=(classes, 40))[y] + random.normal(size=(450, 40))
    return X, y, np.where(np.arange(450) < 3 * classes, y, -1)


@pytest.mark.parametrize("learner", [None, GaussianNB()], ids=str)
def test_unlabelled_rows_help(learner):
    for seed in range(3):
        X, y, few = sample(seed)
        alone, together = (CoTraining(VIEWS, learner, r).fit(X[:300], few[:300]) for r in (0, 8))
        assert together.score(X[300:], y[300:]) > alone.score(X[300:], y[300:]) + 0.03


def test_minus_one_is_a_class_when_gaps_mark_the_unlabelled():
    X, _, few = sample(0, classes=2)
    signs = np.array([-1, 1, np.nan])[few]
    assert_array_equal(CoTraining(VIEWS, rounds=1).fit(X, signs).classes_, [-1, 1])


@pytest.mark.parametrize(
    ("views", "message"),
    [([[0], [0, 1]], "both views"), ([[0], []], "two lists"), ([[0], ["size"]], '"size"')],
)
def test_wrong_views_are_refused(views, message):
    X, _, few = sample(0)
    with pytest.raises(ModelError, match=message):
        CoTraining(views).fit(X, few)
