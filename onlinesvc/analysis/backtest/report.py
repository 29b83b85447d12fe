"""A replay as one HTML page."""

from collections.abc import Iterator

import numpy as np

from onlinesvc import identity
from onlinesvc.analysis import charts
from onlinesvc.analysis.backtest import wording
from onlinesvc.analysis.backtest.columns import DATE
from onlinesvc.analysis.backtest.comparing import event_losses
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.charts import Bars, Facts, Figure, Part, Section
from onlinesvc.analysis.words import counted
from onlinesvc.core.losses import loss_values
from onlinesvc.core.types import Floats, Ints

_SHOWN = 9  # experts in a chart
_LISTED = 500  # in a table, by loss, and as many by weight
_FAN = 200  # events in a fan chart
_HISTOGRAM = 20  # series that make one worth drawing


def report(result: Backtest) -> str:
    """Losses, weights over time, regret with its guarantee, and predictions against outcomes."""
    history, summary = result.history, result.summary
    ranked = [i for i in wording.ranking(result) if summary.counts[i]]
    order = [result.experts[i] for i in charts.leading(result.served_weights)]
    time = _Timeline(history)
    weights = charts.weights_over_time(
        *_weights(result, time), result.experts, x_title=time.title, order=order
    )
    sections = [
        _verdict(result),
        _losses(result, ranked),
        *_distributions(result, time),
        *_breakdowns(result),
        Section(
            "Weights over time",
            ["The weight that each expert had when it advised.", time.labelled(weights)],
        ),
        _regret(result, ranked[:_SHOWN], time, order),
        *_against_outcomes(result, time),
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
        dates = [name for name, why in history.left_out.items() if why == DATE]
        named = [name for role in ("issued", "round", "at") for name in history.roles.get(role, ())]
        self._history, self._column = history, next(iter(named + dates), None)
        self.title = self._column or "event"

    def labelled(self, figure: Figure) -> Figure:
        if column := self._column:
            rows = self._history.rows[figure.x.astype(int) - 1]
            labels = self._history.table.take(rows, [column]).labels([column])
            figure.labels = identity.canonical(labels)
        return figure


def _verdict(result: Backtest) -> Section:
    facts = {"The blend's mean loss": wording.number(result.mean_loss)}
    if (name := result.comparison.name) in result.benchmarks:
        facts[f"Against {name}"] = wording.change(*result.comparison.total[1:])
    for name, loss in wording.mixes(result).items():
        facts[f"Against the {name}"] = wording.change(result.mean_loss, loss)
    if usual := min(result.covered, key=lambda share: abs(share - 0.9), default=None):
        share = result.coverage[usual]
        facts[f"Inside the {100 * usual:g}% interval"] = "-" if np.isnan(share) else f"{share:.1%}"
    calendar = result.history.calendar
    told = f"{calendar.assumed}." if calendar else "Predictions use earlier outcomes only."
    if (best := wording.best_expert(result)) is not None:
        facts["Against the best expert"] = wording.against_expert(result, best)
        told += f" The best expert is {result.experts[best]}"
        if (events := result.summary.counts[best]) < result.scored:
            told += f", on its {events:,.0f} events"
        told += "."
    return Section("", [Facts(facts), " ".join(wording.verdict(result)), told])


def _weights(result: Backtest, time: _Timeline) -> tuple[Ints, Floats]:
    """With keys, the mean of each round: within one they jump from series to series."""
    history = result.history
    if history.keys is None or history.rounds is None or history.rounds[-1] < 2:
        return time.x, result.served_weights
    _, starts, sizes = np.unique(history.rounds, return_index=True, return_counts=True)
    means = np.add.reduceat(result.served_weights, starts) / sizes[:, None]
    return starts + (sizes + 1) // 2, means


def _breakdowns(result: Backtest) -> Iterator[Section]:
    comparison, title = result.comparison, f"mean {result.settings.loss} loss"
    if comparison.horizons:
        _, ours, theirs = np.array(list(comparison.horizons.values())).T
        x, names = np.arange(len(ours)), list(comparison.horizons)
        series = {comparison.name: theirs, "the blend": ours}
        figure = charts.lines(x, series, x_title="horizon", y_title=title, bold=["the blend"])
        figure.labels = [names[int(i)] for i in figure.x]
        table = wording.by_horizon(comparison, most=12)
        yield Section("By horizon", [figure, table])
    if comparison.series:
        told = f"The blend against {wording.rival(result)}, from the series that lost most."
        parts: list[Part] = [told, wording.by_series(comparison, most=200)]
        changes = [100 * (p.blend / p.other - 1) for p in comparison.series.values() if p.other]
        if len(changes) >= _HISTOGRAM:
            x_title = "change in a series' loss, % (100 is that or more)"
            parts.insert(0, charts.histogram(np.minimum(changes, 100), x_title=x_title))
        yield Section("By series", parts)


def _distributions(result: Backtest, time: _Timeline) -> Iterator[Section]:
    history, settings = result.history, result.settings
    if not settings.quantiles and not settings.intervals:
        return
    yield Section("Fan chart", list(_fans(result, time)))
    levels, shares = list(result.coverage), list(result.coverage.values())
    told = "The share of the outcomes inside each interval."
    if history.levels:
        known = ~np.isnan(history.outcomes)
        levels = history.levels
        shares = (history.outcomes[known, None] <= result.served[known]).mean(0)
        told = "The share of the outcomes at or below each quantile."
    figure = charts.coverage(levels, shares, of_quantiles=bool(history.levels))
    table = [wording.coverage(result)] if result.covered else []
    yield Section("Coverage", [f"{told} Honest ones lie near the dashed line.", figure, *table])


def _fans(result: Backtest, time: _Timeline) -> Iterator[str | Figure]:
    """The latest events of the series with the most loss, at its nearest and furthest horizons."""
    history, events, told = result.history, np.arange(result.events), "The latest events"
    if history.series is not None and len(history.series_names) > 1:
        losses = np.nan_to_num(event_losses(result.settings, history, result.served))
        worst = int(np.bincount(history.series + 1, losses)[1:].argmax())
        events = np.flatnonzero(history.series == worst)
        told += f' of "{history.series_names[worst]}", the series with the most loss'
    steps = np.zeros(len(events), int) if history.steps is None else history.steps[events]
    ends = sorted({int(steps.min()), int(steps.max())})
    for step in ends:
        shown = events[steps == step][-_FAN:]
        yield told + (f", {counted(step, 'step')} ahead." if len(ends) > 1 else ".")
        x, x_title = time.x[shown], time.title
        if at := history.roles.get("at"):
            times = identity.canonical(history.table.take(history.rows[shown], at).labels(at))
            if len(set(times)) == len(times):
                x, x_title = np.array(times), at[0]
        figure = charts.fan(
            x,
            result.served[shown],
            history.outcomes[shown],
            quantiles=result.settings.quantiles,
            intervals=result.settings.intervals,
            x_title=x_title,
        )
        yield figure if figure.labels else time.labelled(figure)


def _losses(result: Backtest, ranked: list[int]) -> Section:
    summary = result.summary
    losses = [("the blend", result.mean_loss), *wording.mixes(result).items()]
    # The mean of an expert that skipped events is not comparable.
    benchmarks = result.against_benchmarks.items()
    losses += [(name, part.other) for name, part in benchmarks if part.events == result.scored]
    always = [i for i in ranked if summary.counts[i] == result.scored]
    losses += [(result.experts[i], summary.losses[i]) for i in always[:_SHOWN]]
    names, values = zip(*sorted(losses, key=lambda pair: pair[1]), strict=True)
    title = f"mean {result.settings.loss} loss"
    bars = Bars(title, names, values, list(map(wording.number, values)), bold=["the blend"])
    table = wording.scores(result, most=_LISTED)
    return Section("Losses", [bars, table, " ".join(wording.remarks(result))])


def _regret(result: Backtest, experts: list[int], time: _Timeline, order: list[str]) -> Section:
    history, summary = result.history, result.summary
    ours = event_losses(result.settings, history, result.served)[:, None]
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


def _against_outcomes(result: Backtest, time: _Timeline) -> Iterator[Section]:
    """Quantiles have their fan chart and coverage instead."""
    if not result.history.levels:
        parts = _calibration(result) if result.history.classes else _fit(result, time)
        yield Section("Predictions against outcomes", list(parts))


def _fit(result: Backtest, time: _Timeline) -> Iterator[Part]:
    outcomes, predictions = result.history.outcomes, result.served[:, 0]
    # Several series or horizons would tangle one line.
    if len(result.history.series_names) < 2 and not result.comparison.horizons:
        series = {"outcome": outcomes, "prediction": predictions}
        yield time.labelled(charts.lines(time.x, series, x_title=time.title, bold=["prediction"]))
    yield charts.scatter(
        predictions, outcomes, x_title="prediction", y_title="outcome", diagonal=True
    )


def _calibration(result: Backtest) -> Iterator[Part]:
    known = ~np.isnan(result.history.outcomes)
    chances: Floats = result.served[known]
    happened = result.history.outcomes[known, None] == np.arange(chances.shape[1])
    bins = np.minimum(chances.ravel() * 10, 9).astype(int)
    sizes = np.bincount(bins)
    said, seen = (
        np.bincount(bins, v.ravel())[sizes > 0] / sizes[sizes > 0] for v in (chances, happened)
    )
    yield "All the classes' probabilities, in ten bins. Honest ones lie near the dashed line."
    yield charts.scatter(
        said, seen, x_title="predicted probability", y_title="share that happened", diagonal=True
    )
