"""Showing what the client returns, as tables or as JSON."""

import base64
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from typing import Any

import click
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from onlinesvc.analysis.charts import Grid
from onlinesvc.analysis.charts.terminal import aligned
from onlinesvc.analysis.words import printable
from onlinesvc.client.reports import Event, ExpertStats, Stats
from onlinesvc.v1 import service_pb2 as pb


def print_json(value: Any, **more: Any) -> None:
    click.echo(json.dumps(_plain(value) | _plain(more) if more else _plain(value), indent=2))


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return MessageToDict(value, preserving_proto_field_name=True)
    if is_dataclass(value) or hasattr(value, "_asdict"):
        value = vars(value) if is_dataclass(value) else value._asdict()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    words = [at for at in range(len(headings)) if all(isinstance(row[at], str) for row in rows)]
    grid = Grid(headings, [list(map(_cell, row)) for row in rows])
    click.echo("\n".join(["", *aligned(grid, left=words), ""]))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        if not math.isfinite(value):
            return "-"
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value or ""))


def _state(expert: ExpertStats) -> str:
    if expert.retired:
        return "retired"
    marks = ["failing" * expert.failing, "silent" * expert.silent or "asleep" * expert.asleep]
    marks += [f"cap {expert.cap:g}" * (expert.cap < 1), expert.standing]
    return ", ".join(filter(None, marks))


def _facts(pool: pb.Pool) -> list[str]:
    facts = [f"rule {pool.rule}", *(f"{name} {value:g}" for name, value in pool.params.items())]
    facts += [f"{pool.loss} loss"] * bool(pool.loss) + [f"wait {pool.wait:g} s"] * bool(pool.wait)
    facts += [f"missing {name} costs {cost:g}" for name, cost in sorted(pool.costs.items())]
    shares = {name: getattr(pool, name) for name in ("confidence", "threshold", "follow")}
    return facts + [f"{name} {share:g}" for name, share in shares.items() if share]


def print_stats(pool: pb.Pool, stats: Stats) -> None:
    click.echo(printable(f"{pool.name}: {', '.join(_facts(pool))}"))
    if stats.experts:
        experts = sorted(stats.experts.items(), key=lambda item: -item[1].weight)
        print_table(
            ["expert", "weight", "mean loss", "recent", "regret", "events", ""],
            (
                (name, e.weight, e.loss, e.recent_loss, e.regret, e.count, _state(e))
                for name, e in experts
            ),
        )
    if stats.arms:
        states = {stats.leader: "leader"} | {stats.winner: "winner"}
        states |= {name: "retired" for name, arm in stats.arms.items() if arm.retired}
        print_table(
            ["arm", "share", "decisions", "value", "95% low", "95% high", ""],
            (
                (name, a.share, a.count, a.value, a.low, a.high, states.get(name, ""))
                for name, a in stats.arms.items()
            ),
        )
    if stats.verdict:
        click.echo(printable(f"Verdict: {stats.verdict}."))
    if stats.classes:
        print_table(
            ["class", "outcomes", "precision", "recall"],
            ((name, c.count, c.precision, c.recall) for name, c in stats.classes.items()),
        )
    if stats.covered:
        headings = ["level", "outcomes at or below"] if pool.quantiles else ["interval", "covered"]
        print_table(headings, stats.covered.items())
    regret = "estimated regret" if stats.arms else "regret"
    click.echo(f"Mean loss {_cell(stats.loss)}, {regret} {_cell(stats.regret)}.")
    if math.isfinite(stats.recent_loss):
        plain = f", against {_cell(stats.recent_mean_loss)} for the plain mean"
        known = math.isfinite(stats.recent_mean_loss)
        click.echo(f"Recent loss {_cell(stats.recent_loss)}{plain * known}.")
    if math.isfinite(stats.accuracy):
        click.echo(f"Right on {stats.accuracy:.1%} of its answers; answers {stats.coverage:.1%}.")
    for name, expert in stats.experts.items():
        if expert.failures:
            click.echo(
                f"{_cell(name)} failed on {expert.failures:,} batches: {_cell(expert.last_failure)}"
            )
    if stats.correction:
        click.echo(f"Correction {_cell(stats.correction)}, added to the weighted advice.")
    for label, guarantee in (("Proven bound", stats.bound), ("Certificate", stats.certificate)):
        if guarantee:
            click.echo(f"{label} {_cell(guarantee.value)}: {guarantee.statement}")
    counts = {field.name: getattr(stats, field.name) for field in pb.Counts.DESCRIPTOR.fields}
    shown = [f"{n:,} {name}" for name, n in counts.items() if n or name in ("pending", "resolved")]
    click.echo(f"Counts: {', '.join(shown)}.")
    if stats.backlog:
        click.echo(f"Stream: {stats.backlog:,} unread, the oldest {stats.lag:.1f} s old.")
    for note in stats.notes:
        click.echo(printable(note))


def review_columns(events: Sequence[Event], pool: pb.Pool) -> dict[str, list[Any]]:
    """A row for each event, with an empty outcome for a person to fill in."""
    rows = []
    for event in events:
        row: dict[str, Any] = {"id": event.id, "outcome": None}
        for name, value in event.features.items():
            shown = f"{len(value):,} bytes" if isinstance(value, bytes) else value
            row[f"{name} (feature)" if name in row else name] = shown
        for name, advice in event.advice.items():
            if isinstance(advice, list) and pool.quantiles:
                shown_at = sorted({0, len(advice) // 2, len(advice) - 1})
                quantiles = (f"{pool.quantiles[at]:g}: {advice[at]:.6g}" for at in shown_at)
                row[f"{name} says"] = ", ".join(quantiles)
            elif isinstance(advice, list):
                chance, label = max(zip(advice, pool.classes, strict=True))
                row[f"{name} says"] = f"{label} {chance:.0%}"
            else:
                row[f"{name} says"] = advice
        rows.append(row)
    headings = dict.fromkeys(["id", "outcome", *(name for row in rows for name in row)])
    return {name: [row.get(name) for row in rows] for name in headings}
