"""Bandits that learn from features, follow the caller, and name winners."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import InvalidInput, limits

ARMS = np.array(["a", "b", "c"])


def bandit(svc, name="p", arms=ARMS, **more):
    return svc.create_pool(name, arms=list(arms), **{"unanswered": "ignore", "seed": 1} | more)


def play(pool, world, rounds, size=50, seed=0, late=0, **given):
    """`world` gives features and the right arms. Returns the share that was right in each round."""
    random, owed, right = np.random.default_rng(seed), [], []
    for _ in range(rounds):
        features, best = world(random, size)
        choices = pool.choose_many(None, features=features, **given)
        owed.append((choices.ids, np.array(choices.arms) == best))
        right.append(owed[-1][1].mean())
        if len(owed) > late:
            pool.feedback_many(*owed.pop(0))
    return np.array(right)


def numbers(random, size, scale=1.0, offset=0.0):
    values = random.normal(size=(size, 3))
    return {f"x{n}": offset + scale * values[:, n] for n in range(3)}, ARMS[values.argmax(axis=1)]


def texts(random, size):
    country = random.integers(9, size=size)
    features = {"country": [f"c{n}" for n in country], "user": random.random(size).astype(str)}
    return features, ARMS[country % 3]


def crossed(random, size):
    phone, new = random.integers(2, size=(2, size))
    return {"device": np.array(["pc", "phone"])[phone], "new": new}, ARMS[phone ^ new]


def gaps(random, size):
    member = random.random(size) < 0.5
    return {"member": np.where(member, 1.0, np.nan)}, ARMS[member * 1]


def embedded(random, size):
    topics = np.random.default_rng(7).normal(size=(3, 384))
    topic = random.integers(3, size=size)
    vectors = (topics[topic] + 2 * random.normal(size=(size, 384))) / 40
    return {"text": vectors.astype(np.float32)}, ARMS[topic]


@pytest.mark.parametrize("world", [numbers, texts, crossed, gaps, embedded])
def test_the_right_arm_is_learned_from_any_kind_of_feature_with_late_rewards(local, world):
    pool = bandit(local)
    assert play(pool, world, 40, late=3)[-10:].mean() > 0.9
    stats = pool.stats()
    assert (stats.winner, "by the features" in stats.verdict) == ("", True)


@settings(max_examples=6)
@given(st.integers(-12, 12), st.sampled_from([0, 1e5]))
def test_the_scale_of_a_number_does_not_matter(power, offset):
    scale = 10.0**power
    with onlinesvc.local() as svc:
        scaled = play(bandit(svc), lambda *it: numbers(*it, scale, offset * scale), 6)
        assert scaled == pytest.approx(play(bandit(svc, "q"), numbers, 6), abs=0.021)


def test_a_wild_first_value_is_outlived(local):
    pool = bandit(local)
    pool.feedback(pool.choose(features={"x0": 1e300, "x1": 0, "x2": 0}).id, 1)
    assert play(pool, numbers, 30)[-10:].mean() > 0.9


def test_it_takes_up_a_new_feature_a_new_arm_and_a_change(local):
    pool = bandit(local, arms="ab")
    play(pool, gaps, 20)
    pool.add("c")
    assert play(pool, numbers, 50)[-10:].mean() > 0.9

    def reversed_(random, size):
        features, best = numbers(random, size)
        return features, np.select([best == "a", best == "c"], ["c", "a"], "b")

    assert play(pool, reversed_, 30)[-10:].mean() > 0.85


def test_the_first_features_do_not_undo_what_was_learned_without(local):
    pool = bandit(local)
    for _ in range(20):
        choices = pool.choose_many(50)
        pool.feedback_many(choices.ids, np.array(choices.arms) == "a")
    pool.choose("e", features={"x0": 1})
    assert pool.event("e").distribution["a"] > 0.8
    assert play(pool, numbers, 40)[-10:].mean() > 0.9


def test_probabilities_are_exact_and_exported_with_the_features(svc, name):
    pool = bandit(svc, name, reward_range=(-1, 1))
    play(pool, numbers, 1, size=12)
    same = {"x0": [0.1] * 4000, "x1": [0.0] * 4000, "x2": [0.2] * 4000, "tier": ["gold"] * 4000}
    choices = pool.choose_many(None, features=same, eligible=["a", "c"])
    log = pd.DataFrame(pool.export())
    shares = log[[f"probability:{arm}" for arm in ARMS]].to_numpy()
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares[np.arange(len(log)), ARMS.searchsorted(log["arm"])] == pytest.approx(
        log["probability"]
    )
    drawn = [choices.arms.count(arm) / 4000 for arm in ARMS]
    assert drawn == pytest.approx(shares[-1], abs=0.025)
    assert drawn[1] == shares[-1, 1] == 0 < shares[-1, 0]
    assert log["feature:x0"].notna().all()  # also of the events that have been learned
    assert log["feature:tier"].isna().sum() == 12
    event = pool.event(choices.ids[0])
    assert event.distribution == pytest.approx({"a": shares[-1, 0], "c": shares[-1, 2]})
    assert event.features["tier"] == "gold"


def test_corrected_rewards_give_the_pool_that_had_them_right(svc, name):
    right, wrong = (bandit(svc, name + side, follow=1) for side in "rw")
    random, owed = np.random.default_rng(0), []
    for number in range(12):
        features, best = (numbers, texts, gaps)[number % 3](random, 60)
        ids, current = np.arange(60) + 60 * number, random.choice(ARMS, 60)
        for pool in (right, wrong):
            pool.choose_many(ids, features=features, current=current, keys=ids % 2)
        if owed:
            right.feedback_many(*owed[-1])
            wrong.feedback_many(owed[-1][0], ~owed[-1][1])
        owed.append((ids, current == best))
    for ids, rewards in owed[:-1]:
        wrong.feedback_many(ids, rewards, revise=True)
    wrong.settle()
    found = []
    for pool in (right, wrong):
        pool.update(follow=0)
        pool.choose("last", features={"x0": 0.1, "x1": 0, "country": "c1"})
        found.append(pool.event("last").distribution)
    assert found[1] == pytest.approx(found[0], abs=1e-9, rel=1e-9)


def test_a_pool_learns_while_it_follows_the_caller_and_then_takes_over(local):
    pool, random = bandit(local, follow=1), np.random.default_rng(0)
    for _ in range(20):
        features, best = numbers(random, 50)
        current = random.choice(ARMS, 50)
        choices = pool.choose_many(None, features=features, current=current)
        assert list(choices.arms) == list(current)
        assert set(choices.probabilities) == {1}
        pool.feedback_many(choices.ids, current == best)
    for given_, cause in (
        ({}, "say which arm"),
        ({"current": "a", "eligible": ["b"]}, "not eligible"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            pool.choose(**given_)
    pool.update(follow=0.9)
    pool.choose("e", features={"x0": 3, "x1": 0, "x2": 0}, current="c")
    assert pool.event("e").distribution == pytest.approx({"a": 0.1, "b": 0, "c": 0.9}, abs=0.003)
    pool.update(follow=0)
    assert play(pool, numbers, 2, seed=1).mean() > 0.85


def test_a_pool_that_once_followed_wholly_can_change_its_rule(local):
    pool = bandit(local, follow=1)
    play(pool, numbers, 2, current=["a"] * 50)
    pool.update(follow=0, rule="exp3", params={"gamma": 1})
    pool.settle()
    assert pool.choose().probability == pytest.approx(1 / 3)
    assert pool.stats().arms["a"].count == 100
    with pytest.raises(InvalidInput, match="every arm has a chance"):
        pool.update(follow=1)


def checkers(random, size):
    values = random.uniform(0, 3, (size, 2))
    return {"x": values[:, 0], "y": values[:, 1]}, ARMS[values.astype(int).sum(axis=1) % 3]


@pytest.fixture(scope="module")
def last_month():
    random = np.random.default_rng(5)
    features, best = checkers(random, 3000)
    frame = pd.DataFrame(features | {"arm": pd.Categorical(random.choice(ARMS, 3000))})
    return frame, best


def test_a_hosted_model_of_the_reward_competes_with_the_online_ones(local, last_month):
    frame, best = last_month
    model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(frame, frame["arm"] == best)
    pool, alone = bandit(local), bandit(local, "alone")
    pool.add("offline", local.push_model(model, "offline"), cap=0)
    assert play(pool, checkers, 5).tolist() == play(alone, checkers, 5).tolist()
    pool.cap("offline", 1)
    assert (
        play(pool, checkers, 10, seed=1).mean()
        > 0.85
        > play(alone, checkers, 10, seed=1).mean() + 0.2
    )
    seen = pool.stats().experts["offline"]
    assert (seen.count, seen.weight > 0.9, seen.loss < 0.1) == (750, True, True)
    assert pool.choose(features={"other": 1}).arm in ARMS  # the model fails, and the pool answers


def test_a_hosted_classifier_is_a_policy_under_exp4(local, last_month):
    frame, best = last_month
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, n_estimators=30)
    pushed = local.push_model(model.fit(frame[["x", "y"]], best), "policy")
    with pytest.raises(InvalidInput, match="exp4"):
        bandit(local).add("policy", pushed)
    pool = bandit(local, "q", arms=ARMS[::-1], rule="exp4", experts=["always"])
    pool.add("policy", pushed, cap=0.2)
    advice = {"always": ["a"] * 50}
    assert 0.35 < play(pool, checkers, 10, advice=advice).mean() < 0.55
    assert pool.stats().weights["policy"] == pytest.approx(0.2)
    pool.cap("policy", 1)
    assert play(pool, checkers, 5, advice=advice).mean() > 0.85


def test_a_callers_estimates_are_in_the_units_of_the_rewards(local):
    pool = bandit(local, experts=["m"], reward_range=(-10, 90))
    random = np.random.default_rng(0)
    for _ in range(10):
        means = random.uniform(0, 80, (50, 3))
        choices = pool.choose_many(None, advice={"m": means})
        rewards = means[np.arange(50), ARMS.searchsorted(choices.arms)]
        pool.feedback_many(choices.ids, rewards + 2)
    assert np.mean(rewards == means.max(axis=1)) > 0.85
    assert pool.stats().experts["m"].loss == pytest.approx(4)
    with pytest.raises(InvalidInput, match="every eligible arm"):
        pool.choose(advice={"m": {"a": 1}})


def test_too_many_numbers_are_refused_and_too_many_categories_share(local, monkeypatch):
    monkeypatch.setattr(limits, "SLOTS", 20)
    pool = bandit(local, "narrow")
    with pytest.raises(InvalidInput, match="the limit is 20 numbers"):
        pool.choose(features={"v": np.arange(21.0)})
    assert len(pool.choose_many(None, features={"user": list(map(str, range(99)))}).arms) == 99


def test_categories_leave_room_for_a_later_number(local, monkeypatch):
    monkeypatch.setattr(limits, "SLOTS", 20)
    pool = bandit(local, "crowded")
    pool.choose_many(None, features={"user": list(map(str, range(99)))})
    assert pool.choose(features={"user": "7", "age": 31, "height": 180}).arm in ARMS


@pytest.mark.parametrize("gap", [{"v": np.full(20, np.nan)}, {"other": 1}])
def test_a_missing_vector_is_one_gap(local, monkeypatch, gap):
    monkeypatch.setattr(limits, "SLOTS", 30)
    pool = bandit(local, "vector")
    for features in ({"v": np.ones(20)}, gap, {"v": np.ones(20), "w": np.ones(7)}):
        assert pool.choose(features=features).arm in ARMS


def test_whether_a_vector_is_missing_is_learned_from(local):
    def world(random, size):
        member = random.random(size) < 0.5
        vectors = np.where(member[:, None], random.normal(size=(size, 20)), np.nan)
        return {"v": vectors}, ARMS[member * 1]

    assert play(bandit(local), world, 30)[-10:].mean() > 0.9


def test_a_new_arm_has_an_even_share_until_its_first_reward(local):
    pool = bandit(local)
    play(pool, numbers, 20)
    for arm in "de":
        pool.add(arm)
    features = {"x0": 3, "x1": 0, "x2": 0}
    for eligible, shares in (
        (None, {"a": 0.6, "b": 0, "c": 0, "d": 0.2, "e": 0.2}),
        (["d", "e"], {"d": 0.5, "e": 0.5}),
    ):
        choice = pool.choose(features=features, eligible=eligible)
        assert pool.event(choice.id).distribution == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize("best", ARMS)
@pytest.mark.parametrize("rule", ["exp3", "exp4"])
def test_an_even_split_names_the_winner_wherever_it_is_listed(local, rule, best):
    even = {"params": {"gamma": 1}} if rule == "exp3" else {"experts": ["even"]}
    pool, random = bandit(local, rule=rule, **even), np.random.default_rng(0)
    advice = {"even": np.full((3000, 3), 1 / 3)} if rule == "exp4" else None
    choices = pool.choose_many(3000, advice=advice)
    rates = np.where(np.array(choices.arms) == best, 0.3, 0.1)
    pool.feedback_many(choices.ids, random.random(3000) < rates)
    stats = pool.stats()
    assert stats.winner == stats.leader == best
    assert np.isnan(stats.arms[best].advantage)
    assert all(stats.arms[arm].advantage_high < 0 for arm in ARMS if arm != best)
    pool.retire(best)
    assert (pool.stats().winner, pool.stats().leader != best) == ("", True)


@pytest.mark.parametrize("rule", [{}, {"rule": "exp3", "params": {"gamma": 1}}])
def test_identical_arms_with_a_daily_rhythm_seldom_have_a_winner(local, rule):
    random, named = np.random.default_rng(0), 0
    for run in range(20):
        pool, ever = bandit(local, str(run), "ab", seed=run, **rule), False
        for hour in range(48):
            choices = pool.choose_many(250)
            rate = 0.08 + 0.03 * np.sin(hour / 24 * 2 * np.pi + run)
            pool.feedback_many(choices.ids, random.random(250) < rate)
            ever |= bool(pool.stats().winner)
        named += ever
    assert named <= 1


@pytest.mark.parametrize("rule", ["auto", "exp3-s"])
def test_a_winner_is_named_and_then_figures_are_since_the_change(local, rule):
    pool, random = bandit(local, arms="AB", rule=rule), np.random.default_rng(0)

    def serve(decisions, **rates):
        for _ in range(decisions // 100):
            choices = pool.choose_many(100)
            pool.feedback_many(choices.ids, random.random(100) < [*map(rates.get, choices.arms)])
        return pool.stats()

    stats = serve(10_000, A=0.6, B=0.4)
    loser = stats.arms["B"]
    assert loser.advantage_low < -0.2 < loser.advantage_high
    if rule != "auto":  # which hardly tries the loser
        assert (stats.winner, stats.verdict[:9]) == ("A", '"A" wins:')
    stats = serve(2_500, A=0.2, B=0.4)
    assert stats.winner != "A"
    assert stats.arms["A"].value < 0.3
    assert stats.arms["B"].value == pytest.approx(0.4, abs=0.05)
    assert sum(arm.count for arm in stats.arms.values()) == 12_500
