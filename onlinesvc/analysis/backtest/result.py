"""What a replay found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onlinesvc.analysis.backtest.comparing import Comparison, MeanLosses
from onlinesvc.analysis.backtest.coverage import Covered, central_intervals
from onlinesvc.analysis.backtest.history import History
from onlinesvc.client.frames import column_name
from onlinesvc.core.types import Floats, Settings, Summary

_MODEL = "blend"


@dataclass(frozen=True, repr=False)
class Backtest:
    """Losses are means over the events with an outcome; an expert's, over those it advised on."""

    history: History
    settings: Settings
    served: Floats  # in order of time, shaped as `core.types.Served.prediction`
    served_weights: Floats  # (events, experts), likewise
    summary: Summary
    stages: dict[int, Summary]  # after so many events
    plain_mean_loss: float
    median_loss: float | None  # None for classes
    best_mix_loss: float
    best_mix: dict[str, float]
    rules: dict[str, float]  # the mean loss of each rule that was run
    against_benchmarks: dict[str, MeanLosses]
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
        """In the order of the input: (rows,), or (rows, classes or levels). NaN if nobody advised.

        A long table has one for each event, in the order of `columns()`.
        """
        predictions = self._by_row(self.served)
        return predictions if self.history.options else predictions[:, 0]

    @property
    def quantiles(self) -> dict[float, Floats]:
        """By level, with a value for each of `predictions`."""
        return dict(zip(self.history.levels, self._by_row(self.served).T, strict=False))

    @property
    def intervals(self) -> dict[float, tuple[Floats, Floats]]:
        """The low and high ends for each of `predictions`. NaN until there were enough errors."""
        ends = self._by_row(self.served).T
        shares = enumerate(self.settings.intervals)
        return {share: (ends[2 * i + 1], ends[2 * i + 2]) for i, share in shares}

    @cached_property
    def covered(self) -> dict[float, Covered]:
        return central_intervals(self.settings, self.served, self.history.outcomes)

    @property
    def coverage(self) -> dict[float, float]:
        """The share of the outcomes inside each central interval."""
        return {share: one.share for share, one in self.covered.items()}

    @property
    def weights_by_row(self) -> Floats:
        """The weights behind each of `predictions`: (rows, experts)."""
        return self._by_row(self.served_weights)

    @property
    def notes(self) -> list[str]:
        return [*self.history.notes, *self.summary.notes]

    def columns(self) -> dict[str, Any]:
        """For each row of the input: what identifies it, its outcome, prediction and weights.

        Quantiles in a hub's layout or in Nixtla's are written in that, as the model "blend".
        """
        history, predictions = self.history, self.predictions
        outcomes = self._by_row(history.outcomes)
        if history.form == "long":
            return self._long()
        if history.form == "bounds":
            blend = {column_name(_MODEL, level): one for level, one in self.quantiles.items()}
            return self._labelled({history.roles.get("outcome", ["y"])[0]: outcomes} | blend)
        made: dict[str, Any] = {"outcome": outcomes}
        if history.classes:
            made["outcome"] = history.class_names(outcomes)
            made["prediction"] = history.class_names(self._by_row(self.served.argmax(1)))
            chances = zip(history.classes, predictions.T, strict=True)
            made |= {f"probability:{name}": column for name, column in chances}
        elif history.levels:
            made |= {f"prediction:{level}": one for level, one in self.quantiles.items()}
        else:
            made["prediction"] = predictions
        for share, ends in self.intervals.items():
            for level, end in zip((0.5 - share / 2, 0.5 + share / 2), ends, strict=True):
                made[column_name("prediction", level)] = end
        made |= {f"weight:{e}": w for e, w in zip(self.experts, self.weights_by_row.T, strict=True)}
        return self._labelled(made)

    def _long(self) -> dict[str, Any]:
        """A row for each event and level."""
        history, order = self.history, np.argsort(self.history.rows)
        rows = history.rows[order].repeat(len(history.levels))
        parts = {
            "model": [_MODEL] * len(rows),
            "type": ["quantile"] * len(rows),
            "level": np.tile(history.levels, len(order)),
            "value": self.served[order].ravel(),
        }
        table = history.table.take(rows)

        def kept(name: str) -> Any:
            return table.texts(name) if table.kind(name) == "date" else table.column(name)

        return {name: parts[part] if part else kept(name) for name, part in history.written}

    def _labelled(self, made: dict[str, Any]) -> dict[str, Any]:
        history = self.history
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
            "quantiles": history.levels,
            "intervals": list(self.settings.intervals),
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
            "coverage": {f"{s:g}": c.share if c.events else None for s, c in self.covered.items()},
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
