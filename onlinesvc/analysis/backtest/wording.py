"""A replay in words and tables of text, for the terminal and for the report alike."""

import numpy as np

from onlinesvc.analysis.backtest.columns import BOUND
from onlinesvc.analysis.backtest.comparing import (
    HEADLINE_SHARE,
    MEAN,
    MEDIAN,
    Comparison,
    MeanLosses,
)
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.charts import Grid
from onlinesvc.analysis.words import counted


def number(value: float) -> str:
    """Five significant digits, or all that come before the point."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:,.5g}"


def change(ours: float, theirs: float) -> str:
    """The blend's loss against another's."""
    if abs(ours - theirs) <= 5e-4 * theirs:
        return "the same"
    if ours > 10 * theirs:
        return f"{ours / theirs:,.0f} times as high" if theirs > ours / 1e6 else "higher"
    return f"{abs(ours / theirs - 1):.1%} {'lower' if ours < theirs else 'higher'}"


def setting(result: Backtest) -> str:
    """What was run, in one line."""
    history, settings = result.history, result.settings
    parts = [counted(result.events, "event")]
    if result.scored < result.events:
        parts[0] += f" ({result.scored:,} with an outcome)"
    if history.rounds is not None:
        parts.append(counted(int(history.rounds[-1]) + 1, "round"))
    if history.keys is not None:
        parts.append(counted(len(history.key_names), "key"))
    if history.delay:
        parts.append(f"outcomes {counted(history.delay, 'round')} late")
    params = "".join(f" {name}={value:g}" for name, value in settings.params.items())
    return ", ".join([*parts, f"rule {settings.rule}{params}", f"{settings.loss} loss"])


def columns_used(history: History) -> list[str]:
    """How the table was understood."""
    lines = [f"{role.capitalize()}: {', '.join(names)}" for role, names in history.roles.items()]
    if history.calendar:
        lines = ["; ".join(lines)]
    bounds = [name for name, why in history.left_out.items() if why.startswith(BOUND)]
    left_out = [
        f"{name} ({why})" for name, why in history.left_out.items() if name not in bounds[2:]
    ]
    left_out += [counted(len(bounds) - 2, "more bound")] if bounds[2:] else []
    lists = {
        "Experts": history.experts,
        "Benchmarks": list(history.benchmarks),
        "Classes": history.classes,
        "Levels": [f"{level:g}" for level in history.levels],
        "Left out": left_out,
    }
    for title, names in lists.items():
        more = f" and {len(names) - 40:,} more" if len(names) > 40 else ""
        lines += [f"{title}: {', '.join(names[:40])}{more}"] if names else []
    return lines


def ranking(result: Backtest) -> list[int]:
    """The experts from best to worst: by regret, which is fair to those that were often absent."""
    summary = result.summary
    return np.lexsort((-summary.regrets, summary.counts == 0)).tolist()  # type: ignore[no-any-return]


def best_expert(result: Backtest) -> int | None:
    """The best of those that advised often enough for a headline."""
    counts = result.summary.counts
    return next((i for i in ranking(result) if counts[i] >= HEADLINE_SHARE * result.scored), None)


def mixes(result: Backtest) -> dict[str, float]:
    """The losses of the fixed ways to combine the experts."""
    median = {} if result.median_loss is None else {MEDIAN: result.median_loss}
    return {MEAN: result.plain_mean_loss, **median, "best fixed mix": result.best_mix_loss}


def rival(result: Backtest) -> str:
    """What the blend is compared with, as a sentence names it."""
    name = result.comparison.name
    return name if name in result.benchmarks else f"the {name}"


def verdict(result: Backtest) -> list[str]:
    """Whether to switch: the gain, how sure it is, and how it is shared among the series."""
    comparison = result.comparison
    total, interval = comparison.total, comparison.interval
    line = f"Against {rival(result)}, the blend's loss is {change(total.blend, total.other)}"
    if total.events < result.scored:
        line += f" on their {counted(total.events, 'shared event')}"
    if interval is None:
        doubt = " There are too few rounds to tell that from noise." if total.other else ""
        lines = [f"{line}.{doubt}"]
    else:
        sure = "more than noise" if comparison.beyond_noise else "within noise"
        ends = " to ".join(change(end, 1) for end in interval)
        lines = [f"{line}. That is {sure} (95% interval: {ends})."]
    if ratio := comparison.series_ratio:
        worse, series = comparison.series_worse, len(comparison.series)
        lines.append(
            f"With all series counting alike (geometric mean), it is {change(ratio, 1)}. "
            f"{worse:,} of {series:,} series ({worse / series:.0%}) got worse."
        )
    if comparison.name in result.benchmarks and total.blend > total.other:
        lines.append(f"{comparison.name} is not in the blend. Try it as an expert, too.")
    return lines


def by_horizon(comparison: Comparison, most: int) -> Grid:
    """Neighbours are joined to make at most so many rows."""
    names, size = list(comparison.horizons), -(-len(comparison.horizons) // most)
    joined = {}
    for start in range(0, len(names), size):
        run = names[start : start + size]
        events, blend, other = np.array([comparison.horizons[name] for name in run]).T
        means = (float(np.average(losses, weights=events)) for losses in (blend, other))
        joined[" to ".join(dict.fromkeys([run[0], run[-1]]))] = MeanLosses(
            int(events.sum()), *means
        )
    return _parts("horizon", comparison.name, joined)


def by_series(comparison: Comparison, most: int) -> Grid:
    """From the one that lost most to the one that gained most. Of many, those at both ends."""
    series = comparison.series
    ranked = sorted(series, key=lambda name: (-_ratio(series[name]), name))
    hidden = max(len(ranked) - most, 0)
    del ranked[most // 2 : most // 2 + hidden]
    header, rows, _ = _parts("series", comparison.name, {name: series[name] for name in ranked})
    gap = [[f"({hidden:,} more)", "", "", "", ""]] if hidden else []
    return Grid(header, [*rows[: most // 2], *gap, *rows[most // 2 :]])


def _ratio(part: MeanLosses) -> float:
    return part.blend / part.other if part.other else np.inf if part.blend else 1.0


def _parts(title: str, other: str, parts: dict[str, MeanLosses]) -> Grid:
    rows = [
        [name, number(part.blend), number(part.other), change(*part[1:]), f"{part.events:,}"]
        for name, part in parts.items()
    ]
    return Grid([title, "blend", other, "the blend's is", "events"], rows)


def against_expert(result: Backtest, expert: int) -> str:
    """The blend's loss against an expert's, on the events where that expert was awake."""
    summary = result.summary
    theirs = summary.losses[expert]
    return change(theirs + summary.regrets[expert] / summary.counts[expert], theirs)


def scores(result: Backtest, most: int | None = None) -> Grid:
    """The blend, the benchmarks, the mixes and the best experts, with losses and weights."""
    summary, ours = result.summary, result.mean_loss
    rows = [[f"blend ({result.settings.rule})", number(ours), "", "", "", ""]]
    for name, (events, blend, loss) in result.against_benchmarks.items():
        rows.append(
            [f"{name} (benchmark)", number(loss), change(blend, loss), "", "", f"{events:,}"]
        )
    for name, loss in mixes(result).items():
        rows.append([name, number(loss), change(ours, loss), "", "", ""])
    ranked = ranking(result)
    heaviest = set(np.argsort(-summary.weights)[:most].tolist())
    shown = [i for n, i in enumerate(ranked) if most is None or n < most or i in heaviest]
    for i in shown:
        name = result.experts[i]
        weights = [f"{summary.weights[i]:.1%}", f"{result.best_mix[name]:.1%}"]
        losses = ["asleep", ""]
        if summary.counts[i]:
            losses = [number(summary.losses[i]), against_expert(result, i)]
        rows.append([name, *losses, *weights, f"{summary.counts[i]:,.0f}"])
    if len(shown) < len(ranked):
        rows.append([f"and {len(ranked) - len(shown):,} more", "", "", "", "", ""])
    header = ["", "mean loss", "the blend's is", "final weight", "in best mix", "events"]
    counts = {*summary.counts, *(part.events for part in result.against_benchmarks.values())}
    width = len(header) - (counts == {result.scored})
    return Grid(header[:width], [row[:width] for row in rows], bold=[0])


def rules(result: Backtest) -> Grid:
    """The rules that were compared, the best first."""
    ranked = sorted(result.rules.items(), key=lambda pair: pair[1])
    rows = [[rule, number(loss), change(loss, result.plain_mean_loss)] for rule, loss in ranked]
    return Grid(["rule", "mean loss", "against the plain mean"], rows, bold=[0])


def coverage(result: Backtest) -> Grid:
    """Of the central intervals."""
    rows = [
        [
            f"{100 * nominal:g}%",
            *([f"{share:.1%}", number(width)] if events else ["-", "-"]),
            f"{events:,}",
        ]
        for nominal, (events, share, width) in result.covered.items()
    ]
    return Grid(["interval", "covered", "mean width", "events"], rows)


def remarks(result: Backtest) -> list[str]:
    """What a reader of `scores` should know."""
    summary = result.summary
    lines = ["The best fixed mix is chosen in hindsight, knowing every outcome."]
    if (summary.counts < result.scored).any():
        lines.append("Each expert is compared with the blend on the events where it was awake.")
    if result.history.levels:
        lines.append("WIS, the weighted interval score, is twice the mean pinball loss.")
    if early := max((result.scored - one.events for one in result.covered.values()), default=0):
        lines.append(
            f"{counted(early, 'event')} came before there were enough errors for an interval."
        )
    if summary.correction:
        lines.append(
            f"The blend ends by adding {number(summary.correction)} to the weighted advice."
        )
    if result.history.keys is not None:
        lines.append("The final weights are the pool's; each key has its own.")
    return lines + [f"{note[0].upper()}{note[1:].removesuffix('.')}." for note in summary.notes]
