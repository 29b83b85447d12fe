"""How well the held-out rows of each class were found. The error alone hides a rare class."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from experts.protocol import Floats
from onlinesvc.analysis.training.examples import Examples
from onlinesvc.analysis.training.validation import Trained

RARE = 0.4  # of an even share
_RECALLS = (0.25, 0.5, 0.75, 0.9)


def by_class(examples: Examples, trained: Trained) -> dict[str, dict[str, Any]]:
    """The classes that have tested rows. A figure is None where there is nothing to divide by."""
    y, weights = examples.y[trained.tested], examples.weights[trained.tested]
    labels = trained.held_out.argmax(axis=1)
    folds = [trained.tested.searchsorted(fold.rows) for fold in trained.folds]
    shares = np.bincount(examples.y, examples.weights) / examples.weights.sum()
    found = {}
    for index, name in enumerate(examples.classes):
        own, said, chances = y == index, labels == index, trained.held_out[:, index]
        if (recall := _share(said, weights * own)) is None:
            continue
        found[str(name)] = figures = {
            "rows": int(own.sum()),
            "cv_error": 1 - recall,
            "precision": _share(own, weights * said),
            "recall": recall,
            "auc": _auc(own, chances, weights, folds),
            "rare": bool(shares[index] < RARE / len(shares)),
        }
        if figures["rare"]:
            figures |= _trade_offs(own, chances, weights)
    return found


def _share(flags: Any, weights: Floats) -> float | None:
    return float(np.average(flags, weights=weights)) if weights.any() else None


def _auc(own: Any, chances: Floats, weights: Floats, folds: list[Any]) -> float | None:
    """Within each fold if that can be done, since two models' probabilities rank together badly."""
    for parts in (folds, [slice(None)]):
        if parts := [rows for rows in parts if 0 < own[rows].mean() < 1]:
            areas = [roc_auc_score(own[r], chances[r], sample_weight=weights[r]) for r in parts]
            return float(np.average(areas, weights=[weights[r] @ own[r] for r in parts]))
    return None


def _trade_offs(own: Any, chances: Floats, weights: Floats) -> dict[str, Any]:
    """The highest thresholds on the class's probability that find so much of it."""
    precision, recall, thresholds = precision_recall_curve(own, chances, sample_weight=weights)
    places = dict.fromkeys(np.flatnonzero(recall >= least)[-1] for least in _RECALLS)
    return {
        "average_precision": float(average_precision_score(own, chances, sample_weight=weights)),
        "thresholds": [
            {"threshold": thresholds[i], "precision": precision[i], "recall": recall[i]}
            for i in places
        ],
    }
