import json

import numpy as np
import pytest
from click.testing import CliRunner

from onlinesvc.analysis.offpolicy.evaluation import evaluate
from onlinesvc.analysis.offpolicy.log import Layout, read_log
from onlinesvc.analysis.tables import read_table
from onlinesvc.cli.main import main
from onlinesvc.errors import InvalidInput

TAGGED = [{"_tag": "news"}, {"_tag": "sport"}]


def line(ranking=(1, 2), chances=(0.75, 0.25), cost=-1, actions=TAGGED, context=(), **more):
    label = {"_label_cost": cost, "_label_probability": chances[0], "_label_Action": ranking[0]}
    context = dict(context) | {"_multi": actions}
    return label | {"_labelIndex": ranking[0] - 1, "a": ranking, "c": context, "p": chances} | more


@pytest.fixture
def read(tmp_path):
    def read(lines, **layout):
        (tmp_path / "log").write_text("".join(json.dumps(one) + "\n" for one in lines))
        return read_log(read_table(tmp_path / "log"), Layout(**layout))

    return read


def chosen(log):
    order = np.argsort(log.rows)
    return [(log.arms[log.arm[i]], log.probability[i]) for i in order]


def test_an_arm_is_known_by_its_tag_or_id_wherever_it_is_listed(read):
    lines = [
        line(),
        line(actions=TAGGED[::-1]),
        line((2, 1), actions=[{"i": {"id": 7}}, {"i": {"id": 8}}]),
    ]
    assert chosen(read(lines)) == [("news", 0.75), ("sport", 0.75), ("8", 0.75)]
    assert [arm for arm, _ in chosen(read(lines, arm="_label_Action"))] == ["1", "1", "2"]
    assert [arm for arm, _ in chosen(read([*lines, line(actions=[{}, {}])]))] == [
        "1",
        "1",
        "2",
        "1",
    ]


def test_an_arm_that_is_listed_twice_has_both_probabilities(read):
    log = read([line((3, 1, 2), (0.5, 0.25, 0.25), actions=[*TAGGED, TAGGED[0]])])
    assert chosen(log) == [("news", 0.75)]


def test_only_actions_that_could_be_drawn_are_on_offer(read):
    log = read([line(Timestamp=1), line((2, 1), (1, 0), Timestamp=2)])
    assert [log.offer(arm).decisions.tolist() for arm in (0, 1)] == [[0], [0, 1]]


def test_features_are_those_that_vowpal_wabbit_reads(read):
    user = {"age": 31, "vip": True, "_note": 1, "geo": {"city": "Oslo"}, "_text": "cheap flights"}
    context = {
        "hour": 3,
        "User": user,
        "vector": [0.5, 2],
        "Url": [{"a": "b"}, {"c": 2}],
        "_x": {"y": 1},
    }
    actions = [{"_tag": "news", "j": [{"price": 3}]}, {"_tag": "sport", "j": [{"price": 4}]}]
    log = read([line((2, 1), context=context, actions=actions)])
    assert {name: log.features.cell(0, name) for name in log.features.names} == {
        "hour": "3",
        "User.age": "31",
        "User.vip": "true",
        "User.geo.city": "Oslo",
        "User.cheap": "1",
        "User.flights": "1",
        "vector.0": "0.5",
        "vector.1": "2",
        "Url.a": "b",
        "Url.c": "2",
    }
    assert log.actions.numbers("j.price")[log.chosen_actions()].tolist() == [4]


def test_a_late_reward_is_no_decision(read):
    log = read([line(), {"RewardValue": 1, "EventId": "e"}])
    assert len(log.arm) == 1
    assert log.notes == ["Rewards without a decision are left out: 1."]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (line(p=[1]), 'line 2, column "p" .* for each action'),
        (line(a=[2, 3]), "line 2, .* the chosen action once"),
        (line(a="many"), "line 2, .* a list of numbers"),
        (line(_label_probability=0), "line 2, .* above 0"),
        ({"_outcomes": [{"_label_cost": 0}]}, "several slots"),
        ({"_label_ca": {"cost": 0}}, "continuous actions"),
    ],
)
def test_what_is_no_choice_among_arms_is_refused(read, wrong, message):
    with pytest.raises(InvalidInput, match=message):
        read([line(), wrong])


def shop(seed, size):
    """The cost depends on the visitor and on the price of the action, which changes each time."""
    random = np.random.default_rng(seed)
    for _ in range(size):
        wealth, prices = random.random(), random.random(2).round(2)
        actions = [one | {"j": [{"price": p}]} for one, p in zip(TAGGED, prices, strict=True)]
        ranking = random.permutation([1, 2]).tolist()
        cost = -(wealth + 1 - prices[ranking[0] - 1]) / 2
        yield line(ranking, (0.5, 0.5), cost, actions, {"User": {"wealth": wealth}})


def test_both_kinds_of_feature_narrow_the_interval(read):
    found = evaluate(read(shop(0, 3000)))
    assert found.features == ["User.wealth", "j.price"]
    for one in found.policies:
        assert one.dr_interval.low < -0.5 < one.dr_interval.high
        assert np.ptp(one.dr_interval) < 0.8 * np.ptp(one.snips_interval)


def test_a_model_trained_on_costs_chooses_the_lowest(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read(shop(0, 1000))
    CliRunner().invoke(main, "train log --out model --rounds 40 --folds 2", catch_exceptions=False)
    read(shop(1, 1000))
    found = json.loads(CliRunner().invoke(main, "evaluate log --model model --json").stdout)
    assert found["policies"][0]["dr"] == pytest.approx(-(0.5 + 2 / 3) / 2, abs=0.025)
