"""`auto` on panels: many series, several horizons, real delays. Usage: panels DATA_FOLDER

A panel is a Parquet file in Nixtla's layout. It is replayed by its calendar, so outcomes are
learned when, and in the order in which, a live pool would learn them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import onlinesvc
from onlinesvc.core.types import Floats


def figures(table: pl.DataFrame) -> dict[str, float]:
    advice = table.drop("unique_id", "ds", "cutoff", "y").cast(pl.Float64).to_numpy()
    outcomes = table["y"].cast(pl.Float64).to_numpy()

    def error(predicted: Floats, power: int = 2) -> float:
        return float(np.nanmean(np.abs(predicted - outcomes) ** power))

    def auto(loss: str) -> Floats:
        return onlinesvc.replay(table, loss=loss).predictions

    unkeyed = onlinesvc.replay(
        advice, outcomes, issued=table["cutoff"], at=table["ds"], rule="ml-poly"
    )
    median, known = np.nanmedian(advice, axis=1), ~np.isnan(outcomes)
    squared = {
        "mean": error(np.nanmean(advice, axis=1)),
        "median": error(median),
        "ml-poly": error(unkeyed.predictions),
    }
    best = min(squared.values())
    squared["auto"] = error(auto("square"))
    return {name: value / best for name, value in squared.items()} | {
        "absolute": error(auto("absolute"), 1) / error(median, 1),
        "covered": float(np.mean((outcomes <= auto("pinball:0.9"))[known])),
    }


def main(folder: Path) -> None:
    files = sorted(folder.glob("panels/*.parquet"))
    rows = {path.stem: figures(pl.read_parquet(path)) for path in files}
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
