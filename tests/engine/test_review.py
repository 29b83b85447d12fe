import json

import numpy as np
import pytest
from click.testing import CliRunner

import onlinesvc
from onlinesvc.cli.main import main

TWO = {"experts": ["a", "b"], "classes": ["ham", "spam"], "seed": 0}


def test_below_its_confidence_a_pool_is_unsure_and_reports_accuracy_and_coverage(svc, name):
    pool = svc.create_pool(name, confidence=0.8, **TWO)
    advice = {"a": [0.9, 0.9, 0.1, 0.6], "b": [0.9, 0.9, 0.1, 0.5]}
    served = pool.predict_many(range(4), advice)
    assert served.labels == ["spam", "spam", "ham", "unsure"]
    assert served.unsure.tolist() == [False, False, False, True]
    pool.feedback_many(range(4), ["spam", "ham", "ham", "spam"])
    assert (pool.stats().coverage, pool.stats().accuracy) == (0.75, pytest.approx(2 / 3))
    pool.update(confidence=0)
    assert pool.predict_many(range(4), advice).labels == served.labels
    assert pool.predict("next", {"a": 0.6}).label == "spam"


def test_the_budget_is_kept_and_spent_where_the_experts_disagree(svc, name):
    pool = svc.create_pool(name, label_budget=0.1, **TWO)
    random = np.random.default_rng(0)
    hard = random.random(10_000) < 0.3
    advice = {"a": np.full(10_000, 0.9), "b": np.where(hard, 0.1, 0.89)}
    asked = pool.predict_many(range(10_000), advice).review
    assert asked.mean() == pytest.approx(0.1, abs=0.01)
    assert 0 < asked[~hard].mean() < asked[hard].mean() / 10
    assert (pool.predict_many(range(10_000), advice).review == asked).all()
    assert [event.id for event in pool.review(5_000)] == list(map(str, np.flatnonzero(asked)))


def test_labels_asked_for_give_unbiased_weights(svc, name):
    pool = svc.create_pool(
        name, experts=["a", "b"], rule="hedge", params={"eta": 1e-3}, label_budget=0.2, seed=0
    )
    random = np.random.default_rng(0)
    advice = np.column_stack([random.random(20_000) ** 2, np.zeros(20_000)])
    asked = np.flatnonzero(pool.predict_many(range(20_000), advice).review)
    pool.feedback_many(asked, np.zeros(len(asked)))
    truth = np.mean(advice[:, 0] ** 2)
    assert np.mean(advice[asked, 0] ** 2) > 1.5 * truth
    weights = pool.stats().weights
    assert np.log(weights["b"] / weights["a"]) == pytest.approx(1e-3 * 20_000 * truth, rel=0.05)


def test_answered_and_forgotten_events_leave_the_queue(svc, name):
    pool = svc.create_pool(name, label_budget=1, memory=3, **TWO)
    for number in range(30):
        pool.predict(
            number, {"a": 0.1, "b": 0.9}, features={"text": f"mail {number}", "raw": b"\0"}
        )
    first, *rest = pool.review()
    assert first.features == {"text": f"mail {first.id}", "raw": b"\0"}
    assert first.advice["b"] == pytest.approx([0.1, 0.9])
    pool.feedback_many([event.id for event in rest], ["ham"] * len(rest))
    assert [event.id for event in pool.review()] == [first.id]
    pool.feedback(first.id, "spam")
    assert pool.review() == []


@pytest.mark.parametrize("settings", [{"confidence": 0.5}, {"label_budget": 2}, {"deadline": 0}])
def test_thresholds_out_of_range_are_refused(svc, name, settings):
    with pytest.raises(onlinesvc.InvalidInput, match=next(iter(settings))):
        svc.create_pool(name, experts=["a"], **settings)


def test_the_queue_is_answered_from_the_command_line(address, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments), "--server", address]).stdout

    with onlinesvc.connect(address) as svc:
        pool = svc.create_pool("mail", label_budget=1, **TWO)
        features = {"[/s]": [1, 2], "subject": ["=cmd()", "[bold]\x1b[2J"]}
        pool.predict_many(["x", "y"], {"a": [0.1, 0.1], "b": [0.9, 0.9]}, features=features)
        shown = run("pools", "review", "mail")
        assert ("[bold]" in shown, "\x1b" in shown, "spam 90%" in shown) == (True, False, True)
        assert run("pools", "answer", "mail", "y", "spam") == "APPLIED\n"
        assert [one["id"] for one in json.loads(run("pools", "review", "mail", "--json"))] == ["x"]
        sheet = tmp_path / "review.csv"
        run("pools", "review", "mail", "--out", sheet)
        assert '"=cmd' not in sheet.read_text()
        sheet.write_text(sheet.read_text().replace('"x",,', '"x",ham,'))
        assert run("ingest", sheet, "--pool", "mail").startswith("1 applied")


def test_large_features_are_kept_only_for_the_events_asked_about(svc, name):
    pool = svc.create_pool(name, label_budget=0.3, **TWO)
    advice, images = {"a": [0.1] * 40, "b": [0.9] * 40}, [bytes(300_000)] * 40
    asked = pool.predict_many(range(40), advice, features={"image": images}).review
    assert [bool(pool.event(id_).features) for id_ in range(40)] == asked.tolist()
    assert len(pool.review()) == asked.sum() > 7


@pytest.mark.parametrize(("share", "reached"), [(0.04, 1), (0.4, 0.25)])
def test_unsure_events_come_first_within_the_budget(svc, name, share, reached):
    pool = svc.create_pool(name, confidence=0.7, label_budget=0.1, **TWO)
    random = np.random.default_rng(0)
    doubtful = random.random(20_000) < share  # and on those the experts agree
    advice = {"a": np.where(doubtful, 0.5, 0.99), "b": np.where(doubtful, 0.5, 0.7)}
    served = pool.predict_many(None, advice)
    assert (served.unsure == doubtful).all()
    assert served.review[doubtful].mean() == pytest.approx(reached, abs=0.03)
    assert served.review.mean() == pytest.approx(0.1, abs=0.01)
    assert served.review[~doubtful].any()
