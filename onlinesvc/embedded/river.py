"""A pool as a river regressor or classifier."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from river import base

from onlinesvc.client.pool import Pool
from onlinesvc.client.results import Prediction
from onlinesvc.embedded.saved import SavedPool
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import is_absent, text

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
        self._saved: SavedPool | None = None  # its experts may be known only from the first row
        self._withheld: dict[str, Any] = {}  # outcomes by id, the oldest first

    def learn_one(self, x: Row, y: Any) -> None:
        """The pool is kept `delay` events behind, so that it learns what works at that distance."""
        if (advice := self._advice(x)) is not None:
            saved = self._saved or self._start(advice)
            if self.delay > 1:
                with saved.opened() as pool:  # refuse a bad outcome now, not `delay` events later
                    pool.feedback("y", y)
            with saved.opened(keep=True) as pool:
                withheld = self._withheld | {_predict(pool, advice).id: y}
                if len(withheld) >= self.delay:
                    pool.feedback(oldest := next(iter(withheld)), withheld.pop(oldest))
            self._saved, self._withheld = saved, withheld
        for model in self.models.values():
            model.learn_one(x, y)

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's weight. It is empty until something is learned."""
        if self._saved is None:
            return {}
        with self._up_to_date(self._saved) as pool:
            return pool.stats().weights

    def _prediction(self, x: Row) -> Prediction | None:
        if (advice := self._advice(x)) is None:
            return None
        with self._up_to_date(self._saved or self._start(advice)) as pool:
            return _predict(pool, advice)

    @contextmanager
    def _up_to_date(self, saved: SavedPool) -> Iterator[Pool]:
        with saved.opened() as pool:
            if self._withheld:
                pool.feedback_many(list(self._withheld), list(self._withheld.values()))
            yield pool

    def _advice(self, x: Row) -> dict[str, Any] | None:
        """None while no model can predict, as is usual before they have learned."""
        if self.models:
            advice = {name: self._ask(model, x) for name, model in self.models.items()}
            return None if all(map(is_absent, advice.values())) else advice
        columns = sorted(x, key=text) if self.experts is None else self.experts
        return {text(column): x.get(column) for column in columns}

    def _ask(self, model: Any, x: Row) -> Any:
        return model.predict_one(x)

    def _start(self, advice: Row, **task: Any) -> SavedPool:
        settings = {"rule": self.rule, "params": self.params, "loss": self.loss}
        return SavedPool(experts=list(advice), **settings, **task)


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
        found = self._prediction(x)
        return found and found.value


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
        super().learn_one(x, self._class(y))

    def predict_proba_one(self, x: Row, **kwargs: Any) -> Row:
        found = self._prediction(x)
        return dict(zip(self.classes, found.probabilities.values(), strict=True)) if found else {}

    def _class(self, label: Any) -> Any:
        """By Python's equality, as in river, where 1 is True."""
        for known in self.classes:
            if known == label:
                return known
        raise InvalidInput(f"{label!r} is not in classes={self.classes!r}: name every class there")

    def _ask(self, model: Any, x: Row) -> Any:
        try:
            chances = model.predict_proba_one(x)
        except NotImplementedError:
            chances = {} if (vote := model.predict_one(x)) is None else {vote: 1.0}
        return {self._class(c): p for c, p in chances.items() if p} or None

    def _start(self, advice: Row, **task: Any) -> SavedPool:
        return super()._start(advice, classes=self.classes)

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


def _predict(pool: Pool, advice: dict[str, Any]) -> Prediction:
    for name in advice:
        if name not in pool.experts:
            pool.add(name)
    return pool.predict(None, advice)
