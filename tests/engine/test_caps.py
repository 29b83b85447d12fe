"""Shadows, canaries, promotions and newcomers."""

import numpy as np
import pytest

from onlinesvc import InvalidInput

SETTINGS = {
    "auto": {},
    "intervals": {"intervals": [0.8]},
    "hedge": {"rule": "hedge"},
    "ml-poly": {"rule": "ml-poly"},
    "fixed-share": {"rule": "fixed-share", "params": {"eta": 0.1}},
    "classes": {"classes": ["x", "y"]},
    "drawn": {"classes": ["x", "y"], "rule": "randomized-majority", "seed": 1},
    "quantiles": {"quantiles": [0.1, 0.5, 0.9]},
}
NOISE = {"a": 2.0, "b": 3.0, "c": 3.0, "good": 0.3, "broken": 1000.0}


class World:
    """It gives the same events to several pools, and their outcomes one round late."""

    def __init__(self, *pools, keys=True):
        self.pools, self.random, self.count = pools, np.random.default_rng(0), 0
        self.keys, self.owed = keys, None

    def advice(self, pool, truth, errors):
        if pool.classes:
            return 1 / (1 + np.exp(-np.clip(truth + errors, -9, 9)))
        values = truth + errors
        return values[:, None] + [-2, 0, 2] if pool.settings.quantiles else values

    def play(self, rounds, size=20):
        for _ in range(rounds):
            ids, self.count = np.arange(self.count, self.count + size), self.count + size
            truth = self.random.normal(0, 3, size)
            errors = {name: self.random.normal(0, noise, size) for name, noise in NOISE.items()}
            keys = self.random.choice(["", "k", "l"], size) if self.keys else None
            served = [
                pool.predict_many(
                    ids, {n: self.advice(pool, truth, errors[n]) for n in pool.experts}, keys=keys
                )
                for pool in self.pools
            ]
            for pool in self.pools if self.owed else ():
                earlier, values = self.owed
                pool.feedback_many(
                    earlier, np.where(values > 0, "y", "x") if pool.classes else values
                )
            self.owed, self.truth, self.errors = (ids, truth), truth, errors
        return served


def numbers(served):
    rows = [
        [one.value or 0, *(one.probabilities or {}).values(), *(one.quantiles or {}).values()]
        + [end for ends in (one.intervals or {}).values() for end in ends]
        for one in served
    ]
    return np.array(rows, float)


def pair(svc, settings):
    return [svc.create_pool(n, experts=["a", "b", "c"], **SETTINGS[settings]) for n in ("p", "q")]


