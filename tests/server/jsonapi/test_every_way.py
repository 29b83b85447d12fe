"""One suite for a pool over gRPC, over HTTP and in this process."""

import itertools
import math
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import errors
from tests.server.jsonapi.calling import path, send

_NUMBERS = itertools.count()
_ERRORS = [errors.InvalidInput, errors.NotFound, errors.AlreadyExists, errors.Refused]
_ERRORS = {kind.status: kind for kind in [*_ERRORS, errors.Exhausted]}


class HttpPool:
    """The client's methods, as the docs translate them to JSON."""

    def __init__(self, url, name):
        self.url, self.name = url, name

    def call(self, verb, route, body=None, **query):
        where = path(self.name, *[route] * bool(route))
        answer = send(self.url, verb, f"{where}?{urlencode(query)}", body)
        if answer.code != 200:
            raise _ERRORS[answer.body["error"]["status"]](answer.message)
        return answer.body

    def predict(self, id, advice, **more):
        return self._prediction(self.call("POST", "predict", {"id": id, "advice": advice, **more}))

    def predict_many(self, ids, advice, keys=None, at=None):
        rows = self._rows(id=ids, advice=advice, key=keys, at=at)
        return list(map(self._prediction, self.call("POST", "predict", rows)))

    def choose(self, id, **more):
        return SimpleNamespace(**self.call("POST", "choose", {"id": id, **more}))

    def choose_many(self, ids, **columns):
        rows = self.call("POST", "choose", self._rows(id=ids, **columns))
        return [SimpleNamespace(**row) for row in rows]

    def feedback(self, id, outcome, **more):
        return self._receipt(self.call("POST", "feedback", {"id": id, "outcome": outcome, **more}))

    def feedback_many(self, ids, outcomes, **log):
        rows = self._rows(id=ids, outcome=outcomes)
        return list(map(self._receipt, self.call("POST", "feedback", rows, **log)))

    def actuals(self, at, outcomes, keys, revise=False):
        rows = self._rows(at=at, outcome=outcomes, key=keys, revise=[revise] * len(at))
        return list(map(self._receipt, self.call("POST", "actuals", rows)))

    def retract(self, ids=None, at=None, keys=None, **span):
        if span:
            return self._counted(self.call("POST", "retract-span", span))
        rows = self._rows(id=ids, at=at, key=keys)
        return list(map(self._receipt, self.call("POST", "retract", rows)))

    def revise(self, outcome, **span):
        return self._counted(self.call("POST", "revise-span", {"outcome": outcome, **span}))

    def settle(self):
        self.call("POST", "settle")

    def stats(self, key=""):
        stats = self.call("GET", "stats", key=key)
        stats["experts"] = {name: SimpleNamespace(**its) for name, its in stats["experts"].items()}
        return SimpleNamespace(**stats)

    def update(self, **changes):
        self.call("PATCH", "", changes)

    def add(self, name, **kind):
        self.update(add_experts=[{"name": name, **kind} if kind else name])

    def retire(self, name):
        self.update(retire=[name])

    def cap(self, name, cap):
        self.update(caps={name: cap})

    def _rows(self, **columns):
        given = {name: column for name, column in columns.items() if column}
        return [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]

    def _prediction(self, row):
        for field in ("quantiles", "intervals"):
            row[field] = {float(level): it for level, it in row.get(field, {}).items()}
        return SimpleNamespace(**{"asleep": (), "unsure": False} | row)

    def _receipt(self, row):
        return SimpleNamespace(status=onlinesvc.Status[row["status"]], cause=row.get("cause", ""))

    def _counted(self, answer):
        return [self._receipt({"status": s}) for s, n in answer["counts"].items() for _ in range(n)]


@pytest.fixture(scope="module")
def ways(server):
    def over_http(name, **settings):
        (pool := HttpPool(server.url, name)).call("PUT", "", settings)
        return pool

    with onlinesvc.local() as local:
        yield {"grpc": server.client.create_pool, "http": over_http, "local": local.create_pool}


