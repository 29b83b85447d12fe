"""Every model goes through `dump`, `inspect` and `load`, and no file gets past the checks."""

import json
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier

import experts
from experts.boosting import (
    AbstainingAverage,
    AdaBoost,
    AlternatingTree,
    Cascade,
    CoTraining,
    GradientClassifier,
    GradientRegressor,
    from_json,
    to_json,
)
from tests.experts.samples import columns, table, take, words

FRAME, Y = table()
FRAME.loc[::7, "city"] = None
TWO, FEW = np.where(Y > 1.5, "high", "low"), np.where(np.arange(len(Y)) < 40, words(Y), None)
MODELS = {
    "adtree": lambda: AlternatingTree(6).fit(FRAME, TWO),
    "adtree of three": lambda: AlternatingTree(6).fit(FRAME, words(Y)),
    "adaboost": lambda: AdaBoost(6).fit(FRAME, words(Y)),
    "gbm": lambda: GradientClassifier(4).fit(FRAME, words(Y)).first(3),
    "exponential": lambda: GradientClassifier(4, loss="exponential").fit(FRAME, TWO),
    "huber": lambda: GradientRegressor(4, loss="huber").fit(FRAME, Y),
    "abstaining": lambda: AbstainingAverage(5, 4, coverage=0.6).fit(FRAME, words(Y)),
    "cascade": lambda: Cascade(AlternatingTree(12).fit(FRAME, TWO), 0.8).fit(FRAME),
    "gbm cascade": lambda: Cascade(GradientClassifier(30, 3).fit(FRAME, TWO), 0.8).fit(FRAME),
    "co-trained": lambda: CoTraining([FRAME.columns[:2], FRAME.columns[2:]], None, 2).fit(
        FRAME, FEW
    ),
}
AS_JSON = [name for name in MODELS if name != "co-trained"]


@cache
def fitted(name):
    return MODELS[name]()


@pytest.mark.parametrize("name", MODELS)
def test_the_expert_answers_as_the_model_does(name):
    model = fitted(name)
    expert = experts.load(experts.dump(model))
    frame = FRAME.assign(city=FRAME["city"].astype(object).replace("Pune", "Kyiv"))
    answer = next(m for m in ("advise", "predict_proba", "predict") if hasattr(model, m))
    expected, features = getattr(model, answer)(frame), columns(frame)
    assert set(expert.features) == set(FRAME)
    assert expert.classes == tuple(getattr(model, "classes_", ()))
    assert_allclose(expert.advise(features), expected)
    for row in range(8):  # alone, a gap in text comes as a float
        assert_allclose(expert.advise(columns(frame[row : row + 1]))[0], expected[row])
    assert len(expert.advise(take(features, slice(0)))) == 0
    with pytest.raises(experts.FeatureError, match='"age"'):
        expert.advise({key: value for key, value in features.items() if key != "age"})


@pytest.mark.parametrize("name", ["abstaining", "gbm cascade", "co-trained"])
def test_inspection_accepts_it(name):
    data = experts.dump(fitted(name))
    expert = experts.load(data)
    assert experts.inspect(data)[1:] == (expert.features, expert.output, expert.classes, False)


@pytest.mark.parametrize("name", AS_JSON)
def test_a_file_is_written_again_as_it_was_read(name):
    assert to_json(from_json(to_json(fitted(name)))) == to_json(fitted(name))


def test_the_labels_0_and_1_take_the_names_of_the_pool():
    data = experts.dump(AlternatingTree(2).fit(FRAME, (Y > 0).astype(int)))
    assert experts.load(data, ["ham", "spam"]).classes == ("ham", "spam")


def slots(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from slots(node[key])


@settings(max_examples=400)
@given(
    st.sampled_from(AS_JSON),
    st.randoms(use_true_random=True),
    st.sampled_from([None, True, -1, 0, 3, 10**400, 1e308, np.nan, "", "os.system", [], [[1]], {}]),
)
def test_a_damaged_file_is_refused_or_works(name, random, junk):
    document = json.loads(to_json(fitted(name)))
    node, key = random.choice(list(slots(document))[: random.choice([12, 40, None])])
    node[key] = junk
    expert = None
    with suppress(experts.ModelError):
        expert = experts.load(json.dumps(document).encode())
    if expert:
        advice = expert.advise(expert.example(5))
        assert advice.shape == ((5, len(expert.classes)) if expert.classes else (5,))
        assert not np.isinf(advice).any()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("adtree", '"version": 1', '"version": 999', "version 999"),
        ("adtree", '"under": 0', '"under": 1', "no earlier node"),
        ("adtree", '"adtree"', '"os.system"', "method is unknown"),
        ("huber", "split_feature=", "split_feature=9", "feature index"),
        ("huber", "left_child=", "left_child=9", "child index"),
        ("huber", '"age", ', "", "do not fit"),
        ("cascade", '{"rounds": ', '{"rounds": 99', "out of order"),
    ],
)
def test_a_corrupt_file_is_refused_with_the_cause(name, old, new, message):
    with pytest.raises(experts.ModelError, match=message):
        experts.load(to_json(fitted(name)).replace(old, new, 1).encode())


def test_co_training_carries_only_the_allowed_learners():
    model = CoTraining([["age"], ["size"]], KNeighborsClassifier(), 1).fit(FRAME, FEW)
    with pytest.raises(experts.ModelError, match="not among the types allowed"):
        experts.load(experts.dump(model))


def test_an_unfitted_model_is_not_saved():
    with pytest.raises(experts.ModelError, match="not fitted"):
        experts.dump(AdaBoost())
