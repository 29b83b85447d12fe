"""Hosted experts on columns of features, beside each library on the same rows, on one thread."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

import experts
from benchmarks.measure import Line, rate
from experts import calibration

BATCHES = (1, 100, 10_000)


def rows_per_second(work: Callable[[], object], batch: int) -> float:
    calls = int(200 / batch**0.5)
    return rate(lambda: [work() for _ in range(calls)], calls * batch)


def lines() -> Iterator[Line]:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(max(BATCHES), 10))).add_prefix("x")
    y = np.sin(frame.sum(axis=1))
    for name, model in [
        ("LightGBM", LGBMRegressor(verbose=-1, n_jobs=1).fit(frame, y)),
        ("XGBoost", XGBRegressor(n_jobs=1).fit(frame, y)),
        ("scikit-learn", RandomForestRegressor(max_depth=8).fit(frame[:1000].to_numpy(), y[:1000])),
    ]:
        expert = experts.load(experts.dump(model))
        if name == "LightGBM":
            own = partial(model.booster_.predict, num_threads=1)
        else:
            own = model.get_booster().inplace_predict if name == "XGBoost" else model.predict
        for batch in BATCHES:
            features = {column: frame[column].to_numpy()[:batch] for column in frame}
            matrix = np.ascontiguousarray(frame[:batch])
            yield Line(
                f"{name} expert, 100 trees, 10 features, batches of {batch:,}",
                rows_per_second(partial(expert.advise, features), batch),
                "rows/s",
                f"{name} on a ready matrix",
                rows_per_second(partial(own, matrix), batch),
            )

    def calibrate(scores: np.ndarray, labels: np.ndarray) -> None:
        seen, inputs, _ = calibration.see(state, scores)
        calibration.learn(seen, inputs, labels)

    state, _, _ = calibration.see(calibration.start(10), frame.to_numpy())
    for batch in BATCHES:
        work = partial(calibrate, frame.to_numpy()[:batch], 1.0 * (y.to_numpy()[:batch] > 0.9))
        what = f"Calibrate and learn 10 detectors, batches of {batch:,}"
        yield Line(what, rows_per_second(work, batch), "rows/s")
