import json

import pytest
from click.testing import CliRunner

import onlinesvc
from onlinesvc.analysis.tables import read_table
from onlinesvc.cli.main import main
from onlinesvc.cli.options import Command


@pytest.fixture
def pools(address):
    def run(*arguments, **options):
        env = {"ONLINESVC_SERVER": address}
        return CliRunner().invoke(main, ["pools", *map(str, arguments)], env=env, **options)

    return run


@pytest.fixture
def client(address):
    with onlinesvc.connect(address) as client:
        yield client


def test_a_pool_is_created_changed_and_shown(pools, address):
    created = pools(
        "create", "load", "--experts", "gam, [red]", "--rule", "hedge", "--param", "eta=1"
    )
    assert created.exit_code == 0, created.output
    with onlinesvc.connect(address) as svc:
        svc.pool("load").observe(["e"], [[0, 1]], [0])
    for change in (
        ["add", "load", "ar"],
        ["retire", "load", "ar"],
        ["update", "load", "--wait", 60],
    ):
        assert pools(*change).exit_code == 0
    shown = json.loads(pools("show", "load", "--json").output)
    assert shown["weights"]["gam"] == pytest.approx(0.731059, abs=1e-6)
    assert (shown["settings"]["wait"], shown["experts"]["ar"]["loss"]) == (60, None)
    table = pools("show", "load").output
    assert all(text in table for text in ("[red]", "0.7311", "retired", "1 resolved"))
    assert pools("list").output == "load\n"
    assert json.loads(pools("event", "load", "e").output)["advice"] == {"gam": 0, "[red]": 1}


def test_deleting_asks_first(pools):
    pools("create", "load", "--experts", "a")
    assert pools("delete", "load", input="n\n").exit_code == 1
    assert pools("list").output == "load\n"
    assert pools("delete", "load", input="y\n").exit_code == 0
    assert pools("list", "--json").output == "[]\n"


def test_an_error_is_one_line(pools):
    result = pools("show", "nothing")
    assert (result.exit_code, result.output) == (1, 'Error: pool: there is no pool "nothing"\n')


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_an_export_reads_back_and_keeps_ids_as_text(pools, address, tmp_path, ending):
    file = tmp_path / f"log.{ending}"
    pools("create", "churn", "--experts", "a", "--classes", "stay,leave")
    assert pools("export", "churn", file).exit_code == 0
    with onlinesvc.connect(address) as svc:
        svc.pool("churn").observe(["=1+1", "007"], {"a": [0.25, 0.5]}, ["stay", None])
    assert pools("export", "churn", file).exit_code == 0
    table = read_table(file)
    assert (table.texts("id"), table.texts("outcome")) == (["=1+1", "007"], ["stay", None])
    assert table.numbers("prediction:leave") == pytest.approx([0.25, 0.5])


def test_a_pool_of_quantiles_shows_its_coverage_events_and_review(pools, address):
    pools("create", "hub", "--experts", "a,b", "--quantiles", "0.1, 0.5,0.9", "--label-budget", 1)
    with onlinesvc.connect(address) as svc:
        hub = svc.pool("hub")
        hub.observe(["e"], [[[1, 2, 3], [3, 4, 5]]], [3.5])
        hub.predict_many(None, [[[1, 2, 3], [13, 14, 15]]] * 5)
    assert "0.1 0 0.5 0 0.9 1" in " ".join(pools("show", "hub").output.split())
    assert json.loads(pools("show", "hub", "--json").output)["covered"]["0.9"] == 1
    event = json.loads(pools("event", "hub", "e").output)
    assert (event["advice"]["b"], event["served"]["quantiles"]["0.9"]) == ([3, 4, 5], 4)
    assert "0.1: 13, 0.5: 14, 0.9: 15" in pools("review", "hub", "--out", "-").output


def test_intervals_are_added_to_a_live_pool(pools, address):
    pools("create", "load", "--experts", "a")
    assert "between 0 and 1" in pools("update", "load", "--intervals", "90%").output
    assert pools("update", "load", "--intervals", "0.9").exit_code == 0
    with onlinesvc.connect(address) as svc:
        svc.pool("load").predict("e", [1])
    assert "interval covered" in " ".join(pools("show", "load").output.split())
    served = json.loads(pools("event", "load", "e").output)["served"]
    assert served["intervals"] == {"0.9": [None, None]}


def test_no_command_passes_over_a_repeated_option(pools):
    assert "takes one value" in pools("create", "p", "--rule", "boa", "--rule", "hedge").output
    for command in main.commands.values():
        for leaf in getattr(command, "commands", {"": command}).values():
            assert isinstance(leaf, Command), leaf.name


def test_caps_costs_and_thresholds_are_set_and_shown(pools, client):
    kind = ["--experts", "a,b", "--classes", "ok,bad", "--rule", "hedge"]
    assert pools("create", "p", *kind, "--cost", "bad=4", "--cap", "b=0.5").exit_code == 0
    assert (
        pools("add", "p", "c", "--cap", "0").exit_code == pools("cap", "p", "b", "1").exit_code == 0
    )
    pool = client.pool("p")
    pool.predict_many([1, 2, 3], {"a": [0.3, 0.3, 0.1], "b": [0.3, 0.3, 0.1], "c": [0.5] * 3})
    pool.feedback_many([1, 2, 3], ["bad", "ok", "ok"])
    shown = " ".join(pools("show", "p").output.split())
    for text in (
        "missing bad costs 4",
        "cap 0",
        "leader",
        "ok 2 1 0.5",
        "bad 1 0.5 1",
        "Recent loss",
    ):
        assert text in shown
    pools("update", "p", "--wait", "60")
    assert dict(client.pool("p").settings.costs) == {"bad": 4}
    pools("update", "p", "--threshold", "0.7")
    assert json.loads(pools("show", "p", "--json").output)["settings"]["threshold"] == 0.7


def test_a_bandit_shows_its_verdict_and_has_a_span_revised(pools, client):
    pools("create", "p", "--arms", "x,y", "--unanswered", "ignore", "--follow", "0.5")
    pool = client.pool("p")
    pool.choose_many([1, 2], current=["x", "x"])
    pool.feedback_many([1, 2], [0, 1])
    assert (
        pools("revise", "p", "1", "--since", "2020-01-01T00:00Z").output
        == "1 revised, 1 duplicate\n"
    )
    pool.settle()
    shown = pools("show", "p").output
    assert pool.stats().verdict
    assert ("follow 0.5" in shown, pool.stats().verdict in shown) == (True, True)


def test_show_folds_no_number_or_name(pools, address):
    experts = ["HistoricAverage", "SeasonalExponentialSmoothingOptimized"]
    with onlinesvc.connect(address) as client:
        pool = client.create_pool("sales", experts=experts)
        pool.observe(None, [[40_000.0, 90_000.0]] * 50, [0.0] * 50)
    [line] = [one for one in pools("show", "sales").output.splitlines() if experts[1] in one]
    assert line.split().count("8,100,000,000") == 2
