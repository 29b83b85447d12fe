import tomllib

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from onlinesvc.api.declared import Declared
from onlinesvc.cli.main import main
from onlinesvc.cli.poolfile import read_pools, written

FILE = """
[pools.load]
experts = ["gam", "gbm"]
wait = 3600

[pools.title]
arms = ["short", "long"]
unanswered = 0
wait = 600
"""


@pytest.fixture
def pools(address):
    env = {"ONLINESVC_SERVER": address}
    return lambda *words, **more: CliRunner().invoke(main, ["pools", *words], env=env, **more)


@pytest.fixture
def apply(pools, tmp_path):
    def run(text, *options, ending="toml", **more):
        (file := tmp_path / f"pools.{ending}").write_text(text, "utf-8")
        return pools("apply", str(file), *options, **more)

    return run


def test_a_file_is_shown_then_applied_and_then_changes_nothing(apply, client):
    planned = apply(FILE, "--dry-run")
    assert '+ load\n    experts = ["gam", "gbm"]\n    wait = 3600\n+ title' in planned.output
    assert (planned.exit_code, client.list_pools()) == (0, [])
    assert apply(FILE).output == planned.output.replace("Would change", "Changed")
    assert client.pool("title").arms == ["short", "long"]
    assert apply(FILE).output == "Nothing to change.\n"


def test_a_pool_is_changed_and_keeps_what_it_learned(apply, client):
    apply(FILE)
    client.pool("load").observe(["e"], [[0, 1]], [0])
    changed = FILE.replace('"gbm"]\nwait = 3600', '"gbm", "v2"]\nrule = "boa"\ncaps = {v2 = 0}')
    assert apply(changed).output.splitlines() == [
        "~ load",
        '    rule: "auto" -> "boa"',
        "    wait: 3600 -> 0",
        '    add expert "v2", with cap 0',
        "Changed 1 pool.",
    ]
    (pool := client.pool("load")).settle()
    assert (pool.stats().resolved, pool.stats().experts["v2"].cap) == (1, 0)
    assert apply(changed).output == "Nothing to change.\n"
    assert 'cap of "v2": 0 -> 1' in apply(changed.replace("caps = {v2 = 0}", "")).output
    assert pool.stats().experts["v2"].cap == 1


def test_a_bandit_gains_and_loses_its_only_expert(apply, client):
    for text, experts in [(FILE, []), (FILE + 'experts = ["model"]', ["model"]), (FILE, [])]:
        assert apply(text, "--yes").exit_code == 0
        assert client.pool("title").experts == experts


def test_costs_give_way_to_a_threshold_and_to_neither(apply, client):
    pool = '[pools.p]\nexperts = ["a"]\nclasses = ["x", "y"]\n'
    for line, found in {
        "costs = {y = 5}": ({"y": 5}, 0),
        "threshold = 0.25": ({}, 0.25),
        "costs = {x = 2}": ({"x": 2}, 0),
        "": ({}, 0),
    }.items():
        assert apply(pool + line).exit_code == 0
        assert (dict(client.pool("p").settings.costs), client.pool("p").settings.threshold) == found


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ('"gbm"', '"gmb"', 'what was learned of "gbm"'),
        (', "long"', "", 'what was learned of "long"'),
        ("3600", "3600\nmemory = 1", "all but the last 1 remembered"),
        ("= 600", "= 300", "after 300 s, for 1 pending"),
    ],
)
def test_what_loses_something_needs_a_yes(apply, pools, client, old, new, lost):
    apply(FILE)
    client.pool("load").observe(["e", "f"], [[0, 1]] * 2, [0, 0])
    client.pool("title").choose("e")
    before, changed = pools("show", "--toml").output, FILE.replace(old, new)
    for answer in ("", "n\n"):
        refused = apply(changed, input=answer)
        assert (refused.exit_code, lost in refused.output) == (1, True)
    assert pools("show", "--toml").output == before
    assert apply(changed, "--yes").exit_code == 0
    assert apply(changed).output == "Nothing to change.\n"


def test_other_pools_go_only_when_pruned(apply, client):
    client.create_pool("other", experts=["a"])
    assert "left alone: 1 pool" in apply(FILE, "--yes").output
    assert apply(FILE, "--prune").exit_code == 1
    assert "- other" in apply(FILE, "--prune", "--dry-run", "--yes").output
    assert client.list_pools() == ["load", "other", "title"]
    assert apply(FILE, "--prune", input="y\n").exit_code == 0
    assert client.list_pools() == ["load", "title"]


