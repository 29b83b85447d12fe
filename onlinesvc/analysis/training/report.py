"""The HTML report of a training run."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experts.boosting import AdaBoost, AlternatingTree
from experts.protocol import Floats
from onlinesvc.analysis import charts
from onlinesvc.analysis.charts import Bars, Facts, Figure, Grid, Picture, Section
from onlinesvc.analysis.training import diagnosis
from onlinesvc.analysis.training.examples import Examples
from onlinesvc.analysis.training.summary import error_unit, figures, headline, remarks
from onlinesvc.analysis.training.validation import Trained

DRAWN_ROUNDS, RANKED_FEATURES, PLOTTED_FEATURES = 30, 20, 4


def report(summary: dict[str, Any], examples: Examples, trained: Trained) -> str:
    curve = diagnosis.training_errors(trained.longest, examples, trained.stops)
    sections = [_overview(summary), _rounds(examples, trained, curve)]
    if isinstance(trained.model, AlternatingTree):
        sections.insert(1, _tree(trained.model))
    if len(examples.classes):
        sections += [_margins(examples, trained, curve), _coverage(examples, trained)]
    sections += [*_features(examples, trained), _suspects(examples, trained)]
    return charts.page(f"Training on {Path(examples.source).name}", sections, headline(summary))


def _overview(summary: dict[str, Any]) -> Section:
    parts: list[Any] = [Facts(figures(summary)), *remarks(summary)]
    if classes := summary.get("classes"):
        rows = [[name, f"{c['rows']:,}", f"{c['cv_error']:.1%}"] for name, c in classes.items()]
        parts.append(Grid(["Class", "Rows", "Held-out error"], rows))
    return Section("", parts)


def _tree(model: AlternatingTree) -> Section:
    words = "A row adds up the values of all the boxes that it reaches."
    if model.rounds > DRAWN_ROUNDS:
        words += f" These are the first {DRAWN_ROUNDS} of {model.rounds} rounds."
    return Section("The tree", [words, Picture("The tree", model.first(DRAWN_ROUNDS).svg())])


def _rounds(examples: Examples, trained: Trained, curve: Floats) -> Section:
    unit, stops = error_unit(examples), np.array(trained.stops)
    series = {"training": curve / unit, "validation": trained.errors / unit}
    words = f"The dotted line marks the model that was kept: round {trained.model.rounds:,}."
    if len(examples.classes) and trained.model.rounds < stops[-1]:
        words += " It was chosen by log loss, which is steadier than the error."
    if isinstance(trained.longest, AdaBoost):
        bound = trained.longest.bound()
        series["bound on the training error"] = bound[np.minimum(stops, len(bound)) - 1]
        words += " The training error cannot exceed AdaBoost's bound."
    what = "error" if len(examples.classes) else "unexplained variance"
    figure = charts.lines(
        stops, series, x_title="rounds", y_title=what, bold=["validation"], dashed=list(series)[2:]
    )
    figure.rule_at, figure.x_axis.log = trained.model.rounds, True
    figure.y_axis.from_zero = figure.y_axis.percent = True
    return Section("Error by round", [words, figure])


def _margins(examples: Examples, trained: Trained, curve: Floats) -> Section:
    last = max(min(trained.stops[-1], trained.longest.ensemble_.rounds), 1)
    first = trained.stops[int(np.argmax(curve == 0))] if (curve == 0).any() else last
    early = np.geomspace(1, first, 3 if first < last else 5)[1:]
    kept = min(max(trained.model.rounds, 1), last)
    stops = np.unique(np.rint([*early, *np.geomspace(first, last, 4), kept]).astype(int)).tolist()
    names = [f"{stop:,}" + " (kept)" * (stop == kept) for stop in stops]
    found = diagnosis.margins(trained.longest, examples, stops)
    unit = "share of the vote" if isinstance(trained.longest, AdaBoost) else "log odds"
    words = (
        "A training row's margin is the lead of its own class over the next; below zero, the row "
        "is wrong. Boosting works hardest on the smallest margins, at the foot of each curve."
    )
    if first < last:
        low, high = found[stops.index(first)].min(), found[-1].min()
        words += (
            f" The training error is zero at round {first:,}. From there to round {last:,}, the "
            f"smallest margin {'grows' if high > low else 'goes'} from {low:.3f} to {high:.3f}."
        )
    grid = np.linspace(min(map(np.min, found)), max(map(np.max, found)), 400)
    shares, edges = examples.weights / examples.weights.sum(), len(grid)
    series = {
        f"round {name}": np.bincount(grid.searchsorted(margins), shares, edges).cumsum()
        for name, margins in zip(names, found, strict=True)
    }
    quantiles = partial(np.quantile, q=[0, 0.05, 0.5], weights=shares, method="inverted_cdf")
    titles = f"margin ({unit})", "rows at or below"
    bold = [f"round {names[stops.index(kept)]}"]
    figure = charts.lines(grid, series, x_title=titles[0], y_title=titles[1], bold=bold)
    figure.y_axis.percent = True
    rows = [
        [name, f"{wrong:.1%}", *(f"{q:.3f}" for q in quantiles(margins))]
        for name, margins, wrong in zip(
            names, found, diagnosis.training_errors(trained.longest, examples, stops), strict=True
        )
    ]
    header = ["Round", "Training error", "Smallest margin", "5th percentile", "Median"]
    return Section("Margins", [words, figure, Grid(header, rows)])


def _coverage(examples: Examples, trained: Trained) -> Section:
    confidence, answered, accuracy = diagnosis.coverage(
        trained.held_out, examples.y[trained.tested], examples.weights[trained.tested]
    )
    shown = answered >= 0.1  # the accuracy of a handful of rows is noise
    figure = charts.lines(
        answered[shown], {"accuracy": accuracy[shown]}, x_title="coverage", y_title="accuracy"
    )
    figure.x_axis.percent = figure.y_axis.percent = True
    levels = np.unique(answered.searchsorted([1, 0.9, 0.75, 0.5, 0.25]))[::-1]
    rows = [[f"{confidence[i]:.4f}", f"{answered[i]:.1%}", f"{accuracy[i]:.1%}"] for i in levels]
    words = "Accuracy on held-out rows, if the model answers only those of which it is surest."
    table = Grid(["Least probability", "Rows answered", "Accuracy"], rows)
    return Section("Accuracy against coverage", [words, figure, table])


def _features(examples: Examples, trained: Trained) -> Iterator[Section]:
    rise = diagnosis.importance(trained, examples)
    ranked = [i for i in np.argsort(-rise, kind="stable") if rise[i] > 0][:RANKED_FEATURES]
    if not ranked:
        yield Section("Feature importance", ["No feature helps on held-out rows."])
        return
    shares = rise[ranked] / rise[rise > 0].sum()
    names, texts = list(examples.X.columns[ranked]), [f"{share:.1%}" for share in shares]
    bars = Bars("share of importance", names, shares.tolist(), texts)
    words = "How much worse the held-out predictions get when a feature's values are shuffled."
    yield Section("Feature importance", [words, bars])
    plots = [_dependence(examples, trained.model, feature) for feature in ranked[:PLOTTED_FEATURES]]
    words = "The mean prediction when every row is given the same value of one feature."
    yield Section("Partial dependence", [words, *plots])


def _dependence(examples: Examples, model: Any, feature: int) -> Figure:
    values, means = diagnosis.dependence(model, examples, feature)
    names = [f"P({name})" for name in examples.classes] or [examples.outcome]
    moved = np.argsort(-np.ptp(means, axis=0), kind="stable")
    series = {names[i]: means[:, i] for i in ([1] if len(names) == 2 else sorted(moved[:6]))}
    category = model.columns_.categories[feature] is not None
    figure = charts.lines(
        np.arange(len(values)) if category else values,
        series,
        x_title=examples.X.columns[feature],
        y_title=next(iter(series)) if len(series) == 1 else "probability",
    )
    figure.height, figure.y_axis.percent = 200, bool(len(examples.classes))
    if category:
        figure.labels = [str(values[int(i)]) for i in figure.x]
        for trace in figure.data:
            trace.kind = "columns"
    return figure


def _suspects(examples: Examples, trained: Trained) -> Section:
    rows, header = [], ["Line", "Outcome", "Predicted"]
    for row in diagnosis.suspects(trained, examples):
        outcome, predicted = examples.y[row], trained.held_out[trained.tested.searchsorted(row)]
        if len(examples.classes):
            cells = [*examples.classes[[outcome, predicted.argmax()]], f"{predicted[outcome]:.2%}"]
        else:
            cells = [f"{outcome:,.6g}", f"{predicted[0]:,.6g}"]
        rows.append([str(cell) for cell in (examples.lines[row], *cells)])
    header += ["Probability of the outcome"] if len(examples.classes) else []
    words = "Lines of the file whose outcome most surprised a model that had not seen them."
    parts: list[Any] = [words, Grid(header, rows)] if rows else ["No held-out row was wrong."]
    return Section("Rows most likely mislabelled", parts)
