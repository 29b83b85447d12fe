"""One object for each task: it owns the shape of the advice, the outcome and the reply.

The rest of the engine never asks which task it has.
"""

from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.arms import Arms
from onlinesvc.engine.tasks.classes import Classes
from onlinesvc.engine.tasks.numbers import Numbers
from onlinesvc.engine.tasks.task import Task
from onlinesvc.errors import InvalidInput

__all__ = ["Task", "task_of"]


def task_of(settings: Settings) -> Task:
    if settings.classes and settings.arms:
        raise InvalidInput("a pool has classes or arms, not both")
    return (Arms if settings.arms else Classes if settings.classes else Numbers)(settings)
