"""Pools that give probabilities of classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onlinesvc import names
from onlinesvc.core.types import Floats
from onlinesvc.engine.head import Head
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers, Outcomes
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.options import Options
from onlinesvc.engine.tasks.task import Faults
from onlinesvc.engine.tickets import Rows
from onlinesvc.errors import InvalidInput


class Classes(Options):
    name, kind = "classification", "class"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, settings.classes)

    def complete(self) -> None:
        super().complete()
        if len(self.settings.classes) == 1:
            raise InvalidInput("classes: a pool needs at least two")
        names.check("classes", self.settings.classes)

    def refuses_model(self, output: str, classes: Sequence[str]) -> str:
        if output == "number":
            return f"gives {output!r}, and the pool has classes"
        if output != "score" and np.isnan(self.numbered(classes)).any():
            bare = list(classes) == [str(label) for label in range(len(classes))]
            return (
                f"has the classes {list(classes[:20])}, and the pool {self.settings.classes[:20]}"
                + ". Say what they stand for: push it with classes=[...] or --classes" * bare
            )
        return ""

    def scores(self, reader: Reader) -> Floats:
        if len(self.options) != 2:
            return super().scores(reader)
        return _of_second(reader.table("scores", float, reader.request.experts))

    def hosted(self, expert: Any, given: Floats) -> Floats:
        if expert.output == "score":
            return _of_second(given.ravel())
        ordered = np.zeros((len(given), len(self.options)))
        ordered[:, self.numbered(expert.classes or self.settings.classes).astype(int)] = given
        ordered[np.isnan(given).any(axis=1)] = np.nan
        return ordered

    def uninformed(self) -> float:
        return 1 / len(self.options)

    def note_served(self, head: Head, tickets: Rows) -> None:
        if self.settings.confidence:
            tickets["unsure"] |= tickets["prediction"].max(axis=1) < self.settings.confidence
        head.counts.unsure += int(np.count_nonzero(tickets["unsure"]))

    def answers(self, tickets: Rows) -> Answers:
        chances, unsure = tickets["prediction"], tickets["unsure"]
        labels = self.option_names[chances.argmax(axis=1)]
        labels[unsure] = "unsure"
        return Answers(
            labels=labels,
            probabilities=chances,
            classes=self.settings.classes,
            unsure=unsure if unsure.any() else None,
        )

    def outcomes(self, given: Outcomes) -> tuple[Floats, Faults]:
        labels = list(given.labels) or [f"{value:.15g}" for value in given.values]
        outcomes = self.numbered(labels)
        rows = np.flatnonzero(np.isnan(outcomes)).tolist()
        causes = {
            label: names.unknown("class", label, self.options, self.settings.name)
            for label in {labels[row] for row in rows}
        }
        return outcomes, {row: causes[labels[row]] for row in rows}

    def shown(self, outcomes: Floats) -> Outcomes:
        labels = np.append(self.option_names, "")
        return Outcomes(labels=labels[np.nan_to_num(outcomes, nan=-1).astype(np.intp)])

    def note_learned(
        self, head: Head, tickets: Rows, outcomes: Floats, importance: Floats | None
    ) -> None:
        weights = ~tickets["unsure"] * (1.0 if importance is None else importance)
        head.answered += float(weights.sum())
        head.right += float(weights @ (tickets["prediction"].argmax(axis=1) == outcomes))

    def coverage(self, head: Head) -> float:
        counts = head.counts
        return 1 - counts.unsure / counts.predicted if counts.predicted else np.nan


def _of_second(chances: Floats) -> Floats:
    return np.stack([1 - chances, chances], axis=-1)
