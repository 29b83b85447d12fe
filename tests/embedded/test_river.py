import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from river import checks, compose, datasets, evaluate, linear_model, metrics, naive_bayes, tree
from river.preprocessing import StandardScaler

import onlinesvc
from onlinesvc.estimators import RiverClassifier, RiverRegressor

POLLSTERS = ["gallup", "ipsos", "morning_consult", "rasmussen", "you_gov"]
POLLS = list(datasets.TrumpApproval().take(150))


def river_checks():
    """With shorter streams."""
    lines = [StandardScaler() | linear_model.LogisticRegression(l2=l2) for l2 in (0, 1)]
    for model in (RiverRegressor(), RiverClassifier(lines, delay=3)):
        for check in checks.yield_checks(model):
            if hasattr(check, "keywords"):
                rows = 200 if "memory" in check.__name__ else 25
                check.keywords["dataset"] = list(check.keywords["dataset"])[:rows]
            yield pytest.param(model, check, id=f"{model}-{check.__name__}")


@pytest.mark.parametrize(("model", "check"), list(river_checks()))
def test_it_passes_rivers_own_checks(model, check):
    check(model.clone())


@pytest.mark.parametrize("delay", [0, 1, 7])
def test_progressive_validation_gives_the_numbers_of_a_replay(delay):
    table = {name: [x[name] for x, _ in POLLS] for name in POLLSTERS}
    table["outcome"] = [y for _, y in POLLS]
    replayed = onlinesvc.replay(table, delay=max(delay - 1, 0)).predictions
    model = compose.Discard("ordinal_date") | RiverRegressor(delay=delay)
    score = evaluate.progressive_val_score(POLLS, model, metrics.MSE(), delay=delay or None)
    assert score.get() == pytest.approx(np.mean((replayed - table["outcome"]) ** 2), rel=1e-9)


@pytest.mark.parametrize("delay", [0, 4])
@pytest.mark.parametrize("rule", ["auto", "hedge", "boa"])
@pytest.mark.parametrize("classes", [(), ("x", "y"), ("x", "y", "z")])
def test_it_gives_the_numbers_of_a_pool_while_experts_sleep_and_join(classes, rule, delay):
    random, pending = np.random.default_rng(len(classes) + delay), []

    def advice():
        if not classes:
            return random.normal()
        chances = random.dirichlet(np.ones(len(classes))).tolist()
        forms = [str(random.choice(classes)), chances, dict(zip(classes, chances, strict=True))]
        return [*forms, chances[1]][random.integers(3 + (len(classes) == 2))]

    kind = partial(RiverClassifier, classes=classes) if classes else RiverRegressor
    model = kind(rule=rule, delay=delay)
    with onlinesvc.local() as svc:
        pool = svc.create_pool("p", experts=["a", "b"], classes=classes, rule=rule)
        for event in range(30):
            if event == 12:
                pool.add("c")
            x = {name: advice() for name in pool.experts}
            x["b"] = x["b"] if event % 3 else None
            y = str(random.choice(classes)) if classes else random.normal()
            pending.append((pool.predict(None, x).id, y))
            if len(pending) >= delay:
                pool.feedback(*pending.pop(0))
            model.learn_one(x, y)
        for one in pending:
            pool.feedback(*one)
        assert model.weights == pytest.approx(pool.stats().weights, rel=1e-9)
        served = pool.predict(None, x)
    if classes:
        assert model.predict_proba_one(x) == pytest.approx(served.probabilities, rel=1e-9)
    else:
        assert model.predict_one(x) == pytest.approx(served.value, rel=1e-9)


@pytest.mark.parametrize(
    ("classes", "cell", "cause"),
    [
        ((1, 2), 1.0, "a vote or a probability"),
        ((0, 1), 1.5, 'expert "a": probabilities cannot be negative'),
        ((0, 1, 2), 0.5, "0.5 is not in classes"),
        ((0, 1), [0.2, 0.3, 0.5], "for each class"),
        ((0, 1), {0: "much"}, "expected numbers"),
        ((1, True), 1, "different ones"),
    ],
)
def test_advice_that_is_no_class_or_probability_is_refused(classes, cell, cause):
    with pytest.raises(onlinesvc.InvalidInput, match=cause):
        RiverClassifier(classes=classes).predict_one({"a": cell})


def test_predicting_leaves_no_trace_and_a_pickle_goes_on_the_same():
    model = RiverRegressor(POLLSTERS, delay=4)
    for x, y in POLLS[:20]:
        model.learn_one(x, y)
    before = pickle.dumps(model)
    for x, _ in POLLS[:40]:
        model.predict_one(x)
    assert pickle.dumps(model) == before
    twin = pickle.loads(before)
    for x, y in POLLS[20:40]:
        assert twin.predict_one(x) == model.predict_one(x)
        twin.learn_one(x, y)
        model.learn_one(x, y)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize(("x", "y"), [({"a": 1}, np.nan), ({"a": 1}, "x"), ({"typo": 1}, 1)])
def test_a_bad_row_is_refused_at_once_and_changes_nothing(x, y, delay):
    model = RiverRegressor(["a", "b"], delay=delay)
    model.learn_one({"a": 1, "b": 2}, 1)
    before = pickle.dumps(model)
    with pytest.raises(onlinesvc.InvalidInput):
        model.learn_one(x, y)
    assert pickle.dumps(model) == before


def test_a_new_column_becomes_an_expert_when_it_is_learned():
    model = RiverRegressor(rule="boa")
    model.learn_one({"a": 1}, 5)
    assert 1 < model.predict_one({"a": 1, "b": 5}) < 5
    assert list(model.weights) == ["a"]
    for _ in range(20):
        model.learn_one({"a": 1, "b": 5}, 5)
    assert model.weights["b"] > 0.9


def test_it_blends_models_that_know_only_some_classes_and_a_clone_starts_afresh():
    rows = list(datasets.ImageSegments().take(150))
    experts = {"bayes": naive_bayes.GaussianNB(), "tree": tree.HoeffdingTreeClassifier()}
    model = RiverClassifier(experts, classes=sorted({y for _, y in rows}))
    alone = evaluate.progressive_val_score(rows, naive_bayes.GaussianNB(), metrics.Accuracy())
    score = evaluate.progressive_val_score(rows, model, metrics.Accuracy())
    assert score.get() > alone.get() - 0.03
    assert list(model.weights) == ["bayes", "tree"]
    assert model.clone().predict_one(rows[0][0]) is None
    with pytest.raises(onlinesvc.InvalidInput, match="name every class"):
        model.learn_one(rows[0][0], "moon")


def test_one_and_zero_are_the_default_classes_too():
    model = RiverClassifier()
    for y in [0, 1, 1, 0] * 5:
        model.learn_one({"right": 0.1 + 0.8 * y, "wrong": 0.9 - 0.8 * y}, y)
    assert model.predict_proba_one({"right": 0.9, "wrong": 0.1})[True] > 0.8


@pytest.mark.parametrize(("name", "other"), [("River", "sklearn"), ("Sklearn", "river")])
def test_only_the_library_in_use_is_imported(name, other):
    program = (
        "import sys, onlinesvc; found = onlinesvc.estimators\n"
        "assert not {'river', 'sklearn', 'numba'} & set(sys.modules)\n"
        f"found.{name}Regressor; assert '{other}' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
