import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from experts import ModelError
from experts.boosting import AdaBoost
from tests.experts.samples import table, words


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1.0, 0.3]), st.integers(2, 5))
def test_the_training_error_stays_under_the_bound(seed, binary, shrinkage, leaves):
    frame, y = table(80, seed)
    y = y > 0 if binary else words(y)
    model = AdaBoost(20, leaves, shrinkage).fit(frame, y)
    for rounds, bound in enumerate(model.bound(), 1):
        assert 1 - model.first(rounds).score(frame, y) <= bound + 1e-12


def test_the_bound_is_the_classic_product_and_the_mean_exponential_loss():
    frame, y = table()
    model = AdaBoost(40).fit(frame, y > 0)
    errors = model.errors_
    assert_allclose(model.bound(), np.cumprod(2 * np.sqrt(errors * (1 - errors))))
    loss = np.exp(-np.sign(y) * model.decision_function(frame) / 2).mean()
    assert model.bound()[-1] == pytest.approx(loss)
    assert loss < 0.3


def test_it_votes_as_scikit_learn_does():
    X, y = load_wine(return_X_y=True)
    tree = DecisionTreeClassifier(max_leaf_nodes=3)
    theirs = AdaBoostClassifier(tree, n_estimators=6, random_state=0).fit(X, y)
    ours = AdaBoost(6).fit(X, y)
    assert_allclose(ours.weights_, theirs.estimator_weights_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_faultless_stump_is_confident():
    x = np.arange(100.0)[:, None]
    assert AdaBoost().fit(x, x[:, 0] > 50).predict_proba([[99]])[0, 1] > 0.99


def test_stumps_that_cannot_beat_chance_say_so():
    with pytest.raises(ModelError, match="more leaves"):
        AdaBoost().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
