"""Pools that predict a number."""

from typing import ClassVar

import numpy as np

from onlinesvc.core import types
from onlinesvc.core.types import Floats
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers
from onlinesvc.engine.tasks.task import Task
from onlinesvc.engine.tickets import Rows
from onlinesvc.errors import InvalidEvent


class Numbers(Task):
    name: ClassVar[types.Task] = "regression"

    def advice(self, reader: Reader) -> Floats:
        request = reader.request
        for field in ("votes", "scores", "options"):
            if getattr(request, field):
                raise InvalidEvent(0, f"{field}: this pool predicts numbers, and has no classes")
        if not (request.experts or request.advice):
            return np.empty((reader.count, 0, len(self.offered))[: 3 if len(self.offered) else 2])
        return self._table(reader)

    def _table(self, reader: Reader) -> Floats:
        return reader.table("advice", float, reader.request.experts)

    def answers(self, tickets: Rows) -> Answers:
        values, bounds = tickets["prediction"][:, 0], tickets["prediction"][:, 1:]
        return (
            Answers(values, levels=self.levels, intervals=bounds)
            if self.levels
            else Answers(values)
        )
