"""A pool's rule as a river regressor or classifier."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from river import base

from onlinesvc.client.values import numbers
from onlinesvc.core.types import Floats
from onlinesvc.embedded.aggregator import Aggregator, start
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import is_absent, text
from onlinesvc.names import quoted

Row = dict[Any, Any]
Experts = Sequence[Any] | Mapping[str, Any] | None


class _Blend(base.Estimator):
    def __init__(
        self,
        experts: Experts = None,
        *,
        rule: str = "auto",
        params: Mapping[str, float] | None = None,
        loss: str | None = None,
        delay: int = 0,
    ) -> None:
        if not isinstance(delay, int) or delay < 0:
            raise InvalidInput(f"delay: give a number of events, not {delay!r}")
        self.experts, self.rule, self.params, self.loss = experts, rule, params, loss
        self.delay = delay
        self.models = deepcopy(_models(experts))  # so that a clone has learned nothing
        self._learned: Aggregator | None = None  # its experts may be known only from the first row

    def learn_one(self, x: Row, y: Any) -> None:
        """The rule is kept `delay` events behind, so that it learns what works at that distance."""
        outcomes = np.array([self._outcome(y)], float)
        if found := self._ready_for(x):
            aggregator, advice = found
            if self.delay > 1:
                self._learned = aggregator.learn_late(advice, outcomes, self.delay - 1)
            else:
                self._learned = aggregator.learn(advice, outcomes)
        for model in self.models.values():
            model.learn_one(x, y)

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's weight. It is empty until something is learned."""
        if self._learned is None:
            return {}
        return dict(zip(self._learned.experts, self._learned.weights().tolist(), strict=True))

    def _prediction(self, x: Row) -> list[float]:
        found = self._ready_for(x)
        return found[0].predict(found[1])[0].tolist() if found else []

    def _ready_for(self, x: Row) -> tuple[Aggregator, Floats] | None:
        """The aggregator with any new experts, and their advice as one event.

        None while no model can predict, as is usual before they have learned.
        """
        if self.models:
            given = {text(name): self._ask(model, x) for name, model in self.models.items()}
            if all(map(is_absent, given.values())):
                return None
        else:
            columns = x if self.experts is None else self.experts
            given = {text(column): x.get(column) for column in columns}
        aggregator = self._learned
        if aggregator is None:
            experts = sorted(given) if self.experts is None else list(given)
            aggregator = start(experts, self._class_count(), self.rule, self.params, self.loss)
        if new := given.keys() - aggregator.experts:
            aggregator = aggregator.joined_by(sorted(new))
        return aggregator, self._advice(aggregator.experts, given)[None]

    def _class_count(self) -> int:
        return 0

    def _ask(self, model: Any, x: Row) -> Any:
        return model.predict_one(x)

    def _advice(self, experts: Sequence[str], given: Row) -> Floats:
        advice = numbers("advice", list(map(given.get, experts)))
        if advice.ndim > 1:
            raise InvalidInput("advice: give one number for each expert")
        return advice

    def _outcome(self, y: Any) -> float:
        if (outcome := numbers("y", y)).ndim:
            raise InvalidInput("y: give one number")
        return float(outcome)


class RiverRegressor(_Blend, base.Regressor):
    """Blends columns of `x`, or river regressors. Predicting changes nothing.

    `experts` is a list of columns, or a list or dict of models, whose copies learn in `models`.
    Without it, every column is an expert. Give as `delay` that of `progressive_val_score`.

    >>> blend = RiverRegressor(["gam", "gbm"], rule="ml-poly")
    >>> blend.learn_one({"gam": 61, "gbm": 63}, 61)
    >>> blend.predict_one({"gam": 58, "gbm": 60})
    58.0
    """

    def predict_one(self, x: Row) -> Any:
        return next(iter(self._prediction(x)), None)


class RiverClassifier(_Blend, base.Classifier):
    """Blends columns of `x`, or river classifiers, as `RiverRegressor` does numbers.

    A column holds a class, a dict of probabilities, or the probability of the second of two.

    >>> RiverClassifier().predict_proba_one({"rules": 0.5, "model": {False: 0.25, True: 0.75}})
    {False: 0.375, True: 0.625}
    """

    def __init__(
        self,
        experts: Experts = None,
        *,
        classes: Sequence[Any] = (False, True),
        rule: str = "auto",
        params: Mapping[str, float] | None = None,
        loss: str | None = None,
        delay: int = 0,
    ) -> None:
        super().__init__(experts, rule=rule, params=params, loss=loss, delay=delay)
        self.classes = classes

    def learn_one(self, x: Row, y: Any) -> None:
        super().learn_one(x, self.classes[self._outcome(y)])

    def predict_proba_one(self, x: Row, **kwargs: Any) -> Row:
        return dict(zip(self.classes, self._prediction(x), strict=False))

    def _class_count(self) -> int:
        if len(set(self.classes)) < max(len(self.classes), 2):
            raise InvalidInput(f"classes: give two or more different ones, not {self.classes!r}")
        return len(self.classes)

    def _ask(self, model: Any, x: Row) -> Any:
        try:
            chances = model.predict_proba_one(x)
        except NotImplementedError:
            chances = {} if (vote := model.predict_one(x)) is None else {vote: 1.0}
        return {label: p for label, p in chances.items() if p} or None

    def _advice(self, experts: Sequence[str], given: Row) -> Floats:
        rows = [self._probabilities(name, given.get(name)) for name in experts]
        return numbers("advice", rows)

    def _probabilities(self, expert: str, cell: Any) -> list[Any]:
        size = len(self.classes)
        if is_absent(cell) or (isinstance(cell, Mapping) and not cell):
            return [np.nan] * size
        if isinstance(cell, list | tuple | np.ndarray):
            if len(cell) != size:
                raise InvalidInput(f"expert {quoted(expert)}: give a probability for each class")
            return list(cell)
        if size == 2 and isinstance(cell, float | np.floating):
            if cell in self.classes and self._outcome(cell) != cell:
                raise InvalidInput(
                    f"expert {quoted(expert)}: {cell} could be a vote or a probability. Give a "
                    "dict of probabilities"
                )
            return [1 - cell, cell]
        if size == 2 and not isinstance(cell, Mapping) and cell in {0, 1} - set(self.classes):
            return [1 - cell, cell]
        chances = [0.0] * size
        for label, chance in cell.items() if isinstance(cell, Mapping) else [(cell, 1.0)]:
            chances[self._outcome(label)] = chance
        return chances

    def _outcome(self, y: Any) -> int:
        """The index of a class. It is found by Python's equality, as in river, where 1 is True."""
        for index, known in enumerate(self.classes):
            if known == y:
                return index
        raise InvalidInput(f"{y!r} is not in classes={self.classes!r}: name every class there")

    @property
    def _multiclass(self) -> bool:
        return set(self.classes) != {False, True}


def _models(experts: Experts) -> dict[str, Any]:
    if isinstance(experts, Mapping):
        return dict(experts)
    if isinstance(experts, str):
        raise InvalidInput("experts: give a list, not str")
    given = [] if experts is None else list(experts)
    models = {str(at): one for at, one in enumerate(given) if hasattr(one, "learn_one")}
    if 0 < len(models) < len(given):
        raise InvalidInput("experts: give columns or models, not both")
    return models
