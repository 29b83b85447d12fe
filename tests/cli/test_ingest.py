import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import onlinesvc
from onlinesvc.cli.main import main
from tests.redis_servers import wait_until


@pytest.fixture
def pool(client):
    pool = client.create_pool("p", experts=["a"])
    pool.predict_many(["007", "7", "NA"], [[0]] * 3)
    return pool


@pytest.fixture
def ingest(address):
    def run(text, *arguments, file="-", pool="p"):
        command = ["ingest", str(file), "--pool", pool, "--server", address, *arguments]
        return CliRunner().invoke(main, command, input=text, catch_exceptions=False)

    return run


def counts(result):
    return {status: count for status, count in json.loads(result.stdout).items() if count}


@pytest.mark.parametrize(
    "text",
    [
        "id,outcome\n007,1.5\n7,2\nNA,0\n",
        '\ufeffnote;outcome;id\r\n"a;b";1,5;007\r\n;2;7\r\n;0;NA',
        '{"id":"007","outcome":1.5}\n{"id":7,"outcome":"2"}\n{"outcome":0,"id":"NA"}\n',
    ],
)
def test_a_file_is_applied_and_is_safe_to_send_again(pool, ingest, tmp_path, text):
    (file := tmp_path / "outcomes").write_bytes(text.encode())
    result = ingest(None, file=file)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith("3 applied, 0 duplicate, ")
    assert counts(ingest(text, "--json")) == {"duplicate": 3}
    assert pool.export()["outcome"].tolist() == [1.5, 2, 0]


def test_bad_rows_are_named_by_line_and_the_rest_go_in(pool, ingest):
    result = ingest("id,outcome\n007,soon\n7,\n,1\n7,inf\nNA,1\nNA,2\n7,1,1\n", "--json")
    assert result.exit_code == 1
    assert counts(result) == {"applied": 1, "blank": 1, "conflict": 1, "invalid": 4}
    for line in (2, 4, 5, 7, 8):
        assert f"line {line}" in result.stderr


def test_outcomes_that_find_no_prediction_are_pointed_out(pool, ingest):
    result = ingest("event,y\nother,1\n", "--id", "event", "--outcome", "y", "--json")
    assert (result.exit_code, counts(result)) == (0, {"waiting": 1})
    assert "found no prediction" in result.stderr


@pytest.mark.parametrize("label", ["NA", "None", "null", "n/a"])
def test_a_class_that_reads_like_a_blank_is_still_a_class(client, ingest, label):
    pool = client.create_pool("p", experts=["a"], classes=[label, "EU"])
    pool.predict_many(["e", "f", "g"], {"a": ["EU"] * 3})
    result = ingest(f"id,outcome\ne,{label}\nf,\ng,Mars\n", "--json")
    assert counts(result) == {"applied": 1, "blank": 1, "invalid": 1}
    assert pool.event("e").outcome == label


def test_a_missing_pool_column_or_file_is_named(pool, ingest):
    for result, cause in [
        (ingest("id,outcome\n7,1\n", pool="q"), '"q"'),
        (ingest("id,y\n7,1\n"), '"outcome"'),
        (ingest(None, file="nowhere.csv"), "nowhere.csv"),
    ]:
        assert result.exit_code == 1
        assert cause in result.stderr
    assert pool.stats().resolved == 0


def test_rows_from_a_pipe_are_sent_as_they_come(pool, address):
    command = [sys.executable, "-m", "onlinesvc", "ingest", "-", "--pool", "p", "--server", address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"id,outcome\n007,1\n7,")
        process.stdin.flush()
        wait_until(lambda: pool.stats().resolved, "the first row", 60)
        assert process.communicate(b"25\n")[0].startswith(b"2 applied")
    assert pool.event("7").outcome == 25


def test_a_total_is_left_out_as_replay_leaves_it_out(pool, ingest):
    result = ingest("id,outcome\n007,1\n7,2\nNA,3\nTotal,6\n", "--json")
    assert counts(result) == {"applied": 3}
    assert result.stderr == "The totals or notes from line 5 on were left out.\n"


def test_a_guess_at_a_number_is_reported(pool, ingest):
    assert "1.234 was read as 1.234" in ingest("id;outcome\n7;1.234\n").stderr
    assert pool.event("7").outcome == 1.234


def test_ids_of_several_columns_are_tuples(client, ingest):
    pool = client.create_pool("p", experts=["a"])
    index = pd.MultiIndex.from_product([["x", "z"], pd.date_range("2024-03-30", periods=2)])
    pool.predict_many(index, [[0]] * 4)
    saved = pd.Series(1.0, index, name="outcome").to_csv(index_label=["shop", "day"])
    assert counts(ingest(saved, "--id", "shop", "--id", "day", "--json")) == {"applied": 4}


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_times_as_ids_join_their_own_file(client, ingest, zone):
    pool = client.create_pool("p", experts=["a"])
    days = pd.date_range("2024-03-30", periods=3, tz=zone)
    pool.predict_many(days, [[0]] * 3)
    outcomes = pd.Series(1.0, days.tz_convert("UTC") if zone else days, name="outcome")
    assert counts(ingest(outcomes.to_csv(index_label="id"), "--json")) == {"applied": 3}


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("unique_id,ds,y", []),
        ("shop,day,sold", ["--key", "shop", "--at", "day", "--outcome", "sold"]),
    ],
)
def test_actuals_are_ingested_by_series_and_time(address, tmp_path, header, options):
    (tmp_path / "y.csv").write_text(f"{header}\n7,2027-03-01,5\n8,2027-03-01,6\n7,2027-03-02,\n")
    with onlinesvc.connect(address) as svc:
        pool = svc.create_pool("p", experts=["a"])
        pool.predict_many(None, [[1]] * 3, keys=[7, 7, 8], at=pd.Timestamp("2027-03-01"))
        command = ["ingest", str(tmp_path / "y.csv"), "--pool", "p", "--server", address, *options]
        assert CliRunner().invoke(main, command).stdout.startswith("2 applied")
        assert pool.export()["outcome"].tolist() == [5, 5, 6]


def test_an_old_file_of_revisions_run_again_undoes_no_later_one(pool, ingest, address):
    files = [f"id,outcome\n7,{outcome}\n" for outcome in (1, 2, 3, 2)]
    found = [counts(ingest(text, "--revise", "--json")) for text in files]
    assert found == [{"applied": 1}, {"revised": 1}, {"revised": 1}, {"duplicate": 1}]

    def run(*arguments):
        return CliRunner().invoke(main, ["pools", *arguments, "--server", address]).output

    assert "over 1 events: 3," in run("relearn", "p", "--loss", "absolute", "--dry-run")
    assert run("retract", "p", "7") == "1 revised\n"
    assert run("relearn", "p", "--rule", "boa") == "Pool p is settled.\n"
    assert pool.event("7").revised_from == [1, 2, 3]


def test_a_file_says_when_its_outcomes_happened(pool, ingest):
    pool.update(wait=0.001)
    wait_until(lambda: pool.stats().expired, "the wait to end")
    text = f"id,outcome,when\n7,1,{pool.event('7').time}\n007,1,{pd.Timestamp.now('UTC')}\n"
    assert counts(ingest(text, "--happened", "when", "--json")) == {"applied": 1, "late": 1}
