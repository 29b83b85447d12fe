"""What classes and arms share: advice is a distribution over named options."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from onlinesvc import identity, names
from onlinesvc.core.types import Floats
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.task import Task
from onlinesvc.errors import InvalidEvent


class Options(Task):
    kind: ClassVar[str]  # of an option, in messages
    unnamed = 0.0  # the advice on an option that a request leaves out

    def __init__(self, settings: Settings, options: Sequence[str]) -> None:
        super().__init__(settings, options)
        # A name that was retired and added again means the newer one.
        self.options = {name: number for number, name in enumerate(options)}

    def numbered(self, given: Sequence[str]) -> Floats:
        """Each option's number, or NaN."""
        spelled = identity.spelled_as(self.options, list(given))
        return np.array(list(map(self.options.get, spelled)), np.float64)

    def _by_option(self, classes: Sequence[str], given: Floats) -> Floats:
        """A model's probabilities of its classes, in the order of the options."""
        ordered = np.zeros((len(given), len(self.offered)))
        ordered[:, self.numbered(classes).astype(int)] = given
        ordered[np.isnan(given).any(axis=1)] = np.nan
        return ordered

    def advice(self, reader: Reader) -> Floats:
        """From probabilities, votes and scores. Each expert of an event uses one of them."""
        request = reader.request
        forms = [
            read(reader)
            for field, read in (
                (request.advice, self._probabilities),
                (request.votes, self._votes),
                (request.scores, self.scores),
            )
            if field
        ]
        if not forms:
            return np.full((reader.count, len(request.experts), len(self.offered)), np.nan)
        merged = forms[0]
        for form in forms[1:]:
            given = ~np.isnan(form[..., 0])
            for row, column in np.argwhere(given & ~np.isnan(merged).all(axis=2))[:1]:
                raise InvalidEvent(
                    row, "it is in more than one of advice, votes and scores", column
                )
            merged[given] = form[given]
        return merged

    def scores(self, reader: Reader) -> Floats:
        reason = "scores: one number is enough only with two classes; send one for each"
        raise InvalidEvent(0, reason)

    def _probabilities(self, reader: Reader) -> Floats:
        options = reader.request.options or self.option_names[self.offered].tolist()
        order = reader.numbers("options", self.kind, options, self.options)
        given = reader.table("advice", float, reader.request.experts, options)
        full = np.full((*given.shape[:2], len(self.offered)), self.unnamed)
        full[..., order] = given
        if len(order) < len(self.offered):
            full[np.isnan(given).all(axis=2)] = np.nan
        return full

    def _votes(self, reader: Reader) -> Floats:
        votes = reader.table("votes", object, reader.request.experts)
        chosen = self.numbered(reader.request.votes).reshape(votes.shape)
        for row, column in np.argwhere(np.isnan(chosen) & votes.astype(bool))[:1]:
            cause = names.unknown(self.kind, votes[row, column], self.options, self.settings.name)
            raise InvalidEvent(row, cause, column)
        one_hot = chosen[..., None] == np.arange(len(self.offered))
        return np.where(np.isnan(chosen)[..., None], np.nan, one_hot)
