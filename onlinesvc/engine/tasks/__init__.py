"""One object for each task: it owns the shape of the advice, the outcome and the reply.

The rest of the engine never asks which task it has.
"""

from collections.abc import Callable

from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.arms import Arms
from onlinesvc.engine.tasks.classes import Classes
from onlinesvc.engine.tasks.numbers import Numbers
from onlinesvc.engine.tasks.quantiles import Quantiles
from onlinesvc.engine.tasks.task import Task
from onlinesvc.errors import InvalidInput

__all__ = ["Task", "task_of"]
_TASKS: dict[str, Callable[[Settings], Task]] = {
    "classes": Classes,
    "arms": Arms,
    "quantiles": Quantiles,
}


def task_of(settings: Settings) -> Task:
    given = [task for field, task in _TASKS.items() if getattr(settings, field)]
    if len(given) > 1:
        raise InvalidInput("a pool has classes or arms or quantiles, not both")
    if given and settings.intervals:
        raise InvalidInput("intervals: only a pool of numbers has them")
    return given[0](settings) if given else Numbers(settings)