def test_a_fault_in_any_pool_changes_none(apply, client):
    apply(FILE)
    client.push_model({"kind": "river", "model": "linear_model.LogisticRegression"}, "logit")
    for old, new, said in [
        ('"gbm"]', '"gbm", "v2"]\nmodels = {v2 = "logit"}', "the pool predicts numbers"),
        ("wait = 3600", "prior = {gam = 9, gbm = 1}", "prior cannot be given"),
        ("unanswered = 0", "unanswered = 1", "unanswered cannot change from 0 to 1"),
        ("wait = 600", "wiat = 600", 'no setting "wiat" (did you mean "wait"?)'),
        ("wait = 600", 'wait = "soon"', "`$.wait`"),
        ("wait = 600", "", "wait: say after how many"),
        ("wait = 3600", 'rule = "hegde"', "hedge"),
        ("wait = 3600", 'models = {gbm = "gbm"}', '"gbm" has not been pushed'),
        ("wait = 3600", 'models = {x = "gbm"}', '"x" is not one of the experts'),
        ('"gbm"]', '"gam"]', "used twice"),
        ("[pools.title]", "[title]", "under pools.NAME"),
        ("[pools.title]", "[pools.title", "line 8"),
    ]:
        result = apply('[pools.first]\nexperts = ["a"]\n' + FILE.replace(old, new))
        assert (result.exit_code, said in result.output) == (1, True), result.output
    assert "must end in" in apply(FILE, ending="ini").output
    assert client.list_pools() == ["load", "title"]


def test_a_change_that_only_a_live_pool_refuses_is_found_before_any_is_made(apply, client):
    apply(hosted := FILE + 'experts = ["model"]\n')
    result = apply('[pools.first]\nexperts = ["a"]\n' + hosted + 'rule = "exp4"')
    assert (result.exit_code, "the advice of its experts" in result.output) == (1, True)
    assert client.list_pools() == ["load", "title"]


def test_a_prior_stays_fixed_after_an_expert_has_joined(apply):
    pool = '[pools.p]\nexperts = ["a", "b", "c"]\nprior = {a = 1, b = 3, c = 1}'
    apply(pool.replace(', "c"', "").replace(", c = 1", ""))
    assert apply(pool).exit_code == 0
    assert apply(pool).output == "Nothing to change.\n"
    assert 'prior of "b" cannot change' in apply(pool.replace("3", "5")).output


def test_the_servers_credentials_are_not_needed(apply, monkeypatch):
    monkeypatch.setenv("ONLINESVC_REMOTE_HOSTS", "http://localhost=ONLY_ON_THE_SERVER")
    assert apply(FILE).exit_code == 0


def test_a_models_bare_name_means_the_version_that_the_expert_has(apply, client):
    spec = {"kind": "river", "model": ["linear_model.LinearRegression"]}
    client.push_model(spec, "linear")
    hosted = '[pools.p]\nexperts = ["a", "m"]\nmodels = {m = "linear"}'
    assert apply(hosted).exit_code == 0
    newer = client.push_model(spec | {"features": ["x"]}, "linear")
    assert apply(hosted).output == "Nothing to change.\n"
    assert "a new name" in apply(hosted.replace("linear", newer.reference)).output


def test_yaml_keeps_names_as_they_are_written(apply, client):
    text = """
        pools:
          2027: &usual
            experts: [007, 1.10, 12:30]
            classes: [no, yes]
            unanswered: no
            wait: 6e2
            score_when_full: true
          on: {<<: *usual, wait: 60}
    """
    assert apply(text, ending="yaml").exit_code == 0
    pool = client.pool("2027")
    assert (pool.experts, pool.classes) == (["007", "1.10", "12:30"], ["no", "yes"])
    assert (pool.settings.wait, client.pool("on").settings.wait) == (600, 60)
    assert '"2027" is given twice' in apply(text.replace("on:", "2027:"), ending="yml").output


@pytest.mark.parametrize(("form", "parse"), [("toml", tomllib.loads), ("yaml", yaml.safe_load)])
def test_what_show_writes_makes_the_same_pools_again(apply, pools, client, form, parse):
    grown = client.create_pool("grown", experts=["a", "b"], prior=[1, 3], rule="hedge", seed=2**63)
    grown.add("c", cap=0.05)
    grown.retire("a")
    client.create_pool(
        "a.b c", experts=["a"], detectors=["d"], classes=["ignore", "ü"], threshold=0.1
    )
    client.create_pool("hub", experts=["a", "b"], quantiles=[0.05, 0.5], prior=[1, 2])
    client.create_pool("arms", arms=[1, 2], unanswered=-1, wait=5, reward_range=(-1, 1), follow=0.5)
    text = pools("show", f"--{form}").output
    assert parse(text)["pools"]["grown"]["experts"] == ["b", "c"]
    assert [*parse(pools("show", "hub", f"--{form}").output)["pools"]] == ["hub"]
    assert apply(text, ending=form).output == "Nothing to change.\n"
    for name in client.list_pools():
        client.delete_pool(name)
    assert apply(text, ending=form).exit_code == 0
    assert pools("show", f"--{form}").output == text


NAME = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=4)
NAME |= st.sampled_from(["null", "~", "<<", "no", "1e3", "="])


@given(NAME, st.lists(NAME, max_size=3), st.floats(0, 1e10), st.sampled_from(["toml", "yaml"]))
def test_any_name_and_number_reads_back(tmp_path_factory, name, experts, wait, form):
    pools = {name: Declared(experts=experts, caps=dict.fromkeys(experts, wait), wait=wait)}
    (file := tmp_path_factory.getbasetemp() / f"any.{form}").write_text(
        written(pools, form), "utf-8"
    )
    assert read_pools(file) == pools
