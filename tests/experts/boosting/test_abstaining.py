import numpy as np
import pytest
from sklearn.datasets import make_classification

import experts
from experts.boosting import AbstainingAverage

X, Y = make_classification(5000, 10, n_informative=6, flip_y=0.02, random_state=0)
TRAIN, TEST = slice(2000), slice(2000, None)


def test_accuracy_rises_as_coverage_falls():
    accuracies = []
    for coverage in (1.0, 0.85, 0.7, 0.55):
        model = AbstainingAverage(40, coverage=coverage).fit(X[TRAIN], Y[TRAIN])
        sure = model.sure(X[TEST])
        assert sure.mean() == pytest.approx(coverage, abs=0.05)
        accuracies.append(model.score(X[TEST][sure], Y[TEST][sure]))
    assert (np.diff(accuracies) > 0).all()


def test_eta_the_threshold_and_the_ratio_are_the_papers():
    model = AbstainingAverage(20).fit(X[TRAIN], Y[TRAIN])
    eta = np.log(8 * 20) * 1000**0.25
    assert model.eta_ == pytest.approx(eta)
    assert model.threshold_ == pytest.approx(2 * np.sqrt(np.log(40) / 1000) + eta / 8000)
    votes = np.array([model.ensemble_.score(X[:200], voter, voter + 1) for voter in range(20)])
    mistakes = -np.log(votes.sum(axis=2)) / eta * 1000  # more than the best voter's
    assert mistakes == pytest.approx(np.round(mistakes), abs=1e-6)
    with np.errstate(divide="ignore"):
        ratio = np.abs(np.diff(np.log(votes.sum(axis=0))))[:, 0] / eta
    assert model.log_ratio(X[:200]) == pytest.approx(ratio)


def test_as_an_expert_it_sleeps_just_when_it_is_unsure():
    model = AbstainingAverage(20, coverage=0.7).fit(X[TRAIN], Y[TRAIN])
    expert = experts.load(experts.dump(model))
    advice, sure = expert.advise(dict(zip(expert.features, X.T, strict=True))), model.sure(X)
    assert np.isnan(advice[~sure]).all()
    assert advice[sure] == pytest.approx(model.predict_proba(X)[sure])
    assert advice[sure].min() > 0.001


def test_on_noise_it_hardly_ever_answers():
    noise = np.random.default_rng(0).integers(2, size=2000)
    assert AbstainingAverage(40).fit(X[TRAIN], noise).sure(X[TEST]).mean() < 0.01
