"""River's anomaly detectors, which need no outcomes: each row is scored and then taken in."""

import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from river import anomaly, base, preprocessing

from experts.kinds import river_snapshot
from experts.kinds.river_rows import Row, Rows
from experts.protocol import Column, Features, Floats, ModelError, Output

WARM_UP = 30  # rows, for a detector that sets no number of its own


@dataclass
class State:
    transformers: list[Any]
    detector: Any
    seen: int = 0
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)


class Detector:
    output: Output = "score"
    classes: tuple[str, ...] = ()
    changes_on_see, supervised = True, False

    def __init__(self, transformers: list[Any], detector: Any, rows: Rows) -> None:
        self._rows = rows
        self.features, self.example = rows.names, rows.example
        self._univariate = isinstance(detector, base.SupervisedAnomalyDetector)
        if self._univariate and len(rows.names) != 1:
            raise ModelError(f'{type(detector).__name__} needs exactly one name in "features"')
        self._warm_up = WARM_UP
        if isinstance(detector, anomaly.GaussianScorer):
            # River counts only the rows in the window, so a short window would never wake.
            self._warm_up, detector.grace_period = detector.grace_period, 0
        elif isinstance(detector, anomaly.HalfSpaceTrees):
            self._warm_up = detector.window_size
            if not transformers and not detector.limits:  # it assumes features in [0, 1]
                transformers = [preprocessing.MinMaxScaler()]
        self._state = State(transformers, detector)

    def advise(self, features: Features) -> Floats:
        copied = river_snapshot.copy(vars(self._state))  # river notes new features as it scores
        state = State(**copied)
        return np.array([self._score(state, row) for row in self._rows(features)], np.float64)

    def see(self, features: Features) -> Floats:
        rows = self._rows(features)
        scores = np.empty(len(rows))
        for index, row in enumerate(rows):
            scores[index] = self._score(self._state, row)
            if self._whole(row):
                self._take(row)
        return scores

    def learn(self, features: Features, outcomes: Column) -> None:
        """Outcomes teach the detector's calibration, not the detector."""

    def snapshot(self) -> bytes:
        return river_snapshot.save(vars(self._state))

    def restore(self, snapshot: bytes) -> None:
        self._state = State(**river_snapshot.read(snapshot))

    def _whole(self, row: Row) -> bool:
        return len(row) >= max(len(self.features), 1)

    def _arguments(self, row: Row) -> tuple[Any, ...]:
        return (None, *row.values()) if self._univariate else (row,)

    def _score(self, state: State, raw: Row) -> float:
        detector: Any = state.detector
        if state.seen < self._warm_up or not self._whole(raw):
            return math.nan
        row = raw
        for step in state.transformers:
            row = step.transform_one(row)
        # These two score from 0 to 1, and river's formulas fail at the edges: the trees see a
        # wild value as the largest ordinary one, and a Gaussian of no width scores everything 1.
        if isinstance(detector, anomaly.HalfSpaceTrees):
            for name in row.keys() & state.ranges.keys() & raw.keys():
                low, high = state.ranges[name]
                if not low - (high - low) <= raw[name] <= high + (high - low):
                    return 1.0
        elif isinstance(detector, anomaly.GaussianScorer) and not detector.gaussian.sigma:
            (value,) = row.values()
            return float(not math.isclose(cast(float, detector.gaussian.mu), value))
        score = detector.score_one(*self._arguments(row))
        return score if math.isfinite(score) else math.nan

    def _take(self, row: Row) -> None:
        state = self._state
        for name, value in row.items():
            if isinstance(value, float):
                low, high = state.ranges.get(name, (value, value))
                state.ranges[name] = min(low, value), max(high, value)
        for step in state.transformers:
            step.learn_one(row)
            row = step.transform_one(row)
        state.detector.learn_one(*self._arguments(row))
        state.seen += 1
