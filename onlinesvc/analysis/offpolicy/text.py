"""An evaluation as plain text."""

import math
import textwrap

from onlinesvc.analysis.charts import Grid
from onlinesvc.analysis.charts.terminal import aligned
from onlinesvc.analysis.offpolicy.estimates import Estimate, Range
from onlinesvc.analysis.offpolicy.evaluation import Evaluation
from onlinesvc.analysis.words import printable

_HEADER = ["policy", "effective n", "IPS", "self-normalised", "doubly robust", "guaranteed", ""]
_LEGEND = "Mean reward a decision, with 95% intervals. Those in brackets are approximate."


def render(evaluation: Evaluation) -> str:
    rows = [_cells(one) for one in [evaluation.logged, *evaluation.policies]]
    lines = aligned(Grid(_HEADER, rows), left=range(len(_HEADER)))
    title = f"Decisions: {evaluation.decisions:,}. Arms: {evaluation.arms:,}."
    title += f" Features: {len(evaluation.features):,}."
    notes = [textwrap.fill(printable(note), 100) for note in evaluation.notes]
    return "\n".join([title, _LEGEND, "", *lines, "", *notes]).rstrip()


def _cells(one: Estimate) -> list[str]:
    flags = [name for name in ("thin", "uncovered") if getattr(one, name)]
    return [
        one.policy,
        f"{one.effective_sample_size:,.0f}",
        _estimate(one.ips, one.ips_interval),
        _estimate(one.snips, one.snips_interval),
        _estimate(one.dr, one.dr_interval),
        _range(one.guaranteed_interval),
        ", ".join(flags),
    ]


def _estimate(value: float, limits: Range) -> str:
    return "-" if math.isnan(value) else f"{_number(value)} ({_range(limits)})"


def _range(limits: Range) -> str:
    return f"{_number(limits.low)} to {_number(limits.high)}"


def _number(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:,.1f}"
    return f"{value:.4g}" if abs(value) >= 1 else f"{value:.3g}"
