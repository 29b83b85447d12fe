"""90% intervals on panels, beside each series' own conformal ones. Usage: intervals DATA_FOLDER

The panels are those of `panels`. A conformal interval is the same blend, plus and minus a quantile
of the absolute errors that are known for that series and horizon.
"""

import math
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.accuracy.calendar import by_calendar
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Run
from onlinesvc.core.schedule import Schedule
from onlinesvc.core.types import Events, Floats, Ints, Keys, Settings, Shape

COVERAGE = 0.9
FEWEST = 4  # errors for a conformal interval


class Panel(NamedTuple):
    advice: Floats
    outcomes: Floats
    keys: Ints
    order: Schedule
    horizon: Ints


def arrange(table: pl.DataFrame) -> Panel:
    table = table.sort("cutoff", maintain_order=True)
    advice = table.drop("unique_id", "ds", "cutoff", "y").cast(pl.Float64).to_numpy()
    outcomes = table["y"].cast(pl.Float64).to_numpy()
    keys = np.unique(table["unique_id"].to_numpy(), return_inverse=True)[1]
    issued, at = (table[name].to_numpy().astype(np.int64) for name in ("cutoff", "ds"))
    return Panel(advice, outcomes, keys, *by_calendar(issued, at, at, keys, outcomes))


def predictions(panel: Panel, intervals: tuple[float, ...] = (COVERAGE,)) -> Floats:
    learner = make_learner(Settings("regression", intervals=intervals))
    state = learner.start(Shape(panel.advice.shape[1], 0))
    keys = Keys(learner.start_keys(state, panel.keys.max() + 1), panel.keys)
    events = learner.clean(Events(panel.advice, horizon=panel.horizon))
    run = Run(learner, state, events, panel.order, keys=keys, outcomes=panel.outcomes)
    return run.advance().served.prediction


def conformal(panel: Panel, values: Floats) -> Floats:
    """The half widths. With too few errors for the usual rank, it is the largest."""
    order, errors = panel.order, np.abs(values - panel.outcomes)
    known, widths = defaultdict[object, list[float]](list), np.full(len(values), np.nan)
    for step in range(order.rounds):
        for row in range(order.served[step], order.served[step + 1]):
            past = known[panel.keys[row], panel.horizon[row]]
            if len(past) >= FEWEST:
                past.sort()
                widths[row] = past[min(math.ceil((len(past) + 1) * COVERAGE), len(past)) - 1]
        for row in order.order[order.learned[step] : order.learned[step + 1]]:
            known[panel.keys[row], panel.horizon[row]].append(errors[row])
    return widths


def scores(low: Floats, high: Floats, outcomes: Floats) -> Floats:
    missed = np.maximum(low - outcomes, 0) + np.maximum(outcomes - high, 0)
    return high - low + 2 / (1 - COVERAGE) * missed


def figures(panel: Panel) -> dict[str, float]:
    (values, low, high), outcomes = predictions(panel).T, panel.outcomes
    widths, served = conformal(panel, values), ~np.isnan(low + outcomes)
    both, covered = served & ~np.isnan(widths), (low <= outcomes) & (outcomes <= high)
    ours, theirs = scores(low, high, outcomes), scores(values - widths, values + widths, outcomes)
    by_horizon = pd.Series(covered[served]).groupby(panel.horizon[served]).mean()
    return {
        "served": served.mean(),
        "covered": covered[served].mean(),
        "least": by_horizon.min(),
        "most": by_horizon.max(),
        "conformal": (np.abs(values - outcomes) <= widths)[both].mean(),
        "score": ours[both].mean() / theirs[both].mean(),
    }


def main(folder: Path) -> None:
    files = sorted(folder.glob("panels/*.parquet"))
    rows = {path.stem: figures(arrange(pl.read_parquet(path))) for path in files}
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(
        "The share of events that got an interval, and of those that it covered; the least and the "
        "most at any horizon;\nwhat conformal intervals covered; the interval score over theirs, "
        "where there are both",
        table.round(3).to_string(),
        sep="\n",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
