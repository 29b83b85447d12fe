import json

import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from river.datasets import TrumpApproval

import onlinesvc
from onlinesvc.analysis.tables import read_table
from onlinesvc.cli import replay as command
from onlinesvc.cli.main import main
from onlinesvc.errors import InvalidInput, Refused
from tests.analysis.backtest.panels import walks
from tests.browser import browser, errors

POLLS = [str(TrumpApproval().path), "--outcome", "five_thirty_eight"]


def run(*arguments, **options):
    arguments = list(map(str, arguments))
    return CliRunner().invoke(command.replay, arguments, catch_exceptions=False, **options)


def test_the_polls_are_scored_beside_the_experts_and_their_mixes():
    found = json.loads(run(*POLLS, "--json").stdout)
    assert found["events"] == 1001
    assert found["experts"] == ["gallup", "ipsos", "morning_consult", "rasmussen", "you_gov"]
    assert_allclose([found["plain_mean_loss"], found["best_mix_loss"]], [0.708, 0.5108], rtol=1e-3)
    assert found["mean_loss"] < found["best_mix_loss"]
    assert_allclose(sum(found["weights"].values()), 1)


def test_the_text_says_which_columns_were_used_and_compares_the_rules():
    text = run("-", "--rule", "all", input="day,a\x1b[2J,b,y\n2024-01-01,1,3,1\n").stdout
    assert "Outcome: y\nExperts: a [2J, b\nLeft out: day (a date)\n" in text
    first_words = [line.split("  ")[0] for line in text.splitlines()]
    assert {"blend (auto)", "plain mean", "best fixed mix", "b", "ml-poly"} <= set(first_words)


def test_out_has_a_row_for_each_row_of_the_file(tmp_path):
    saved = "\ufeffid,y,a,b\r\n=A1,1,,3\r\n007,,2,4\r\nc,1,,\r\n"
    run("-", "--rule", "hedge", "--param", "eta=1", "--out", tmp_path / "o.csv", input=saved)
    assert (tmp_path / "o.csv").read_text().splitlines() == [
        '"id","outcome","prediction","weight:a","weight:b"',
        '"\'=A1",1.0,3.0,0.0,1.0',
        '"007",,3.0,0.5,0.5',
        '"c",,,,',
    ]


def test_out_names_the_likeliest_class(tmp_path):
    run("-", "--out", tmp_path / "o.parquet", input="a:x,a:z,y\n0.25,0.75,x\n")
    table = read_table(tmp_path / "o.parquet")
    assert table.texts("outcome") + table.texts("prediction") == ["x", "z"]
    assert_allclose(table.numbers("probability:z"), [0.75])


def test_reports_draw_in_a_browser(tmp_path):
    run(*POLLS, "--rule", "hedge", "--report", tmp_path / "numbers.html")
    votes = "<i>a,b,y\n" + "x,z,x\nz,,z\n" * 5
    run("-", "--rule", "bayes", "--report", tmp_path / "classes.html", input=votes)
    with browser() as driver:
        for page, charts, expert in [("numbers", 4, "gallup"), ("classes", 3, "<i>a")]:
            driver.get((tmp_path / f"{page}.html").as_uri())
            assert len(driver.find_elements("css selector", ".plot")) == charts
            legends = {e.text for e in driver.find_elements("css selector", ".legend button")}
            assert {expert, "guarantee"} <= legends
            assert errors(driver) == []


def test_a_long_run_shows_progress_apart_from_its_result(monkeypatch):
    monkeypatch.setattr(command, "_PATIENCE", 0)
    result = run("-", "--json", input="a,y\n1,2\n")
    assert (result.stderr, json.loads(result.stdout)["events"]) == ("auto: 1 of 1 events\n", 1)


def test_a_file_is_loaded_into_a_pool_once(address):
    target = ["--server", address, "--pool", "polls"]
    first = json.loads(run(*POLLS, *target, "--rule", "boa", "--json").stdout)
    again = run(*POLLS, *target).stdout
    assert "rule boa" in again
    assert "0 events learned, 1,001 known already" in again
    with pytest.raises(Refused, match="has rule boa, not hedge"):
        run(*POLLS, *target, "--rule", "hedge")
    with onlinesvc.connect(address) as svc:
        stats = svc.pool("polls").stats()
    assert stats.resolved == first["learned"] == 1001
    assert stats.weights == pytest.approx(first["weights"])


def test_a_bad_cell_leaves_the_server_as_it_was(address):
    with pytest.raises(InvalidInput, match='line 3, column "a": "oops"'):
        run("-", "--server", address, "--pool", "p", input="a,y\n1,2\noops,3\n")
    with onlinesvc.connect(address) as svc:
        assert svc.list_pools() == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--param eta", "NAME=NUMBER"),
        ("--round a --round y", "--round takes one value"),
        ("--out in.csv", "already an input"),
        ("--report no/r.html", "no folder"),
        ("--out - --json", "both write"),
        ("--server {}", "go together"),
        ("--server {} --pool p --rule all", "one rule"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, monkeypatch, address, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("a,y\n1,2\n")
    result = run("in.csv", *options.format(address).split())
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_nixtla_table_is_told_whether_to_switch(tmp_path):
    walks(25, 40).to_csv(tmp_path / "cv.csv")
    text = run(tmp_path / "cv.csv", "--benchmark", "Up", "--report", tmp_path / "r.html").stdout
    assert "known to the forecasts whose cutoff is at or after its ds.\n" in text
    first_words = {line.split("  ")[0] for line in text.splitlines()}
    assert {"Up (benchmark)", "median", "3 days", "(19 more)"} <= first_words
    assert "That is more than noise" in text.splitlines()[-2]
    page = (tmp_path / "r.html").read_text()
    assert all(f"<h2>By {what}</h2>" in page for what in ("horizon", "series"))


def test_repeated_keys_and_experts_all_count():
    saved = "s,i,a,b,c,y\nx,p,1,2,3,1\nx,q,1,2,3,1\nz,p,1,2,3,1\n"
    text = run("-", "--key=s", "--key=i", "--experts=a", "--experts=b", input=saved).stdout
    assert "3 keys" in text
    assert "Key: s, i\nExperts: a, b\n" in text


def test_a_load_says_what_stays_open_and_how_rows_are_known(address):
    saved = "order,a,y\n12,1.5,2\n17,2.5,\n"
    text = run("-", "--server", address, "--pool", "p", "--id", "order", input=saved).stdout
    assert "knows each row by its order." in text
    assert "1 events learned, 0 known already, 1 open." in text
    with onlinesvc.connect(address) as svc:
        assert svc.pool("p").feedback(17, 3.0).status.name == "APPLIED"


def test_a_cell_in_an_error_cannot_steer_the_terminal():
    table = "a,outcome\n1,2\n2,1\n\x1b[2J,3\n"
    shown = CliRunner().invoke(main, ["replay", "-"], input=table, color=True).output
    assert 'line 4, column "a": " [2J"' in shown
