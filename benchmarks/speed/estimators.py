"""The estimators for river and for scikit-learn."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from river import base, ensemble

from benchmarks.measure import Line, rate
from benchmarks.stage import forecasts
from onlinesvc.estimators import RiverRegressor, SklearnRegressor

EVENTS = 2_000


class _Column(base.Regressor):
    """A column of advice as a model, which is what river's ensembles take."""

    def __init__(self, name: int) -> None:
        self.name = name

    def predict_one(self, x: dict[int, float]) -> float:
        return x[self.name]

    def learn_one(self, x: dict[int, float], y: float) -> None:
        pass


def _one_by_one(model: Any, experts: int) -> float:
    advice, outcomes = forecasts(EVENTS, experts)
    events = list(zip(map(dict, map(enumerate, advice.tolist())), outcomes.tolist(), strict=True))

    def play() -> None:
        for x, y in events:
            model.predict_one(x)
            model.learn_one(x, y)

    return rate(play, EVENTS)


def lines() -> Iterator[Line]:
    for experts in (10, 100):
        peer = ensemble.EWARegressor(list(map(_Column, range(experts))), learning_rate=0.01)
        ours, theirs = (_one_by_one(model, experts) for model in (RiverRegressor(), peer))
        what = f"`RiverRegressor`, {experts} experts"
        yield Line(what, ours, "rounds/s", "river EWARegressor", theirs)
    for rows in (100, 100_000, 1_000_000):
        (X, y), model, size = forecasts(rows), SklearnRegressor(), f"{rows:,} rows, 10 experts"
        yield Line(
            f"`SklearnRegressor.fit`, {size}", rate(partial(model.fit, X, y), rows), "rows/s"
        )
        predicting = rate(partial(model.predict, X), rows)
        yield Line(f"`SklearnRegressor.predict`, {size}", predicting, "rows/s")
