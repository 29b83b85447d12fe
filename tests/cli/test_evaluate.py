import io
import json

import polars as pl
import pytest
from click.testing import CliRunner

from onlinesvc.cli.evaluate import evaluate
from onlinesvc.errors import InvalidInput

HEADER = "arm,reward,probability\n"
LOG = HEADER + "a,1,.5\nb,0,.5\na,0,.25\nb,1,.75\n"
EXPORT = """id,time,key,arm,probability,reward
v1,2027-01-02T07:00:00Z,,short,0.5,1
v2,2027-01-02T07:00:01Z,eu,long,0.5,0
v3,2027-01-02T07:00:02Z,,short,0.5,
v4,2027-01-02T07:00:03Z,,new,0.25,
"""
WITH_POLICY = (
    "arm,reward,probability,pick,chance\na,1,.5,a,1\nb,0,.5,a,0\na,0,.25,b,0\nb,1,.75,b,1\n"
)


def run(log, *options):
    result = CliRunner().invoke(evaluate, ["-", *options], input=log, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def judged(log, *options):
    return {one["policy"]: one for one in json.loads(run(log, "--json", *options))["policies"]}


def test_each_fixed_arm_is_judged_with_the_best_first():
    policies = judged(LOG)
    assert list(policies) == ["always b", "always a"]
    assert policies["always a"]["ips"] == 0.5
    assert policies["always a"]["snips"] == pytest.approx(0.333333, abs=1e-6)
    assert policies["always a"]["effective_sample_size"] == pytest.approx(1.8)
    assert judged(LOG, "--policy", "a") == {"always a": policies["always a"]}


def test_the_text_gives_the_estimates_and_says_that_the_data_are_thin():
    text = run(LOG)
    [line] = [line for line in text.splitlines() if line.startswith("always a")]
    assert " 0.5 (" in line
    assert " 0.333 (" in line
    assert line.endswith("thin")
    assert "too thin for 2 of 2 policies" in text


def test_a_policy_may_be_fixed_probabilities():
    [mixed] = judged(LOG, "--policy", "a=0.25, b=0.75").values()
    assert mixed["ips"] == pytest.approx((0.25 / 0.5 + 0.75 / 0.75) / 4)


@pytest.mark.parametrize("option", [("--policy-arm", "pick"), ("--policy-probability", "chance")])
def test_a_policy_may_be_a_column(option):
    [policy] = judged(WITH_POLICY, *option).values()
    assert (policy["ips"], policy["snips"]) == pytest.approx(((2 + 4 / 3) / 4, 1))


def test_open_bandit_columns_need_no_options():
    log = "timestamp,item_id,position,click,propensity_score\nt,14,3,1,0.25\nt,10,1,0,0.5\n"
    assert judged(log)["always 14"]["ips"] == 2


def test_columns_can_be_named():
    log = LOG.replace(HEADER, "shown,paid,p\n")
    assert judged(log, "--arm", "shown", "--reward", "paid", "--probability", "p") == judged(LOG)


def test_parquet_gives_the_same_result():
    pl.read_csv(EXPORT.encode()).write_parquet(file := io.BytesIO())
    assert judged(file.getvalue()) == judged(EXPORT)


def test_blank_rewards_are_left_out_with_a_note():
    result = json.loads(run(EXPORT, "--json"))
    assert result["decisions"] == 2
    assert "left out: 2 of 4" in result["notes"][0]
    unknown = result["policies"][-1]
    assert (unknown["policy"], unknown["snips"]) == ("always new", None)
    assert unknown["snips_interval"] == unknown["guaranteed_interval"] == {"low": 0, "high": 1}
    assert " nan" not in run(EXPORT)


def test_blank_rewards_can_be_given_a_value():
    assert judged(EXPORT, "--unanswered", "0")["always short"]["snips"] == 0.5


def test_a_log_of_clicks_alone_must_say_what_a_blank_means():
    clicks = LOG.replace(",0,", ",,")
    with pytest.raises(InvalidInput, match="--unanswered 0"):
        run(clicks)
    assert judged(clicks, "--unanswered", "0") == judged(LOG)
    assert judged(clicks, "--unanswered", "ignore")["always a"]["snips"] == 1


def test_rewards_keep_their_units():
    policies = judged(LOG.replace(",0,", ",-2,"), "--reward-range", "-10", "10")
    assert (policies["always a"]["ips"], policies["always a"]["snips"]) == (-1.5, -1)


def test_overlapping_exports_are_noticed():
    assert "repeat an earlier id: 4" in run(EXPORT + EXPORT.split("\n", 1)[1])


@pytest.mark.parametrize("name", ["A", "a.", "\N{FULLWIDTH LATIN SMALL LETTER A}"])
def test_arms_that_look_alike_are_noticed(name):
    assert "count as two arms" in run(LOG.replace("a,0", f"{name},0"))


def test_an_arm_may_have_any_name():
    log = HEADER + '"x=1,y",1,.5\nNA,0,.5\n\x1b[2J[red],0,.5\n'
    assert judged(log, "--policy", "x=1,y")["always x=1,y"]["snips"] == 1
    assert "always NA" in run(log)
    assert "always  [2J[red]" in run(log)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG.replace(".25", ""), [], 'line 4, column "probability" is blank'),
        (LOG.replace(".25", "0"), [], 'line 4, column "probability" is "0"'),
        (LOG.replace(",.5", ",50"), [], r"line 2, .* at most 1 \(1 more: 3\)"),
        (LOG.replace(".25", "often"), [], "line 4, .* not a finite number"),
        (LOG.replace("b,0", ",0"), [], 'line 3, column "arm" is blank'),
        (LOG.replace("b,0", "b,-2"), [], "line 3, .* from 0 to 1; .* --reward-range"),
        (LOG.replace("probability", "p"), [], "with --probability"),
        (HEADER + "a,,0.5\n", [], "no decision with a reward"),
        (LOG, ["--reward-range", "1", "0"], "from low to high"),
        (LOG, ["--reward-range", "0", "inf"], "from low to high"),
        (LOG, ["--unanswered", "nan"], "--unanswered must lie"),
        (LOG, ["--policy", "aa"], 'never chose the arm "aa" .did you mean "a"'),
        (LOG, ["--policy", "a=0.5,b=0.4"], "sum to 1, not 0.9"),
        (LOG, ["--policy", "a=0.5,a=0.5"], "twice"),
        (LOG, ["--policy", "a=half,b=0.5"], "must be ARM=P"),
        (WITH_POLICY, ["--policy-arm", "chance"], "use --policy-probability"),
        (WITH_POLICY.replace(",b,0", ",,0"), ["--policy-arm", "pick"], "line 4, .* is blank"),
        (WITH_POLICY.replace(",b,0", ",b,2"), ["--policy-probability", "chance"], "line 4"),
    ],
)
def test_wrong_input_is_refused_with_its_place_and_cause(log, options, message):
    with pytest.raises(InvalidInput, match=message):
        run(log, *options)


