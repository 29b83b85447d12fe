"""Quantile pools on forecast hubs, real and made up. Usage: hubs DATA_FOLDER

A hub is a Parquet file in the hubverse's long layout. A round is a reference date, the key is the
location, and an outcome is known to the forecasts whose reference date is after its own date.
A model with "Hub-ensemble" in its name is the benchmark, and is no expert.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import stats

from benchmarks.accuracy.calendar import by_calendar
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Run
from onlinesvc.core.losses import loss_values
from onlinesvc.core.types import Events, Floats, Ints, Keys, Settings, Shape

LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


class Hub(NamedTuple):
    levels: Floats
    advice: Floats  # (events, experts, levels)
    benchmark: Floats  # (events, levels)
    outcomes: Floats
    keys: Ints
    issued: Ints  # rising
    at: Ints  # in the same unit

    def only(self, rows: np.ndarray) -> "Hub":
        return Hub(self.levels, *(column[rows] for column in self[1:]))


def read(path: Path) -> Hub:
    table = pl.read_parquet(path)
    event = ["reference_date", "location", "target_end_date"]
    events = table.unique(event).sort(event)
    models, levels = (table[name].unique().sort() for name in ("model_id", "output_type_id"))
    places = table.select(
        pl.struct(event).rank("dense"), pl.col("model_id", "output_type_id").rank("dense")
    )
    values = np.full((len(events), len(models), len(levels)), np.nan)
    values[tuple(places.to_numpy().T - 1)] = table["value"]
    official = models.str.contains("Hub-ensemble").to_numpy()
    issued, keys, at = (events[name].to_numpy() for name in event)
    return Hub(
        levels.to_numpy(),
        values[:, ~official],
        values[:, official.argmax()],
        events["observation"].to_numpy(),
        np.unique(keys, return_inverse=True)[1],
        issued.astype(np.int64),
        at.astype(np.int64),
    )


def made_up(seed: int, narrow: float = 1.0, glitches: float = 0.0, local: float = 0.0) -> Hub:
    """Waves of counts. Teams differ in skill, bias and confidence, and share part of their error.

    Their widths are `narrow` times what their errors call for. A share `glitches` of their advice
    is in the wrong unit, and their skill differs between locations by `local` on a log scale.
    """
    rng, weeks, places, steps, teams = np.random.default_rng(seed), 60, 20, 4, 14
    issued, keys, ahead = np.indices((weeks, places, steps)).reshape(3, -1)
    at, sizes = issued + ahead, rng.normal(5, 1.2, places)
    waves = np.sin(at / 5 + rng.normal(0, 0.5, places)[keys])
    truth, growth = sizes[keys] + waves, np.sqrt(1 + ahead)[:, None]
    shocks = rng.standard_t(6, (weeks + steps, places)) + rng.normal(size=(weeks + steps, 1))
    shared = 0.07 * sum(shocks[issued + step, keys] * (step <= ahead) for step in range(steps))
    skill = 0.1 * np.exp(rng.normal(0, 0.5, teams) + rng.normal(0, local, (places, teams)))[keys]
    noise = rng.normal(size=(weeks, places, teams))[issued, keys] + rng.normal(0, 0.6, teams)
    centres = (truth + shared)[:, None] + skill * growth * noise
    widths = narrow * np.hypot(0.11, skill) * growth * np.exp(rng.normal(0, 0.3, teams))
    advice = np.exp(centres[..., None] + widths[..., None] * stats.norm.ppf(LEVELS))
    advice[rng.random(centres.shape) < glitches] *= 100
    joins = rng.integers(-weeks, weeks // 2, teams)
    absent = (rng.random((weeks, teams)) < 0.15) | (np.arange(weeks)[:, None] < joins)
    advice[:, 1:][absent[issued, 1:]] = np.nan
    return Hub(LEVELS, advice, np.nanmedian(advice, axis=1), np.exp(truth), keys, issued, at)


def predictions(hub: Hub) -> Floats:
    learner = make_learner(Settings("quantiles", quantiles=tuple(hub.levels)), len(hub.levels))
    state = learner.start(Shape(*hub.advice.shape[1:]))
    keys = Keys(learner.start_keys(state, hub.keys.max() + 1), hub.keys)
    order, horizon = by_calendar(hub.issued, hub.at, hub.at + 1, hub.keys, hub.outcomes)
    events = learner.clean(Events(hub.advice, horizon=horizon))
    run = Run(learner, state, events, order, keys=keys, outcomes=hub.outcomes)
    return run.advance().served.prediction


def figures(hub: Hub) -> dict[str, float]:
    settings, served = Settings("quantiles", quantiles=tuple(hub.levels)), predictions(hub)

    def score(quantiles: Floats) -> float:
        return float(np.nanmean(loss_values(settings, quantiles, hub.outcomes)))

    def covered(share: float) -> float:
        low, high = (np.abs(hub.levels - 0.5 - side * share / 2).argmin() for side in (-1, 1))
        return float(np.mean((served[:, low] <= hub.outcomes) & (hub.outcomes <= served[:, high])))

    benchmark = score(hub.benchmark)
    return {
        "benchmark": benchmark,
        "mean": score(np.nanmean(hub.advice, axis=1)) / benchmark,
        "median": score(np.nanmedian(hub.advice, axis=1)) / benchmark,
        "auto": score(served) / benchmark,
        "50%": covered(0.5),
        "90%": covered(0.9),
    }


def hubs(folder: Path) -> dict[str, Hub]:
    found = {}
    for path in sorted(folder.glob("hubs/*.parquet")):
        found[path.stem] = hub = read(path)
        found[f"{path.stem}, even locations"] = hub.only(hub.keys % 2 == 0)
        found[f"{path.stem}, odd locations"] = hub.only(hub.keys % 2 == 1)
        found[f"{path.stem}, second half"] = hub.only(hub.issued > np.median(hub.issued))
    return found | {
        "made up": made_up(0),
        "made up, overconfident": made_up(1, narrow=0.5),
        "made up, too wide": made_up(2, narrow=1.5),
        "made up, glitches": made_up(3, glitches=0.02),
        "made up, local skill": made_up(4, local=0.7),
    }


def main(folder: Path) -> None:
    rows = {name: figures(hub) for name, hub in hubs(folder).items()}
    print(
        "The benchmark's WIS (in a made-up hub it is the median); three blends' WIS over that;\n"
        "and what `auto`'s central intervals cover",
        pd.DataFrame.from_dict(rows, orient="index").round(4).to_string(),
        sep="\n",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
