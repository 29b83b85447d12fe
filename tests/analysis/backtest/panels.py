"""Tables as forecasting tools write them."""

import numpy as np
import pandas as pd


def walks(series=3, cutoffs=8, horizon=3, step=1, freq="D", seed=0):
    """Random walks in Nixtla's layout, with the naive forecast and two worse ones."""
    random = np.random.default_rng(seed)
    length = cutoffs * step + horizon
    times = pd.date_range("2024-01-01", periods=length, freq=freq)
    paths = 100 + random.normal(0, 1, (series, length)).cumsum(1)
    one, cutoff, ahead = np.indices((series, cutoffs, horizon)).reshape(3, -1)
    cutoff, naive = cutoff * step, paths[one, cutoff * step]
    return pd.DataFrame(
        {
            "unique_id": [f"s{i}" for i in one],
            "ds": times[cutoff + ahead + 1],
            "cutoff": times[cutoff],
            "y": paths[one, cutoff + ahead + 1],
            "Naive": naive,
            "Up": naive + 2,
            "Down": naive - 3,
        }
    )


def melted(frame, model="model", value="value"):
    models = ["Naive", "Up", "Down"]
    return frame.melt(frame.columns.drop(models), models, model, value)


def hub(frame):
    """A weekly panel as hubverse's long table, whose horizons start at 0."""
    long = melted(frame, "model_id").rename(
        columns={"unique_id": "location", "ds": "target_end_date", "y": "observation"}
    )
    long["reference_date"] = long.pop("cutoff") + pd.Timedelta(weeks=1)
    long["horizon"] = (long.target_end_date - long.reference_date).dt.days // 7
    long["target"], long["output_type"] = "wk inc hosp", "quantile"
    levels = {0.9: 4, 0.1: -4, 0.5: 0}
    return pd.concat(
        [long.assign(output_type_id=q, value=long.value + shift) for q, shift in levels.items()],
        ignore_index=True,
    )
