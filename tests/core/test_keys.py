import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.core.driving import Pool, error, stream

rules = pytest.mark.parametrize("rule", ["auto", "hedge", "ml-poly", "boa", "fixed-share"])


@rules
def test_a_small_odd_key_learns_its_own_weights_among_large_ones(rule):
    advice, outcomes = stream(0, 4000, experts=2)
    keys = np.arange(4000) % 40
    advice[keys == 0], outcomes[keys == 0] = (
        advice[keys == 0, ::-1] / 1e4,
        outcomes[keys == 0] / 1e4,
    )
    pool = Pool(advice, rule, keys=40)
    pool.play(advice, outcomes, keys, rounds=np.arange(4000) // 40)
    assert pool.summary(key=0).weights[1] > 0.8
    assert pool.summary(key=1).weights[0] > 0.8
    assert pool.summary(key=0).counts.tolist() == [100, 100]


@rules
def test_a_new_key_starts_from_the_pool(rule):
    advice, outcomes = stream(0, 100)
    pool = Pool(advice, rule, keys=3)
    pool.play(advice - 2, outcomes, np.arange(100) % 2)
    assert_allclose(pool.serve(advice[:1], [2]).prediction, pool.serve(advice[:1]).prediction)
    assert_allclose(pool.summary(key=2).weights, pool.summary().weights)


@rules
def test_short_series_that_are_alike_lose_little_to_one_blend(rule):
    advice, outcomes = stream(0, 5500)
    keys, rounds = np.arange(5500) % 100, np.arange(5500) // 100
    sizes = np.logspace(0, 4, 100)[keys]
    advice, outcomes = advice * sizes[:, None], outcomes * sizes
    keyed, plain = (
        error(Pool(advice, rule, keys=100).play(advice, outcomes, given, rounds=rounds), outcomes)
        for given in (keys, None)
    )
    assert keyed < 1.05 * plain


def test_each_key_gets_its_own_correction():
    advice, outcomes = stream(0, 400)
    keys = np.arange(400) % 2
    pool = Pool(advice, keys=2)
    pool.play(advice, outcomes + np.where(keys, 4, -4), keys, rounds=np.arange(400) // 10)
    corrections = [pool.summary(key=key).correction for key in (0, 1)]
    assert_allclose(corrections, [-4, 4], atol=0.7)
    assert_allclose(pool.serve(np.full((2, 4), 20), [0, 1]).prediction[:, 0] - 20, corrections)


@pytest.mark.parametrize("loss", ["square", "absolute", "percentage", "pinball:0.9"])
def test_one_key_gives_the_same_predictions_as_none(loss):
    advice, outcomes = stream(0, 300, absent=0.2)
    keyed, plain = (
        Pool(advice, loss=loss, keys=1).play(advice - 1, outcomes, keys, delay=3).prediction
        for keys in (np.zeros(300, int), None)
    )
    assert_allclose(keyed, plain)


def test_the_only_key_with_a_bias_is_corrected():
    advice, outcomes = stream(0, 4000)
    rounds, keys = np.divmod(np.arange(4000), 40)
    pool = Pool(advice, keys=40)
    pool.play(advice, outcomes + 3 * (keys == 0), keys, rounds=rounds)
    assert_allclose([pool.summary(key=key).correction for key in (0, 1)], [3, 0], atol=0.3)


@pytest.mark.parametrize("prior", [None, [0.3, 0.7]])
@pytest.mark.parametrize("advice", [(4, 6), (0, 5), (-1, 1), (0.1, 500), (4, 4, 6), (9, 9, 9, 12)])
@pytest.mark.parametrize("seed", range(3))
def test_a_new_series_gets_the_weights_that_statistics_show(advice, prior, seed):
    """Of three or more, the median's part depends on the order of the advice."""
    rng, experts = np.random.default_rng(seed), len(advice)
    history, outcomes = rng.normal(size=(200, experts)), rng.normal(size=200)
    pool = Pool(history, prior=prior if experts == 2 else None, keys=3)
    pool.play(history, outcomes, np.arange(200) % 2)
    for keys in ([2], None):
        weights = pool.serve([advice], keys).weights[0]
        assert_allclose(weights, pool.summary().weights, atol=1e-9 if experts == 2 else 0.1)
        assert weights.min() > 0.05


def test_a_new_series_leaves_out_a_glitch_and_an_expert_that_is_always_wild():
    advice, outcomes = stream(0, 200, experts=3)
    pool = Pool(advice, keys=3)
    pool.play(advice, outcomes, np.arange(200) % 2)
    assert pool.serve([[30, 31, 1e9]], [2]).prediction[0, 0] == pytest.approx(30, abs=1)

    advice = advice[:, :2] * [1, 1000]
    pool = Pool(advice, keys=3)
    pool.play(advice, outcomes, np.arange(200) % 2)
    assert pool.serve([[30, 30_000]], [2]).prediction[0, 0] == pytest.approx(30, abs=1)
    for key in (None, 0, 2):
        assert_allclose(pool.summary(key=key).weights, [1, 0], atol=1e-9)