@pytest.fixture(params=["grpc", "http", "local"])
def create(request, ways, name):
    return lambda **settings: ways[request.param](name, **settings)


def statuses(receipts):
    return " ".join(receipt.status.name for receipt in receipts)


HEDGE = {"experts": ["a", "b"], "rule": "hedge", "params": {"eta": 1}}
A_LEADS = 1 / (1 + math.exp(-1))


def test_a_pool_blends_and_learns(create):
    pool = create(**HEDGE)
    assert pool.predict("e", {"b": 1, "a": 0}).value == 0.5
    assert statuses(pool.feedback("e", y) for y in (0, 0, 1)) == "APPLIED DUPLICATE CONFLICT"
    assert pool.stats().weights["a"] == pytest.approx(A_LEADS)
    assert pool.predict("f", {"a": 1, "b": 0}).value == pytest.approx(A_LEADS)


def test_null_is_asleep_and_zero_is_not(create):
    pool = create(experts=["a", "b"])
    advice = [{"a": 10, "b": None}, {"a": 10}, {"a": 10, "b": 0}]
    alone = [pool.predict(f"e{n}", one) for n, one in enumerate(advice)]
    for made in (alone, pool.predict_many(["x", "y", "z"], advice)):
        assert [(one.value, [*one.asleep]) for one in made] == [(10, ["b"]), (10, ["b"]), (5, [])]


def test_a_retry_gets_its_first_answer_and_other_input_is_refused(create):
    pool = create(**HEDGE)
    pool.predict(7, {"a": 0, "b": 1})
    assert pool.feedback("7", 0).status.name == "APPLIED"
    assert [one.value for one in pool.predict_many(["7"], [{"b": 1, "a": 0}])] == [0.5]
    with pytest.raises(onlinesvc.AlreadyExists, match="other input"):
        pool.predict(7, {"a": 0, "b": 2})


def test_a_batch_with_one_bad_event_changes_nothing(create):
    pool = create(experts=["gam", "gbm"])
    with pytest.raises(onlinesvc.InvalidInput, match=r'no expert "gmb".*did you mean'):
        pool.predict_many(["e", "f"], [{"gam": 1}, {"gmb": 1}])
    assert pool.stats().predicted == 0


def test_each_outcome_has_its_own_receipt_and_a_lone_invalid_one_raises(create):
    pool = create(experts=["a"])
    pool.predict_many(["e", "f", "g"], [{"a": 1}] * 3)
    receipts = list(pool.feedback_many(["e", "f", "g", "early"], [1, "much", None, 2]))
    assert statuses(receipts) == "APPLIED INVALID INVALID WAITING"
    assert '"much" is not a number' in receipts[1].cause
    with pytest.raises(onlinesvc.InvalidInput, match="not a number"):
        pool.feedback("f", "much")
    pool.predict("early", {"a": 1})
    assert pool.stats().resolved == 2


def test_classes_take_probabilities_scores_and_votes(create):
    pool = create(experts=["a", "b", "c", "d"], classes=["legit", "fraud"], rule="hedge")
    advice = {"a": {"fraud": 0.5, "legit": 0.5}, "b": [0.25, 0.75], "c": 0.75, "d": "fraud"}
    made = pool.predict("e", advice)
    assert (made.label, made.probabilities["fraud"]) == ("fraud", pytest.approx(0.75, abs=1e-3))
    assert pool.feedback("e", "fraud").status.name == "APPLIED"
    assert pool.stats().accuracy == 1


def test_costs_and_a_threshold_choose_the_label(create):
    pool = create(experts=["a"], classes=["legit", "fraud"], rule="hedge", costs={"fraud": 10})
    assert pool.predict("e", {"a": 0.2}).label == "fraud"
    pool.update(threshold=0.3)
    made = pool.predict_many(["f", "g"], [{"a": 0.2}, {"a": 0.4}])
    assert [one.label for one in made] == ["legit", "fraud"]


