"""What a replay found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onlinesvc.analysis.backtest.comparing import Comparison, Part
from onlinesvc.analysis.backtest.history import History
from onlinesvc.core.types import Floats, Settings, Summary


@dataclass(frozen=True, repr=False)
class Backtest:
    """Losses are means over the events with an outcome; an expert's, over those it advised on."""

    history: History
    settings: Settings
    served: Floats  # (events, 1) or (events, classes), in order of time
    served_weights: Floats  # (events, experts), likewise
    summary: Summary
    stages: dict[int, Summary]  # after so many events
    plain_mean_loss: float
    median_loss: float | None  # None for classes
    best_mix_loss: float
    best_mix: dict[str, float]
    rules: dict[str, float]  # the mean loss of each rule that was run
    against_benchmarks: dict[str, Part]
    comparison: Comparison  # with the first benchmark that covers enough events, or the plain mean

    def __repr__(self) -> str:
        return f"Backtest(rule={self.settings.rule!r}, mean_loss={self.mean_loss:.6g})"

    @property
    def events(self) -> int:
        """How many rows were predicted."""
        return len(self.history.rows)

    @property
    def scored(self) -> int:
        """How many of them had an outcome."""
        return int((~np.isnan(self.history.outcomes)).sum())

    @property
    def experts(self) -> list[str]:
        return self.history.experts

    @property
    def mean_loss(self) -> float:
        return self.summary.loss

    @property
    def weights(self) -> dict[str, float]:
        """After the last outcome."""
        return self._by_expert(self.summary.weights)

    @property
    def expert_losses(self) -> dict[str, float]:
        """NaN for an expert that was always asleep."""
        return self._by_expert(self.summary.losses)

    @property
    def benchmarks(self) -> dict[str, float]:
        """The mean loss of each, over the events that it forecast."""
        return {name: part.other for name, part in self.against_benchmarks.items()}

    @property
    def predictions(self) -> Floats:
        """In the order of the input: (rows,) or (rows, classes). NaN where nobody advised.

        A long table has one for each event, in the order of `columns()`.
        """
        predictions = self._by_row(self.served)
        return predictions if self.history.classes else predictions[:, 0]

    @property
    def weights_by_row(self) -> Floats:
        """The weights behind each of `predictions`: (rows, experts)."""
        return self._by_row(self.served_weights)

    @property
    def notes(self) -> list[str]:
        return [*self.history.notes, *self.summary.notes]

    def columns(self) -> dict[str, Any]:
        """For each row of the input: what identifies it, its outcome, prediction and weights."""
        history, predictions = self.history, self.predictions
        outcomes = self._by_row(history.outcomes)
        made: dict[str, Any] = {"outcome": outcomes, "prediction": predictions}
        if history.classes:
            names = np.array([*history.classes, None], object)
            likeliest = self._by_row(self.served.argmax(1))
            made = {
                "outcome": names[np.nan_to_num(outcomes, nan=-1).astype(int)],
                "prediction": names[np.nan_to_num(likeliest, nan=-1).astype(int)],
            } | {f"probability:{c}": p for c, p in zip(history.classes, predictions.T, strict=True)}
        made |= {f"weight:{e}": w for e, w in zip(self.experts, self.weights_by_row.T, strict=True)}
        kept = {*history.left_out, *history.labels}
        return {
            f"input:{name}" if name in made else name: history.table.texts(name, keep_na=True)
            for name in history.table.names
            if name in kept
        } | made

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows, ready for JSON."""
        history, summary = self.history, self.summary
        guarantees = {"bound": summary.bound, "certificate": summary.certificate}
        return {
            "events": self.events,
            "scored": self.scored,
            "experts": self.experts,
            "classes": history.classes,
            "rule": self.settings.rule,
            "params": dict(self.settings.params),
            "loss": self.settings.loss,
            "mean_loss": self.mean_loss,
            "weights": self.weights,
            "correction": summary.correction,
            "expert_losses": {e: None if np.isnan(v) else v for e, v in self.expert_losses.items()},
            "expert_events": self._by_expert(summary.counts.astype(int)),
            "regrets": self._by_expert(summary.regrets),
            "plain_mean_loss": self.plain_mean_loss,
            "median_loss": self.median_loss,
            "benchmarks": self.benchmarks,
            "comparison": self.comparison.to_dict(),
            "best_mix_loss": self.best_mix_loss,
            "best_mix": self.best_mix,
            **{name: found and found._asdict() for name, found in guarantees.items()},
            "rules": self.rules,
            "left_out": history.left_out,
            "notes": self.notes,
        }

    def _by_expert(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.experts, values.tolist(), strict=True))

    def _by_row(self, values: Any) -> Floats:
        placed = np.full((len(self.history.table), *values.shape[1:]), np.nan)
        placed[self.history.rows] = values
        return placed
