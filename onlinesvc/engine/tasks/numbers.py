"""Pools that predict a number."""

import numpy as np

from onlinesvc.core.types import Floats
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers
from onlinesvc.engine.tasks.task import Task
from onlinesvc.engine.tickets import Rows
from onlinesvc.errors import InvalidEvent


class Numbers(Task):
    name = "regression"

    def advice(self, reader: Reader) -> Floats:
        request = reader.request
        for field in ("votes", "scores", "options"):
            if getattr(request, field):
                raise InvalidEvent(0, f"{field}: this pool predicts numbers, and has no classes")
        if not (request.experts or request.advice):
            return np.empty((reader.count, 0))
        return reader.table("advice", float, request.experts)

    def answers(self, tickets: Rows) -> Answers:
        return Answers(values=tickets["prediction"][:, 0])