def test_quantiles_come_in_order_or_by_level(create):
    pool = create(experts=["a", "b"], quantiles=[0.1, 0.5, 0.9])
    made = pool.predict("e", {"a": [1, 2, 3], "b": {"0.9": 5, "0.1": 3, "0.5": 4}})
    assert (made.value, made.quantiles) == (3, {0.1: 2, 0.5: 3, 0.9: 4})
    with pytest.raises(onlinesvc.InvalidInput, match=r"0\.1, 0\.5, 0\.9"):
        pool.predict("f", {"a": [1, 2]})


def test_intervals_follow_the_errors(create):
    pool = create(experts=["a"], intervals=[0.8])
    for turn in range(10):
        ids = [f"{turn}-{n}" for n in range(20)]
        pool.predict_many(ids, [{"a": 0}] * 20)
        pool.feedback_many(ids, [(-1) ** n * (n % 10) for n in range(20)])
    low, high = pool.predict("e", {"a": 0}).intervals[0.8]
    assert -20 < low < -2 < 2 < high < 20


def test_an_actual_resolves_every_forecast_for_its_series_and_time(create):
    pool, day = create(**HEDGE), "2027-03-01"
    pool.predict_many([1, 2, 3], [{"a": 0, "b": 1}] * 3, keys=["n", "n", "s"], at=[day] * 3)
    assert statuses(pool.actuals(at=[f"{day}T00:00:00"], outcomes=[0], keys=["n"])) == "APPLIED"
    assert (pool.stats().resolved, pool.stats("n").weights["a"] > 0.5) == (2, True)
    assert statuses(pool.actuals(at=[day], outcomes=[1], keys=["n"], revise=True)) == "REVISED"
    pool.settle()
    assert pool.stats("n").weights["a"] < 0.5
    assert statuses(pool.retract(at=[day], keys=["n"])) == "REVISED"
    assert pool.stats().retracted == 2


def test_revisions_go_back_and_forth_and_a_named_one_is_not_repeated(create):
    pool = create(**HEDGE)
    pool.predict("e", {"a": 0, "b": 1})
    pool.feedback("e", 0)
    steps = [(1, "job-1"), (0, True), (1, "job-1")]
    assert (
        statuses(pool.feedback("e", y, revise=r) for y, r in steps) == "REVISED REVISED DUPLICATE"
    )
    pool.settle()
    assert pool.stats().weights["a"] == pytest.approx(A_LEADS)
    assert statuses(pool.retract(["e"])) == "REVISED"
    pool.settle()
    assert pool.stats().weights["a"] == 0.5


def test_a_span_of_time_is_revised_and_retracted(create):
    pool = create(**HEDGE)
    pool.predict_many(["e", "f"], [{"a": 0, "b": 1}] * 2)
    pool.feedback("e", 0)
    time.sleep(0.01)
    since = time.time()
    time.sleep(0.01)
    pool.feedback("f", 0)
    assert statuses(pool.revise(1, since=since)) == "REVISED"
    pool.settle()
    assert pool.stats().weights["a"] == pytest.approx(0.5)
    assert statuses(pool.retract(since=since, by="predicted")) == ""
    assert statuses(pool.retract(since=since, until="2999-01-01T00:00Z")) == "REVISED"
    pool.settle()
    assert pool.stats().weights["a"] == pytest.approx(A_LEADS)


def test_an_outcome_that_happened_within_the_wait_counts(create):
    pool, began = create(experts=["a"], wait=0.01), time.time()
    pool.predict_many(["e", "f"], [{"a": 1}] * 2)
    time.sleep(0.03)
    assert pool.feedback("e", 1).status.name == "LATE"
    assert pool.feedback("f", 1, happened=began).status.name == "APPLIED"
    with pytest.raises(onlinesvc.InvalidInput, match="zone"):
        pool.feedback("f", 1, happened="2027-01-01 12:00")