@pytest.mark.parametrize("shadow", ["good", "broken"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_shadow_is_scored_and_changes_nothing(local, settings, shadow):
    world = World(*pair(local, settings))
    plain, pool = world.pools
    world.play(5)
    pool.add(shadow, cap=0)
    np.testing.assert_allclose(*map(numbers, world.play(15)), atol=1e-9)
    stats, without = pool.stats(), plain.stats()
    seen = stats.experts[shadow]
    assert (seen.count, seen.weight, seen.cap) == (280, 0, 0)
    assert (seen.loss < stats.experts["a"].loss) == (shadow == "good")
    for field in ("loss", "regret", "mean_loss", "recent_loss", "correction"):
        assert getattr(stats, field) == pytest.approx(getattr(without, field))
    pool.retire(shadow)
    np.testing.assert_allclose(*map(numbers, world.play(3)), atol=1e-9)
    assert pool.stats().experts[shadow].count == 280


@pytest.mark.parametrize("settings", ["auto", "hedge", "ml-poly"])
def test_a_canary_moves_the_prediction_by_its_cap_and_no_more(local, settings):
    world = World(*pair(local, settings))
    world.pools[1].add("good", cap=0.05)
    without, served = world.play(20)
    advice = world.truth + world.errors["good"]
    assert served.values == pytest.approx(0.95 * without.values + 0.05 * advice)
    assert world.pools[1].stats().weights["good"] == pytest.approx(0.05)
    assert world.pools[1].export()["weight:good"].max() == pytest.approx(0.05)


def test_a_broken_canary_gets_less_than_its_cap(local):
    world = World(*pair(local, "auto"))
    world.play(10)
    world.pools[1].add("broken", cap=0.05)
    world.play(20)
    plain, pool = (one.stats() for one in world.pools)
    assert pool.loss < 1.02 * plain.loss
    assert pool.experts["broken"].standing == "worse"


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_promoted_shadow_has_what_it_earned_and_a_rollback_keeps_its_record(local, settings):
    world = World(*pair(local, settings))
    open_, pool = world.pools
    world.play(5)
    open_.add("good")
    pool.add("good", cap=0)
    world.play(40)
    assert pool.stats().experts["good"].standing == "better"
    pool.cap("good", 1)
    for key in (None, "k"):
        assert pool.stats(key).weights == pytest.approx(open_.stats(key).weights)
    assert pool.stats().loss > open_.stats().loss  # it stays that of what was served
    world.play(10)
    assert pool.stats().leader == "good"
    pool.cap("good", 0)
    world.play(5)
    stats = pool.stats()
    assert (stats.weights["good"], stats.experts["good"].count) == (0, 54 * 20)
    assert stats.experts["good"].loss == pytest.approx(open_.stats().experts["good"].loss)
    assert sum(stats.weights.values()) == pytest.approx(1)
    pool.cap("good", 1)
    assert pool.stats().leader == "good"


def test_the_loss_is_that_of_what_was_served_through_every_change_of_cap(svc, name):
    pool = svc.create_pool(name, experts=["a", "b", "good"], caps={"good": 0}, rule="hedge")
    world = World(pool, keys=False)
    for cap in (0.05, 1, 0.3, 0, 1):
        world.play(4)
        pool.cap("good", cap)
    log, stats = pool.export(), pool.stats()
    assert stats.loss == pytest.approx(np.nanmean((log["prediction"] - log["outcome"]) ** 2))
    assert stats.bound is None
    assert stats.certificate is None or stats.certificate.value >= stats.regret


@pytest.mark.parametrize("settings", sorted(SETTINGS.keys() - {"drawn"}))
def test_a_newcomer_has_an_even_share_at_most_after_the_leader_has_gone(local, settings):
    pool = local.create_pool("p", experts=["good", "a", "b"], **SETTINGS[settings])
    world = World(pool, keys=False)
    world.play(100)
    pool.retire("good")
    pool.add("broken")
    shown = pool.stats().weights["broken"]
    world.play(15)
    weights = pool.export()["weight:broken"]
    assert weights.max() <= 1 / 3 + 1e-6
    if "rule" in SETTINGS[settings]:  # under `auto`, weights also depend on the advice
        assert shown == pytest.approx(weights[2000])
    assert shown <= 1 / 3 + 1e-9


def test_a_newcomer_that_beats_the_pool_gets_more(local):
    world = World(pool := local.create_pool("p", experts=["a", "b"]))
    world.play(20)
    pool.add("good")
    world.play(10)
    assert pool.stats().weights["good"] > 0.6


def test_a_preview_is_not_changed_by_a_shadow(local):
    shadowed = local.create_pool("s", experts=["a", "b", "good"], caps={"good": 0})
    plain = local.create_pool("p", experts=["a", "b"])
    World(shadowed, plain).play(5)
    assert shadowed.preview(rule="boa").loss == pytest.approx(plain.preview(rule="boa").loss)


def test_standings_are_against_the_new_leader_as_soon_as_it_is_promoted(local):
    pool = local.create_pool("p", experts=["b", "a", "good"], caps={"a": 0, "good": 0})
    World(pool).play(60)
    assert [one.standing for one in pool.stats().experts.values()] == ["leader", "better", "better"]
    pool.cap("good", 1)
    assert [one.standing for one in pool.stats().experts.values()] == ["worse", "worse", "leader"]


def test_caps_that_cannot_work_are_refused(local):
    pool = local.create_pool("p", experts=["a", "b"], caps={"b": 0.5})
    for name, cap, cause in (
        ("a", 0.5, "an expert with no cap"),
        ("b", 1.5, "from 0 to 1"),
        ("b", np.nan, "from 0 to 1"),
        ("bb", 0, 'did you mean "b"'),
    ):
        with pytest.raises(InvalidInput, match=cause):
            pool.cap(name, cap)
    with pytest.raises(InvalidInput, match="an expert with no cap"):
        pool.retire("a")
    with pytest.raises(InvalidInput, match="only experts with a cap are awake"):
        pool.predict("e", {"b": 1})
    assert pool.stats().predicted == 0


def test_a_program_that_starts_again_does_not_undo_a_promotion(local):
    def start():
        pool = local.create_pool("p", experts=["a"])
        pool.add("b", cap=0)
        return pool

    start().cap("b", 1)
    assert start().stats().experts["b"].cap == 1
