"""`auto` on panels: many series, several horizons, real delays. Usage: panels DATA_FOLDER

A panel is a Parquet file in Nixtla's layout. A round is a cutoff, and a row's outcome is known to
the forecasts whose cutoff is at or after its `ds`.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Run
from onlinesvc.core.types import Events, Floats, Ints, Keys, Settings, Shape


class Panel(NamedTuple):
    advice: Floats
    outcomes: Floats
    keys: Ints
    order: schedule.Schedule


def arrange(table: pl.DataFrame) -> Panel:
    table = table.sort("cutoff", maintain_order=True)
    cutoffs, rounds = np.unique(table["cutoff"].to_numpy(), return_inverse=True)
    delays = np.searchsorted(cutoffs, table["ds"].to_numpy()) - rounds - 1
    advice = table.drop("unique_id", "ds", "cutoff", "y").cast(pl.Float64).to_numpy()
    outcomes = table["y"].cast(pl.Float64).to_numpy()
    keys = np.unique(table["unique_id"].to_numpy(), return_inverse=True)[1]
    return Panel(advice, outcomes, keys, schedule.in_rounds(~np.isnan(outcomes), rounds, delays))


def predictions(panel: Panel, rule: str = "auto", loss: str = "", keyed: bool = True) -> Floats:
    learner = make_learner(Settings("regression", rule, loss=loss), 0)
    state = learner.start(Shape(panel.advice.shape[1], 0))
    keys = Keys(learner.start_keys(state, panel.keys.max() + 1), panel.keys) if keyed else None
    events = learner.clean(Events(panel.advice))
    run = Run(learner, state, events, panel.order, keys=keys, outcomes=panel.outcomes)
    return run.advance().served.prediction[:, 0]


def figures(panel: Panel) -> dict[str, float]:
    def error(predicted: Floats, power: int = 2) -> float:
        return float(np.nanmean(np.abs(predicted - panel.outcomes) ** power))

    median, known = np.nanmedian(panel.advice, axis=1), ~np.isnan(panel.outcomes)
    squared = {
        "mean": error(np.nanmean(panel.advice, axis=1)),
        "median": error(median),
        "ml-poly": error(predictions(panel, "ml-poly", keyed=False)),
    }
    covered = panel.outcomes <= predictions(panel, loss="pinball:0.9")
    best = min(squared.values())
    squared["auto"] = error(predictions(panel))
    return {name: value / best for name, value in squared.items()} | {
        "absolute": error(predictions(panel, loss="absolute"), 1) / error(median, 1),
        "covered": float(np.mean(covered[known])),
    }


def main(folder: Path) -> None:
    files = sorted(folder.glob("panels/*.parquet"))
    rows = {path.stem: figures(arrange(pl.read_parquet(path))) for path in files}
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["geometric mean"], table.loc["largest"] = np.exp(np.log(table).mean()), table.max()
    print(
        "Squared error over that of the best of the first three; under absolute loss, `auto`'s "
        "error over the median's;\nunder pinball:0.9, the share of outcomes that it covers",
        table.round(3).to_string(),
        sep="\n",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