def test_a_log_is_counted_once(create):
    pool = create(experts=["a"])
    pool.predict_many(["e", "f", "g"], [{"a": 1}] * 3)
    pool.feedback_many(["e", "f"], [1, 1], source="topic/0", offset=40)
    again = pool.feedback_many(["f", "g"], [2, 1], source="topic/0", offset=41)
    assert statuses(again) == "DUPLICATE APPLIED"


def test_a_bandit_draws_among_the_eligible(create):
    pool = create(arms=["x", "y", "z"], unanswered="ignore")
    choice = pool.choose("e", eligible=["y"])
    assert (choice.id, choice.arm, choice.probability) == ("e", "y", 1)
    assert [one.arm for one in pool.choose_many([1, 2], eligible=[["x"], ["z"]])] == ["x", "z"]
    assert statuses(pool.feedback_many(["e", 1], [True, 7])) == "APPLIED INVALID"
    with pytest.raises(onlinesvc.Refused, match="answers `choose`"):
        pool.predict("f", None)


def test_a_bandit_learns_from_features(create):
    pool, right = create(arms=["x", "y"], unanswered="ignore", seed=1), {"fr": "x", "de": "y"}
    countries = ["fr", "de"] * 50
    for turn in range(15):
        ids = [f"{turn}-{n}" for n in range(100)]
        made = pool.choose_many(ids, features=[{"country": one, "age": 30} for one in countries])
        rewards = [int(one.arm == right[c]) for one, c in zip(made, countries, strict=True)]
        pool.feedback_many(ids, rewards)
    assert sum(rewards) > 80


def test_a_bandit_follows_the_current_policy(create):
    pool = create(arms=["x", "y"], unanswered="ignore", follow=0.9, seed=1)
    made = pool.choose_many(list(range(200)), current=["y"] * 200)
    assert {round(one.probability, 6) for one in made if one.arm == "y"} == {0.95}
    assert sum(one.arm == "y" for one in made) > 175


def test_experts_join_under_a_cap_and_retire(create):
    pool = create(**HEDGE)
    pool.add("c", cap=0)
    assert pool.predict("e", {"a": 1, "b": 1, "c": 100}).value == 1
    pool.cap("c", 1)
    pool.retire("b")
    assert pool.stats().experts["c"].cap == 1
    assert pool.predict("f", {"b": 100, "c": 2}).value == 2


def test_creating_again_needs_the_same_settings(create):
    create(experts=["a"], max_pending=1).predict("e", {"a": 1})
    with pytest.raises(onlinesvc.Exhausted, match="max_pending"):
        create(experts=["a"], max_pending=1).predict("f", {"a": 1})
    with pytest.raises(onlinesvc.AlreadyExists, match="experts"):
        create(experts=["b"], max_pending=1)


NUMBER = st.floats(-1e6, 1e6) | st.integers(-5, 5)
ADVICE = st.fixed_dictionaries({"a": NUMBER}, optional=dict.fromkeys("bc", NUMBER | st.none()))
ROUND = st.lists(st.tuples(ADVICE, st.sampled_from(["", "n", 7]), NUMBER), min_size=1, max_size=5)


@settings(max_examples=15)
@given(st.lists(ROUND, min_size=1, max_size=3))
def test_all_ways_give_the_same_numbers_to_the_last_bit(ways, rounds):
    found = []
    for create in ways.values():
        pool, values = create(f"same-{next(_NUMBERS)}", experts=["a", "b", "c"]), []
        for turn, rows in enumerate(rounds):
            advice, keys, outcomes = map(list, zip(*rows, strict=True))
            ids = [f"{turn}-{n}" for n in range(len(rows))]
            values += [one.value for one in pool.predict_many(ids, advice, keys=keys)]
            pool.feedback_many(ids, outcomes)
        found.append((values, pool.stats().weights, pool.stats().loss))
    assert found[0] == found[1] == found[2]
