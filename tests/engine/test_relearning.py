"""A corrected pool is the pool that was right from the start."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest

import onlinesvc
from onlinesvc.engine import checkpoints, relearning
from onlinesvc.errors import Refused
from tests.engine import twins as twins_module
from tests.engine.tiny import tiny_edits
from tests.engine.twins import KEYS, TASKS, Twins, twins


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(checkpoints, "is_due", lambda head, _: _progress(head) >= 50)


def _progress(head):
    return head.counts.predicted + head.counts.resolved - head.past.progress


@pytest.mark.parametrize("task", TASKS)
def test_revisions_retractions_and_a_new_rule_give_the_right_pool(svc, name, task):
    settings, other = TASKS[task]
    both = twins(svc, name, list(TASKS).index(task), settings, settings | other)
    both.live(30)
    both.wrong.update(rule="auto", loss=both.right.settings.loss)
    for _ in range(3):
        both.live(20)
        both.check()


@pytest.mark.parametrize("memory", [30, 150])
@pytest.mark.parametrize("task", TASKS)
def test_forgotten_events_keep_what_they_taught(name, task, memory):
    with onlinesvc.local() as svc:
        settings = TASKS[task][0] | {"memory": memory}
        both = twins(svc, name, memory, settings, settings)
        for _ in range(4):
            both.live(30, correcting=1)
            both.check()
        assert len(both.wrong.export()["id"]) < both.count / 2


def unsettled(svc, patch):
    """From here on, corrections are learned only by the passes that the test runs."""
    run, link = type(svc._link)._run, svc._link
    patch.setattr(link, "_run", lambda *given, settled=False: run(link, *given))
    return link


@pytest.mark.parametrize("task", ["intervals", "classes"])
def test_a_pass_catches_up_with_what_happens_meanwhile(name, task, monkeypatch):
    """Other calls come between the reads of a pass, and before its commit."""
    tiny_edits(monkeypatch, longest=60)
    with onlinesvc.local() as svc:
        settings, other = TASKS[task]
        both = twins(svc, name, 3, settings, settings | other)
        with monkeypatch.context() as patch:
            link = unsettled(svc, patch)
            both.live(40)
            both.wrong.update(rule="auto", loss=both.right.settings.loss)

            def meanwhile():
                both.live(int(both.random.random() < 0.15))

            def commit(work):
                both.live(8, correcting=0)
                link._run(both.wrong.name, work)

            for _ in range(3):
                both.correct()
                source = relearning.reader(link._registry.store, both.wrong.name, meanwhile)
                relearning.relearn(source, commit)
        assert both.wrong.stats().relearned
        both.check()


class Killed(Exception):
    pass


@pytest.mark.parametrize("seed", range(2))
def test_keys_saved_ahead_survive_traffic_kills_and_a_second_server(name, seed, monkeypatch):
    monkeypatch.setattr(relearning, "_COMMIT_BYTES", 1)
    monkeypatch.setattr(twins_module, "KEYS", ["", *(f"k{n}" for n in range(40))])
    with onlinesvc.local() as svc:
        settings, other = TASKS["numbers"]
        both, commits = (
            twins(svc, name, seed, settings, settings | other if seed % 2 else settings),
            [],
        )
        with monkeypatch.context() as patch:
            link = unsettled(svc, patch)
            source = relearning.reader(link._registry.store, both.wrong.name)

            def run(work):
                commits.append(work)
                return link._run(both.wrong.name, work)

            def commit(work):
                chance = both.random.random()
                if chance < 0.01:
                    raise Killed
                if chance < 0.02:
                    left = iter(range(both.random.integers(40)))
                    with suppress(StopIteration):
                        relearning.relearn(source, lambda work: (next(left), run(work))[1])
                both.live(int(chance > 0.9), correcting=0.3)
                return run(work)

            both.live(15, correcting=0)
            both.wrong.update(rule="auto", loss=both.right.settings.loss)
            for _ in range(4):
                both.live(5, correcting=0)
                both.correct()
                with suppress(Killed):
                    relearning.relearn(source, commit)
        assert len(commits) > 10
        for _ in range(2):
            both.check()
            for key in set(both.right.export()["key"]) - {""}:
                right, wrong = (pool.stats(key) for pool in both.both)
                assert wrong.weights == pytest.approx(right.weights, abs=1e-9)
                assert wrong.loss == pytest.approx(right.loss, nan_ok=True)
            both.live(10, correcting=1)


def test_a_key_saved_ahead_is_saved_again_if_it_learns_and_by_one_pass_only(name, monkeypatch):
    monkeypatch.setattr(relearning, "_COMMIT_BYTES", 1)
    with onlinesvc.local() as svc:
        both, link = twins(svc, name, 0, {}, {}), unsettled(svc, monkeypatch)
        source = relearning.reader(link._registry.store, both.wrong.name)
        commit = partial(link._run, both.wrong.name)

        def learn(error=0):
            (ids, advice, keys), truth = both.events(30), both.outcomes(30)
            both.right.observe(ids, advice, truth, keys=keys)
            both.wrong.observe(ids, advice, truth + error, keys=keys)
            return ids, truth

        both.wrong.feedback_many(*learn(error=5), revise=True)
        slow, quick = relearning.Relearning(source), relearning.Relearning(source)
        slow.catch_up()
        learn()
        quick.catch_up()
        assert quick.save_ahead(commit)
        with pytest.raises(relearning.Overtaken):
            slow.save_ahead(commit)
        learn()
        commit(quick.swap)
        assert both.wrong.stats().relearned == 1
        for key in KEYS[1:]:
            assert both.wrong.stats(key).weights == pytest.approx(both.right.stats(key).weights)


@pytest.mark.parametrize("change", [{"follow": 1}, None])
def test_what_needs_auto_is_told_to_wait_until_auto_has_taken_over(name, change, monkeypatch):
    with onlinesvc.local() as svc:
        pool = svc.create_pool(name, arms=["a", "b"], rule="exp3", unanswered="ignore")
        ask = partial(pool.update, **change) if change else partial(pool.add, "m", expert=True)
        with monkeypatch.context() as patch:
            unsettled(svc, patch)
            pool.update(rule="auto")
            with pytest.raises(Refused, match=r'"exp3" serves until "auto".*`settle`'):
                ask()
        pool.settle()
        ask()


@pytest.mark.parametrize("rule", ["auto", "exp3", "exp3-s"])
def test_a_bandit_learns_its_logged_choices_again_in_their_batches(svc, name, rule):
    random, ids = np.random.default_rng(0), np.arange(600)
    settings = {"arms": ["a", "b", "c"], "unanswered": "ignore", "seed": 1}
    right = svc.create_pool(name + "-right", rule=rule, **settings)
    wrong = svc.create_pool(name + "-wrong", rule="exp3", **settings)
    keys, truth = random.choice(KEYS, 600), random.random(600)
    arms = [pool.choose_many(ids, keys=keys).arms for pool in (right, wrong)]
    assert arms[0] == arms[1]
    for rows in np.array_split(random.permutation(600), 20):
        right.feedback_many(rows[rows % 7 > 0], truth[rows[rows % 7 > 0]])
        wrong.feedback_many(rows, np.where(rows % 5, truth[rows], 0))
    wrong.feedback_many(ids[::5], truth[::5], revise=True)
    wrong.retract(ids[::7])
    right.retract(ids[::7])
    wrong.update(rule=rule)
    wrong.settle()
    for key in KEYS:
        assert wrong.stats(key).weights == pytest.approx(right.stats(key).weights, abs=1e-9)
    assert list(wrong.export()["arm"]) == [arms[0][id_] for id_ in ids if id_ % 7]


@pytest.mark.parametrize("task", TASKS)
def test_an_expert_added_with_its_history_was_there_from_the_start(svc, name, task):
    right = svc.create_pool(name + "-right", experts=["a", "b", "late"], **TASKS[task][0])
    wrong = svc.create_pool(name + "-wrong", experts=["a", "b"], **TASKS[task][0])
    both, history = Twins(right, wrong, 0), []
    for _ in range(8):
        ids, advice, keys = both.events(25)
        right.predict_many(ids, advice, keys=keys)
        history.append((ids, {"late": advice.pop("late")}))
        wrong.predict_many(ids, advice, keys=keys)
        both.pending += ids
        both.answer()
    wrong.add("late")
    for ids, advice in reversed(history):
        assert (
            wrong.backfill(ids, advice) == np.isfinite(advice["late"]).reshape(25, -1)[:, 0].sum()
        )
    both.check()
    both.live(10)
    both.check()
    assert "late" not in wrong.event("e0").advice


@pytest.mark.parametrize("task", ["intervals", "classes"])
def test_a_new_rule_after_forgetting_is_what_later_passes_arrive_at(name, task):
    """Some of the events that it learns were served before the oldest checkpoint."""
    with onlinesvc.local() as svc:
        settings, other = TASKS[task]
        both = twins(svc, name, 1, *[settings | {"memory": 150}] * 2)
        for _ in range(6):
            both.predict()
        both.live(70, correcting=1)
        pool, seen = both.right, both.right.preview(**other)
        pool.update(**other)
        before, log = pool.stats(), pool.export()
        assert 150 <= seen.events < before.resolved
        assert before.loss == pytest.approx(seen.loss)
        learned = ~np.isnan(log["learned_as"])
        ids, outcomes = (np.array(log[column])[learned] for column in ("id", "outcome"))
        pool.retract(ids)
        assert pool.stats().loss != before.loss
        pool.feedback_many(ids, outcomes, revise=True)
        assert pool.stats().loss == pytest.approx(before.loss, abs=1e-9)
        assert pool.stats().weights == pytest.approx(before.weights, abs=1e-9)
