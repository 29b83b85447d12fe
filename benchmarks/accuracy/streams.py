"""`auto` on real forecasts of numbers, beside R's opera. Usage: streams DATA_FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import onlinesvc
from onlinesvc.core.types import Floats, Ints


def squared_errors(table: pd.DataFrame, rule: str = "auto", key: str = "") -> Floats:
    advice = table.drop(columns=["round", "outcome", "station"], errors="ignore").to_numpy(float)
    outcomes = table["outcome"].to_numpy(float)
    keys, rounds = codes(table[key]) if key else None, codes(table["round"])
    result = onlinesvc.replay(advice, outcomes, round=rounds, key=keys, rule=rule)
    return (result.predictions - outcomes) ** 2


def codes(column: pd.Series) -> Ints:
    return pd.factorize(column)[0]


def main(folder: Path) -> None:
    peers = pd.read_csv(folder / "peer_losses.csv", index_col="stream")
    tables = {name: pd.read_csv(next(folder.glob(f"streams/{name}.*"))) for name in peers.index}
    opera = peers["opera_ml_poly"]
    ours = pd.Series({name: squared_errors(table).mean() for name, table in tables.items()})
    ratios = peers[["plain_mean", "opera_boa"]].assign(auto=ours).div(opera, axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print("Mean squared error over that of opera's ML-Poly", ratios.round(3), sep="\n")

    keyed = squared_errors(tables["weather_srft"], key="station").mean() / opera["weather_srft"]
    print(f"\nweather_srft with a key for each station: {keyed:.3f}")

    polls = tables["trump_approval"]
    for rule in ("auto", "ml-poly"):
        spiked = []
        for expert in polls.columns.drop(["round", "outcome"]):
            table = polls.copy()
            table.loc[300, expert] = 1e9
            spiked.append(squared_errors(table, rule)[500:].mean())
        worst = max(spiked) / squared_errors(polls, rule)[500:].mean()
        print(f"{rule} from row 500 after advice of 1e9 at row 300, worst expert: {worst:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
