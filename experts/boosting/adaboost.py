"""AdaBoost on stumps or small trees: fitted by scikit-learn, and kept as rules.

Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning and an
application to boosting". More than two classes use SAMME.
"""

from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from experts.boosting.model import BoostedClassifier
from experts.boosting.rules import Rules
from experts.boosting.trees import Design, Translate, as_rules
from experts.protocol import Floats, ModelError


class AdaBoost(BoostedClassifier):
    """A weighted vote of trees, which takes categories and gaps.

    Trees have at most `leaves` leaves: by default one for each class, so stumps for two.
    `weights_` and `errors_` hold each round's vote and weighted error.
    """

    def __init__(
        self,
        rounds: int = 100,
        leaves: int | None = None,
        shrinkage: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.rounds, self.leaves, self.shrinkage = rounds, leaves, shrinkage
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_counts(rounds=1, leaves=2)
        matrix, y, weights = self._learn_table(X, y, sample_weight)
        labels = self._learn_classes(y)
        design, leaves = Design(matrix, self.columns_), self.leaves or len(self.classes_)
        # A limit on leaves alone would make scikit-learn search below a stump's two.
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, max_depth=leaves - 1)
        boost = AdaBoostClassifier(
            tree,
            n_estimators=self.rounds,
            learning_rate=self.shrinkage,
            random_state=self.random_state,
        )
        try:
            with config_context(assume_finite=True):  # the trees take gaps; the ensemble refuses
                boost.fit(design.matrix, labels, weights)
        except ValueError as error:
            if "worse than random" not in str(error):
                raise
            raise ModelError("no tree does better than chance: try more leaves") from None
        count = len(boost.estimators_)
        self.weights_, self.errors_ = (
            boost.estimator_weights_[:count],
            boost.estimator_errors_[:count],
        )
        if self.errors_[-1] == 0:  # a faultless tree ends the boosting, and should decide alone
            self.weights_[-1] = self.weights_[:-1].sum() + np.log(2 * weights.sum() + 1)
        self.ensemble_, self.scale_ = vote(boost, self.weights_, design.translate), 1.0
        return self

    def first(self, rounds: int) -> Self:
        early = super().first(rounds)
        if hasattr(self, "errors_"):  # a file does not keep them
            early.weights_, early.errors_ = self.weights_[:rounds], self.errors_[:rounds]
        return early

    def bound(self) -> Floats:
        """What the training error cannot exceed after each round.

        For two classes and no shrinkage this is the product of 2 sqrt(e (1 - e)).
        """
        half = self.weights_ / 2
        factors = (1 - self.errors_) * np.exp(-half) + self.errors_ * np.exp(np.minimum(half, 700))
        bound: Floats = np.exp(np.minimum(np.cumsum(np.log(factors + 1e-300)), 0))
        return bound


def vote(boost: Any, weights: Floats, translate: Translate) -> Rules:
    """The trees of a fitted AdaBoostClassifier as rules, each tree voting with its weight."""
    ballot = np.array([[-1.0], [1.0]]) if boost.n_classes_ == 2 else np.eye(boost.n_classes_)
    rounds = as_rules(boost.estimators_, (weight * ballot for weight in weights), translate)
    return Rules(np.zeros(ballot.shape[1]), rounds)
