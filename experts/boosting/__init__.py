"""Estimators in scikit-learn's style that build experts: boosted, abstaining, cascaded, co-trained.

It imports scikit-learn, pandas and the rest of `experts`, and LightGBM only for gradient boosting.
"""

from experts.boosting.abstaining import AbstainingAverage
from experts.boosting.adaboost import AdaBoost
from experts.boosting.adtree import AlternatingTree
from experts.boosting.cascade import Cascade
from experts.boosting.cotraining import CoTraining
from experts.boosting.files import from_json, to_json
from experts.boosting.gradient import GradientClassifier, GradientRegressor

__all__ = [
    "AbstainingAverage",
    "AdaBoost",
    "AlternatingTree",
    "Cascade",
    "CoTraining",
    "GradientClassifier",
    "GradientRegressor",
    "from_json",
    "to_json",
]
