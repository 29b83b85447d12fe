"""The reports of `replay` and `train`, as a browser shows them."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import onlinesvc
from onlinesvc.analysis.backtest.report import report
from onlinesvc.cli.main import main
from tests.browser import Tab, browser, errors


@pytest.fixture(scope="module")
def tab():
    with browser() as driver:
        yield Tab(driver)


def test_a_long_replays_charts_have_dates_and_extremes_in_a_small_page(tab, tmp_path):
    random, dates = np.random.default_rng(0), pd.date_range("2020-01-01", periods=30_000, freq="h")
    outcomes = random.normal(size=len(dates))
    advice = {f"m{n}": outcomes + random.normal(size=len(dates)) for n in range(12)}
    outcomes[12_345] = 900
    page = tmp_path / "report.html"
    page.write_text(report(onlinesvc.replay({"date": dates, **advice, "y": outcomes})), "utf-8")
    assert page.stat().st_size < 1_500_000
    tab.driver.get(page.as_uri())
    tab.run("document.querySelectorAll('.figure').forEach((node, n) => node.id = `figure-${n}`)")
    for number in range(3):  # the weights, the regret, and the outcomes
        assert re.match(r"2023-0[4-6]-\d\d", tab.hover(f"#figure-{number}"))
    assert "800" in tab.text("#figure-2 text.y")
    assert "800" in tab.text("#figure-3 text.y")
    assert not errors(tab.driver)


def test_a_training_reports_margins_have_the_round_that_was_kept(tab, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 2)), columns=["a", "b"])
    frame["y"] = np.where(frame["a"] + random.normal(size=200) > 0, "yes", "no")
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    page = tmp_path / "report.html"
    command = ["train", table, "--outcome", "y", "--method", "adaboost", "--report", page]
    assert CliRunner().invoke(main, list(map(str, command))).exit_code == 0
    tab.driver.get(page.as_uri())
    kept = re.search(r"was kept: round ([\d,]+)\. It was chosen", tab.text("main"))[1]
    assert f"round {kept} (kept)" in tab.text(".legend")
    assert f"{kept} (kept)" in tab.text("td")
