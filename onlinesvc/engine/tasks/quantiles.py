"""Pools that blend sets of quantiles."""

from collections.abc import Sequence

import numpy as np

from onlinesvc.core.types import Floats
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.numbers import Numbers
from onlinesvc.engine.tickets import Rows
from onlinesvc.errors import InvalidEvent


class Quantiles(Numbers):
    name = "quantiles"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, [str(level) for level in settings.quantiles])

    @property
    def levels(self) -> list[float]:
        return self.settings.quantiles

    def refuses_model(self, output: str, classes: Sequence[str]) -> str:
        return "cannot be hosted in a pool of quantiles; send its advice"

    def _table(self, reader: Reader) -> Floats:
        request, levels = reader.request, self.option_names.tolist()
        if len(request.advice) != reader.count * len(request.experts) * len(levels):
            raise InvalidEvent(0, f"advice: each expert needs the quantiles at {', '.join(levels)}")
        return reader.table("advice", float, request.experts, levels)

    def answers(self, tickets: Rows) -> Answers:
        """The value is the median, between the nearest levels; NaN if they are all on one side."""
        quantiles, count = tickets["prediction"], len(self.levels)
        at = np.interp(0.5, self.levels, np.arange(count), np.nan, np.nan)
        low, high = (int(np.nan_to_num(whole(at))) for whole in (np.floor, np.ceil))
        median = quantiles[:, low] + (at - low) * (quantiles[:, high] - quantiles[:, low])
        return Answers(values=median, levels=self.levels, quantiles=quantiles)
