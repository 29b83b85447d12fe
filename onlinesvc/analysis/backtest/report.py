"""A replay as one HTML page."""

import numpy as np

from onlinesvc.analysis import charts
from onlinesvc.analysis.backtest import wording
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.charts import Facts, Figure, Section
from onlinesvc.core.learner import Floats
from onlinesvc.core.losses import loss_values

_SHOWN = 9  # experts in a chart


def report(result: Backtest) -> str:
    """Losses, weights over time, regret with its guarantee, and predictions against outcomes."""
    history, summary = result.history, result.summary
    ranked = [i for i in wording.ranking(result) if summary.counts[i]]
    heaviest = np.argsort(-abs(result.served_weights).sum(0), stable=True).tolist()
    order = [result.experts[i] for i in heaviest]
    time = _Timeline(history)
    weights = charts.weights_over_time(
        time.x, result.served_weights, result.experts, x_title=time.title, order=order
    )
    sections = [
        _verdict(result, ranked[0]),
        _losses(result, ranked),
        Section(
            "Weights over time",
            ["The weight that each expert had when it advised.", time.labelled(weights)],
        ),
        _regret(result, ranked[:_SHOWN], time, order),
        _calibration(result) if history.classes else _fit(result, time),
        Section("How the table was read", [*wording.columns_used(history), *history.notes]),
    ]
    if len(result.rules) > 1:
        sections.insert(2, Section("Rules", [wording.rules(result)]))
    name = history.table.source.replace("\\", "/").rpartition("/")[2]
    return charts.page(f"Replay of {name}", sections, wording.setting(result))


class _Timeline:
    """The x axis: events in order, labelled with their round or date if the table has one."""

    def __init__(self, history: History) -> None:
        self.x = np.arange(1, len(history.rows) + 1)
        dates = (name for name, why in history.left_out.items() if why == "a date")
        column = next(iter(history.roles.get("round", dates)), None)
        self.title, self._ticks = column or "event", {}
        if column:
            labels = history.table.texts(column)
            shown = charts.thin(len(self.x), 11)[1::2].tolist()
            self._ticks = {event + 1: labels[history.rows[event]] or "" for event in shown}

    def labelled(self, figure: Figure) -> Figure:
        return charts.with_ticks(figure, self._ticks) if self._ticks else figure


def _verdict(result: Backtest, best: int) -> Section:
    facts = {
        "The blend's mean loss": wording.number(result.mean_loss),
        "Against the best expert": wording.against_expert(result, best),
        "Against the plain mean": wording.change(result.mean_loss, result.plain_mean_loss),
        "Against the best fixed mix": wording.change(result.mean_loss, result.best_mix_loss),
    }
    told = f"Predictions use earlier outcomes only. The best expert is {result.experts[best]}."
    return Section("", [Facts(facts), told])


def _losses(result: Backtest, ranked: list[int]) -> Section:
    summary = result.summary
    losses = [
        ("the blend", result.mean_loss),
        ("plain mean", result.plain_mean_loss),
        ("best fixed mix", result.best_mix_loss),
    ]
    # The mean of an expert that skipped events is not comparable.
    always = [i for i in ranked if summary.counts[i] == result.scored]
    losses += [(result.experts[i], summary.losses[i]) for i in always[:_SHOWN]]
    names, values = zip(*sorted(losses, key=lambda pair: pair[1]), strict=True)
    title = f"mean {result.settings.loss} loss"
    bars = charts.bars(names, values, x_title=title, bold=["the blend"])
    return Section("Losses", [bars, wording.scores(result), " ".join(wording.remarks(result))])


def _regret(result: Backtest, experts: list[int], time: _Timeline, order: list[str]) -> Section:
    history, summary = result.history, result.summary
    served = result.served
    ours = loss_values(
        result.settings, served[:, None] if history.classes else served, history.outcomes
    )
    theirs = loss_values(result.settings, history.advice[:, experts], history.outcomes)
    figure = charts.regret(
        time.x,
        np.nancumsum(ours - theirs, axis=0),
        [result.experts[i] for i in experts],
        _guarantee(result, time),
        x_title=time.title,
        order=order,
    )
    told = ["The blend's summed loss minus each expert's. Below zero, the blend is ahead."]
    for title, found in [("Proven bound", summary.bound), ("Certificate", summary.certificate)]:
        if found:
            told.append(
                f"{title} at the last event: {wording.number(found.value)}. {found.statement}"
            )
    return Section("Regret", [told[0], time.labelled(figure), *told[1:]])


def _guarantee(result: Backtest, time: _Timeline) -> Floats | None:
    """The proven bound, or else the certificate, joined up between the stages that have it."""
    proven = result.summary.bound is not None
    found = {end: s.bound if proven else s.certificate for end, s in result.stages.items()}
    values = {end: guarantee.value for end, guarantee in found.items() if guarantee}
    if result.events not in values:
        return None
    before = np.nan if len(values) > 1 else None
    return np.interp(time.x, list(values), list(values.values()), left=before)


def _fit(result: Backtest, time: _Timeline) -> Section:
    outcomes, predictions = result.history.outcomes, result.served[:, 0]
    series = {"outcome": outcomes, "prediction": predictions}
    parts = [
        charts.scatter(
            predictions, outcomes, x_title="prediction", y_title="outcome", diagonal=True
        )
    ]
    if result.history.keys is None:  # many series would make one tangle
        parts.insert(
            0, time.labelled(charts.lines(time.x, series, x_title=time.title, bold=["prediction"]))
        )
    return Section("Predictions against outcomes", parts)


def _calibration(result: Backtest) -> Section:
    known = ~np.isnan(result.history.outcomes)
    chances: Floats = result.served[known]
    happened = result.history.outcomes[known, None] == np.arange(chances.shape[1])
    bins = np.minimum(chances.ravel() * 10, 9).astype(int)
    sizes = np.bincount(bins)
    said, seen = (
        np.bincount(bins, v.ravel())[sizes > 0] / sizes[sizes > 0] for v in (chances, happened)
    )
    figure = charts.scatter(
        said, seen, x_title="predicted probability", y_title="share that happened", diagonal=True
    )
    told = "All the classes' probabilities, in ten bins. Honest ones lie near the dashed line."
    return Section("Predictions against outcomes", [told, figure])
