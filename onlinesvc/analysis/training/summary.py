"""What a training run found, for programs and for people."""

from typing import Any

import numpy as np

from experts.boosting.columns import MOST_CATEGORIES
from experts.protocol import Floats
from onlinesvc.analysis.training.classes import by_class
from onlinesvc.analysis.training.examples import Examples
from onlinesvc.analysis.training.methods import METHODS
from onlinesvc.analysis.training.validation import (
    FOLDS,
    Trained,
    error,
    later_half,
    loss,
    predictions,
)
from onlinesvc.analysis.words import counted


def summarise(method: str, examples: Examples, trained: Trained) -> dict[str, Any]:
    """Errors are fractions: of the rows for classes, and of the outcome's variance for numbers."""
    model, y = trained.model, examples.y[trained.tested]
    (scores,) = model.staged_scores(examples.X.iloc[trained.tested], [model.rounds])
    errors, unit = error(trained.held_out, y), error_unit(examples)
    shares = examples.weights[trained.tested] / examples.weights[trained.tested].sum()
    mean = float(np.average(errors, weights=shares))
    categories = zip(model.columns_.names, model.columns_.categories, strict=True)
    summary = {
        "method": method,
        "task": "classification" if len(examples.classes) else "regression",
        "outcome": examples.outcome,
        "weight": examples.weight,
        "rows": len(examples.y),
        "tested_rows": len(y),
        "features": list(examples.X),
        "categories": [name for name, known in categories if known is not None],
        "left_out": examples.left_out,
        "rounds": model.rounds,
        "folds": len(trained.folds),
        "split": "shuffled" if examples.times is None else "time",
        "cv_error": mean / unit,
        "cv_standard_error": _standard_error(shares * (errors - mean), examples, trained) / unit,
        "training_error": error(predictions(model, scores, examples), y) @ shares / unit,
    }
    if len(examples.classes):
        classes = by_class(examples, trained)
        areas = [found["auc"] for found in classes.values() if found["auc"] is not None]
        summary["baseline_error"] = 1 - np.bincount(y, shares).max()
        summary["cv_auc"] = float(np.mean(areas)) if areas else None
        summary["cv_log_loss"] = max(loss(model, trained.held_out, y) @ shares, 0)
        summary["classes"] = classes
    else:
        summary["baseline_error"] = 1.0
        summary["cv_rmse"] = np.sqrt(mean)
        summary["cv_mae"] = np.sqrt(errors) @ shares
    return summary | {"notes": [*examples.notes, *_warnings(summary, examples, trained)]}


def _standard_error(deviations: Floats, examples: Examples, trained: Trained) -> float:
    """Rows that are near in time err together, which shows in how much the periods differ."""
    by_row = float(np.linalg.norm(deviations))
    if examples.times is None:
        return by_row
    sums = [deviations[trained.tested.searchsorted(fold.rows)].sum() for fold in trained.folds]
    return max(by_row, float(np.std(sums, ddof=1) * np.sqrt(len(sums))))


def error_unit(examples: Examples) -> float:
    """For numbers, the variance of the outcomes that may be tested."""
    if len(examples.classes):
        return 1.0
    rows = slice(None) if examples.times is None else later_half(examples.times)
    return float(np.cov(examples.y[rows], aweights=examples.weights[rows], ddof=0)) or 1.0


def headline(summary: dict[str, Any]) -> str:
    return (
        f'{METHODS[summary["method"]].title} for "{summary["outcome"]}": '
        f"{counted(summary['rounds'], 'round')}, {summary['rows']:,} rows, "
        f"{counted(len(summary['features']), 'feature')}"
    ) + (f', weighted by "{summary["weight"]}"' if summary["weight"] else "")


def figures(summary: dict[str, Any]) -> dict[str, str]:
    """The main results, by label."""
    what = "error" if "classes" in summary else "unexplained variance"
    spread = f"{summary['cv_error']:.1%} ± {summary['cv_standard_error']:.1%}"
    how = f"{summary['folds']}-fold" if summary["tested_rows"] == summary["rows"] else "Held-out"
    how = "Later rows'" if summary["split"] == "time" else how
    shown = {
        f"{how} {what}": spread,
        f"Training {what}": f"{summary['training_error']:.1%}",
    }
    if "classes" in summary:
        shown["Always the commonest class"] = f"{summary['baseline_error']:.1%}"
        shown["Log loss"] = f"{summary['cv_log_loss']:.3f}"
        if summary["cv_auc"] is not None:
            shown["AUC"] = f"{summary['cv_auc']:.3f}"
        return shown | _rare_classes(summary["classes"])
    shown["Root mean squared error"] = f"{summary['cv_rmse']:,.5g}"
    return shown | {"Mean absolute error": f"{summary['cv_mae']:,.5g}"}


def _rare_classes(classes: dict[str, dict[str, Any]]) -> dict[str, str]:
    """With two classes, also what other thresholds on the rare one's probability would give."""

    def pair(found: dict[str, Any]) -> str:
        precision = (
            "never named" if found["precision"] is None else f"precision {found['precision']:.1%}"
        )
        return f"{precision}, recall {found['recall']:.1%}"

    shown = {}
    for name, found in classes.items():
        if "thresholds" in found:
            shown[f'Finding "{name}"'] = pair(found)
            for one in found["thresholds"] if len(classes) == 2 else ():
                shown[f"With P({name}) ≥ {one['threshold']:.3g}"] = pair(one)
    return shown


def remarks(summary: dict[str, Any]) -> list[str]:
    """Sentences on what was left out, and on what deserves a look."""
    left_out = [f'"{name}" {why}, and was left out.' for name, why in summary["left_out"].items()]
    if left_out:
        left_out[-1] += " To use such a column, name it in --features or --categories."
    return [*left_out, *summary["notes"]]


def _warnings(summary: dict[str, Any], examples: Examples, trained: Trained) -> list[str]:
    notes = []
    if summary["split"] == "time":
        notes.append(
            f"The errors are those of the latest {summary['tested_rows']:,} rows, each predicted "
            "from earlier ones. The model learned from all."
        )
    elif summary["tested_rows"] < summary["rows"]:
        notes.append(
            f"The errors are those of {summary['tested_rows']:,} rows, and the model learned from "
            f"all. To test every row, give --folds {FOLDS}."
        )
    classes = summary.get("classes", {})
    counts = np.bincount(examples.y).tolist() if classes else ()
    for name, rows in zip(map(str, examples.classes), counts, strict=True):
        tested = classes[name]["rows"] if name in classes else 0
        if rows < max(summary["folds"], 5):
            notes.append(f'The class "{name}" has only {counted(rows, "row")}.')
        elif tested < 5:
            notes.append(f'The class "{name}" has {counted(tested, "tested row")}.')
    for name in summary["categories"]:
        if examples.X[name].nunique() > MOST_CATEGORIES:
            notes.append(f'"{name}" keeps its {MOST_CATEGORIES} commonest values; others are gaps.')
    if trained.exhausted:
        notes.append(f"More than the {trained.stops[-1]:,} rounds tried may help: see --rounds.")
    if summary["cv_error"] >= summary["baseline_error"]:
        notes.append("The model's error is no lower than that of always giving the same answer.")
        if any(found["rare"] for found in classes.values()):
            notes[-1] += " With a rare class, go by AUC, and give its pool costs or a threshold."
    used = trained.model.ensemble_.used
    if summary["cv_error"] < 1e-3 * summary["baseline_error"] and len(used) == 1:
        name = summary["features"][used[0]]
        notes.append(f'"{name}" alone gives the outcome away. If it comes later, --ignore it.')
    return notes
