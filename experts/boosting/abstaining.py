"""A vote of many classifiers that says "I don't know" when the good ones disagree.

Freund, Mansour and Schapire (2004), "Generalization bounds for averaged classifiers".
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.ensemble import RandomForestClassifier

from experts.boosting.model import TableModel
from experts.boosting.rules import Rules
from experts.boosting.trees import Design, as_rules
from experts.protocol import Floats, ModelError

DELTA = 0.05  # the chance that the paper's guarantee fails


class AbstainingAverage(ClassifierMixin, TableModel):  # type: ignore[misc]
    """Small random trees, each voting with weight exp(-eta * its error).

    The voters must be fixed before their errors are measured, so half the rows grow them and the
    other half weigh them. The model is sure of a row when its `log_ratio` is above a threshold:
    the one given, the one that answers a share `coverage` of that second half, or the paper's.
    `predict` always guesses; as an expert, the model sleeps when it is not `sure`.
    """

    def __init__(
        self,
        voters: int = 100,
        leaves: int = 16,
        eta: float | None = None,
        threshold: float | None = None,
        coverage: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.voters, self.leaves, self.eta = voters, leaves, eta
        self.threshold, self.coverage, self.random_state = threshold, coverage, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_settings()
        matrix, y, weights = self._learn_table(X, y, sample_weight)
        labels = self._learn_classes(y)
        order = np.random.default_rng(self.random_state).permutation(len(labels))
        order = order[np.argsort(labels[order], kind="stable")]
        grow, weigh = order[::2], order[1::2]

        design = Design(matrix, self.columns_)
        forest = RandomForestClassifier(
            self.voters, max_leaf_nodes=self.leaves, random_state=self.random_state
        ).fit(design.matrix[grow], labels[grow], None if sample_weight is None else weights[grow])
        rows, truth, shares = design.matrix[weigh], labels[weigh], weights[weigh]
        shares = shares / shares.mean()  # the guarantee rests on the number of rows
        guesses = (forest.classes_[tree.predict(rows).astype(int)] for tree in forest)
        errors = np.array([np.mean(shares * (guess != truth)) for guess in guesses])
        self.eta_ = float(self.eta or np.log(8 * self.voters) * len(weigh) ** 0.25)
        ballot = np.eye(len(self.classes_))[forest.classes_]
        says = np.exp(-self.eta_ * (errors - errors.min()))
        rounds = as_rules(forest, (say * ballot for say in says), design.translate)
        self.ensemble_ = Rules(np.zeros(len(self.classes_)), rounds)

        votes = self.ensemble_.score(matrix[weigh])
        ratios = self._ratios(votes)
        self.threshold_ = self._threshold(ratios, shares)
        answered = shares * (ratios > self.threshold_)
        wrong = answered[votes.argmax(axis=1) != truth]
        self.doubt_ = float((wrong.sum() + 1) / (answered.sum() + 2))
        return self

    def log_ratio(self, X: Any) -> Floats:
        """ln(weight for the leading class / weight for the next) / eta. Infinite if all agree."""
        return self._ratios(self._votes(X))

    def sure(self, X: Any) -> NDArray[np.bool_]:
        """Whether the model answers each row."""
        return self.log_ratio(X) > self.threshold_

    def predict(self, X: Any) -> NDArray[Any]:
        votes = self._votes(X)
        return np.asarray(self.classes_[votes.argmax(axis=1)])

    def predict_proba(self, X: Any) -> Floats:
        """The shares of the vote, softened by the error rate of the answers: never 0 or 1."""
        return self._shares(self._votes(X))

    def advise(self, X: Any) -> Floats:
        """`predict_proba`, with NaN in the rows where the model is not sure."""
        votes = self._votes(X)
        return np.where(self._ratios(votes)[:, None] > self.threshold_, self._shares(votes), np.nan)

    def _votes(self, X: Any) -> Floats:
        matrix = self.encode(X)
        return self.ensemble_.score(matrix)

    def _shares(self, votes: Floats) -> Floats:
        classes = votes.shape[1]
        even = min(self.doubt_ * classes / (classes - 1), 0.99)
        shares: Floats = (1 - even) * votes / votes.sum(axis=1, keepdims=True) + even / classes
        return shares

    def _ratios(self, votes: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            second, first = np.log(np.sort(votes, axis=1)[:, -2:]).T
        ratios: Floats = (first - second) / self.eta_
        return ratios

    def _threshold(self, ratios: Floats, shares: Floats) -> float:
        if self.threshold is not None:
            return float(self.threshold)
        if self.coverage is None:
            rows = len(ratios)
            return float(2 * np.sqrt(np.log(2 / DELTA) / rows) + self.eta_ / (8 * rows))
        # Rows with equal ratios are answered together, so the coverage is at least that asked for.
        order, silent = np.argsort(ratios), (1 - self.coverage) * (len(ratios) - 1)
        least = ratios[order[shares[order].cumsum().searchsorted(silent, "right")]]
        return float(ratios[ratios < least * (1 - 1e-9)].max(initial=0) * (1 + 1e-10))

    def _check_settings(self) -> None:
        self._check_counts(voters=1, leaves=2)
        if self.threshold is not None and self.coverage is not None:
            raise ModelError("give a threshold or a coverage, not both")
        if self.coverage is not None and not 0 < self.coverage <= 1:
            raise ModelError(f"coverage must be above 0 and at most 1, not {self.coverage}")
        if self.threshold is not None and not 0 <= self.threshold < np.inf:
            raise ModelError(f"threshold must be finite and at least 0, not {self.threshold}")
        if self.eta is not None and not 0 < self.eta < np.inf:
            raise ModelError(f"eta must be finite and above 0, not {self.eta}")