def dsjson(cost, **more):
    fields = {"_label_cost": cost, "_label_probability": 0.5, "_label_Action": 1, "a": [1, 2]}
    return json.dumps(fields | more) + "\n"


def test_a_dsjson_decision_also_counts_for_those_that_were_dropped():
    log = dsjson(-1) + dsjson(0, pdrop=0.75) + dsjson(0, _skipLearn=True)
    for options in ([], ["--reward", "_label_cost", "--reward-range", "-1", "0"]):
        logged = json.loads(run(log, "--json", *options))["logged"]
        assert (logged["ips"], logged["snips"]) == pytest.approx((-0.2, -0.2))
    policies = judged((log + dsjson(0, _label_Action=2) * 5) * 500)
    assert list(policies) == ["always 1", "always 2"]
    limits = policies["always 1"]["guaranteed_interval"]
    assert limits["low"] < policies["always 1"]["snips"] < limits["high"] < 0


def test_a_row_of_units_is_no_decision():
    assert judged(EXPORT.replace("reward\n", "reward\n,,,,-,-\n")) == judged(EXPORT)


def test_an_export_with_negative_rewards_needs_no_range():
    export = EXPORT.replace("0.5,0", "0.5,-2")
    assert judged(export)["always long"]["snips"] == -2
    assert "from -2 to 1" in run(export)


def test_an_arm_is_one_however_its_number_is_printed():
    log = "arm,reward,probability,pick\n1,1,.5,1.0\n1.0,0,.5,2.0\n2,0,.5,2.0\n"
    assert list(judged(log)) == ["always 1", "always 2"]
    assert judged(log, "--policy-arm", "pick")["pick"]["matches"] == 2
