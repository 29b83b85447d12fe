"""A replay in words and tables of text, for the terminal and for the report alike."""

import numpy as np

from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.charts import Grid


def number(value: float) -> str:
    """Five significant digits, or all that come before the point."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:,.5g}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def change(ours: float, theirs: float) -> str:
    """The blend's loss against another's."""
    if abs(ours - theirs) <= 5e-4 * theirs:
        return "the same"
    if ours > 10 * theirs:
        return f"{ours / theirs:,.0f} times" if theirs > ours / 1e6 else "higher"
    return f"{abs(ours / theirs - 1):.1%} {'lower' if ours < theirs else 'higher'}"


def setting(result: Backtest) -> str:
    """What was run, in one line."""
    history, settings = result.history, result.settings
    parts = [count(result.events, "event")]
    if result.scored < result.events:
        parts[0] += f" ({result.scored:,} with an outcome)"
    if history.rounds is not None:
        parts.append(count(int(history.rounds[-1]) + 1, "round"))
    if history.keys is not None:
        parts.append(count(len(history.key_names), "key"))
    if result.delay:
        parts.append(f"outcomes {count(result.delay, 'round')} late")
    params = "".join(f" {name}={value:g}" for name, value in settings.params.items())
    return ", ".join([*parts, f"rule {settings.rule}{params}", f"{settings.loss} loss"])


def columns_used(history: History) -> list[str]:
    """How the table was understood."""
    lines = [f"{role.capitalize()}: {', '.join(names)}" for role, names in history.roles.items()]
    left_out = [f"{name} ({why})" for name, why in history.left_out.items()]
    lists = {"Experts": history.experts, "Classes": history.classes, "Left out": left_out}
    for title, names in lists.items():
        more = f" and {len(names) - 40:,} more" if len(names) > 40 else ""
        lines += [f"{title}: {', '.join(names[:40])}{more}"] if names else []
    return lines


def ranking(result: Backtest) -> list[int]:
    """The experts from best to worst: by regret, which is fair to those that were often absent."""
    summary = result.summary
    return np.lexsort((-summary.regrets, summary.counts == 0)).tolist()  # type: ignore[no-any-return]


def against_expert(result: Backtest, expert: int) -> str:
    """The blend's loss against an expert's, on the events where that expert was awake."""
    summary = result.summary
    theirs = summary.losses[expert]
    return change(theirs + summary.regrets[expert] / summary.counts[expert], theirs)


def scores(result: Backtest, most: int | None = None) -> Grid:
    """The blend, the two mixes and the best experts, each with its loss and its weights."""
    summary, ours = result.summary, result.mean_loss
    mixes = {"plain mean": result.plain_mean_loss, "best fixed mix": result.best_mix_loss}
    rows = [[f"blend ({result.settings.rule})", number(ours), "", "", "", ""]]
    rows += [[name, number(loss), change(ours, loss), "", "", ""] for name, loss in mixes.items()]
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
    width = len(header) - bool((summary.counts == result.scored).all())
    return Grid(header[:width], [row[:width] for row in rows], bold=[0])


def rules(result: Backtest) -> Grid:
    """The rules that were compared, the best first."""
    ranked = sorted(result.rules.items(), key=lambda pair: pair[1])
    rows = [[rule, number(loss), change(loss, result.plain_mean_loss)] for rule, loss in ranked]
    return Grid(["rule", "mean loss", "against the plain mean"], rows, bold=[0])


def remarks(result: Backtest) -> list[str]:
    """What a reader of `scores` should know."""
    summary = result.summary
    lines = ["The best fixed mix is chosen in hindsight, knowing every outcome."]
    if (summary.counts < result.scored).any():
        lines.append("Each expert is compared with the blend on the events where it was awake.")
    if summary.correction:
        lines.append(
            f"The blend ends by adding {number(summary.correction)} to the weighted advice."
        )
    if result.history.keys is not None:
        lines.append("The final weights are the pool's; each key has its own.")
    return lines + [f"{note[0].upper()}{note[1:].removesuffix('.')}." for note in summary.notes]
