"""Pools that give probabilities of classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onlinesvc import names
from onlinesvc.core.tally import shares
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.head import Head
from onlinesvc.engine.layouts import Field
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers, Outcomes
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.options import Options
from onlinesvc.engine.tasks.task import ClassStats, Faults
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

    def check(self) -> None:
        super().check()
        settings = self.settings
        if settings.threshold and (settings.costs or len(self.options) != 2):
            raise InvalidInput("threshold: it is for two classes, in place of costs")
        if not 0 <= settings.threshold < 1:
            raise InvalidInput(f"threshold: give a probability below 1, not {settings.threshold}")
        for name, cost in settings.costs.items():
            if np.isnan(self.numbered([name])[0]):
                cause = names.unknown("class", name, self.options, settings.name)
                raise InvalidInput(f"costs: {cause}")
            if not 0 < cost < np.inf:
                raise InvalidInput(f"costs: {names.quoted(name)} needs a positive, finite one")

    def costs(self) -> tuple[float, ...]:
        given = dict(
            zip(self.numbered([*self.settings.costs]), self.settings.costs.values(), strict=True)
        )
        return tuple(given.get(number, 1.0) for number in range(len(self.option_names)))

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
        return self._by_option(expert.classes or self.settings.classes, given)

    def uninformed(self) -> float:
        return 1 / len(self.options)

    def ticket_fields(self) -> list[Field]:
        return [("label", "<u2", ())]  # the class's number plus 1; 0 for the likeliest

    def note_served(self, head: Head, tickets: Rows) -> None:
        if self.settings.threshold:
            tickets["label"] = 1 + (tickets["prediction"][:, 1] >= self.settings.threshold)
        elif self.settings.costs:
            tickets["label"] = 1 + (tickets["prediction"] * self.learner.setup.costs).argmax(axis=1)
        if self.settings.confidence:
            tickets["unsure"] |= tickets["prediction"].max(axis=1) < self.settings.confidence
        head.counts.unsure += int(np.count_nonzero(tickets["unsure"]))

    def answers(self, tickets: Rows) -> Answers:
        chances, unsure = tickets["prediction"], tickets["unsure"]
        labels = self.option_names[_labels(tickets)]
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
        weights = np.ones(len(outcomes)) if importance is None else importance
        labels, truth = _labels(tickets), np.nan_to_num(outcomes).astype(np.intp)
        answered = weights * ~tickets["unsure"]
        right = answered * (labels == truth)
        head.answered += float(answered.sum())
        head.right += float(right.sum())
        pairs = (truth, np.sign(weights)), (truth, weights), (labels, answered), (labels, right)
        sums = np.array([np.bincount(at, by, len(self.option_names)) for at, by in pairs]).T
        for number in np.flatnonzero(sums.any(axis=1)).tolist():
            head.classes[number] = tuple((sums[number] + head.classes.get(number, 0.0)).tolist())

    def class_stats(self, head: Head) -> list[ClassStats]:
        sums = np.zeros((len(self.option_names), 4))
        for number, row in head.classes.items():
            sums[number] = row
        counts, outcomes, labels, right = sums.round(6).T  # revisions subtract
        figures = counts.astype(int), shares(right, labels), shares(right, outcomes)
        return list(map(ClassStats, self.settings.classes, *(one.tolist() for one in figures)))

    def coverage(self, head: Head) -> float:
        counts = head.counts
        return 1 - counts.unsure / counts.predicted if counts.predicted else np.nan


def _labels(tickets: Rows) -> Ints:
    chosen = tickets["label"].astype(np.int64)
    return np.where(chosen, chosen - 1, tickets["prediction"].argmax(axis=1))


def _of_second(chances: Floats) -> Floats:
    return np.stack([1 - chances, chances], axis=-1)
