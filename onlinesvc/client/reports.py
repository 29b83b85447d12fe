"""What a pool says of itself: its statistics, and single events. The proto explains each field."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from onlinesvc import wire
from onlinesvc.client.results import Choice, Choices, Prediction, Predictions
from onlinesvc.v1 import service_pb2 as pb

Report = TypeVar("Report")


@dataclass(frozen=True)
class Guarantee:
    value: float
    statement: str


@dataclass(frozen=True)
class ExpertStats:
    weight: float
    count: int
    loss: float
    regret: float
    retired: bool
    asleep: bool
    failures: int
    last_failure: str
    last_failure_time: float
    failing: bool
    cap: float
    recent_loss: float
    recent_pool_loss: float
    silent: bool
    last_advice: float
    standing: str


@dataclass(frozen=True)
class ArmStats:
    share: float
    count: int
    value: float
    low: float
    high: float
    retired: bool
    advantage: float
    advantage_low: float
    advantage_high: float


@dataclass(frozen=True)
class ClassStats:
    count: int
    precision: float
    recall: float


@dataclass(frozen=True)
class Stats:
    weights: dict[str, float]  # of the experts; in a bandit pool without any, of the arms
    experts: dict[str, ExpertStats]
    arms: dict[str, ArmStats]
    classes: dict[str, ClassStats]
    leader: str
    winner: str
    verdict: str
    loss: float
    mean_loss: float  # of the plain mean of the advice
    recent_loss: float
    recent_mean_loss: float
    regret: float
    bound: Guarantee | None
    certificate: Guarantee | None
    correction: float
    notes: list[str]
    predicted: int
    pending: int
    held: int
    resolved: int
    expired: int
    duplicates: int
    conflicts: int
    late: int
    waiting: int
    dropped: int
    keys: int
    unsure: int
    asked: int
    revised: int
    retracted: int
    unrecorded: int
    invalid: int
    corrections: int
    relearned: int
    coverage: float
    accuracy: float
    covered: dict[float, float]  # by level of quantiles or intervals
    backlog: int
    lag: float


@dataclass(frozen=True)
class Event:
    id: str
    time: float
    key: str
    state: str
    served: Prediction | Choice
    advice: dict[str, float | list[float]]  # of the experts that were awake
    weights: dict[str, float]  # as they were then
    outcome: float | str | None
    features: dict[str, float | str | bytes]  # if a learner, a bandit or review needs them
    at: str  # the time that it is for
    revised_from: list[float | str | None]  # earlier outcomes, oldest first; None if retracted
    distribution: dict[str, float]  # in a bandit pool: the probability that each arm had


@dataclass(frozen=True)
class Preview:
    events: int
    loss: float
    regret: float
    weights: dict[str, float]


@dataclass(frozen=True)
class Model:
    reference: str  # NAME@HASH
    kind: str
    features: list[str]
    output: str
    classes: list[str]
    learns: bool
    size: int
    time: float

    def __str__(self) -> str:
        return self.reference


def read(kind: type[Report], *messages: Any, **given: Any) -> Report:
    """A report whose other fields have the same names in one of the messages."""
    for field in fields(kind):  # type: ignore[arg-type]
        if field.name not in given:
            source = next(message for message in messages if hasattr(message, field.name))
            value = getattr(source, field.name)
            given[field.name] = value[:] if hasattr(value, "extend") else value
    return kind(**given)


def read_stats(stats: pb.Stats) -> Stats:
    weights = {expert.name: expert.weight for expert in stats.experts}
    return read(
        Stats,
        stats,
        stats.counts,
        weights=weights or {arm.name: arm.share for arm in stats.arms},
        experts={expert.name: read(ExpertStats, expert) for expert in stats.experts},
        arms={arm.name: read(ArmStats, arm) for arm in stats.arms},
        classes={one.name: read(ClassStats, one) for one in stats.classes},
        covered={one.level: one.share for one in stats.covered},
        bound=read(Guarantee, stats.bound) if stats.HasField("bound") else None,
        certificate=read(Guarantee, stats.certificate) if stats.HasField("certificate") else None,
    )


def read_event(event: pb.Event) -> Event:
    reply = event.prediction
    batch = Predictions if reply.values or reply.classes else Choices
    width = len(event.advice) // max(len(event.experts), 1)
    advice = [event.advice[at * width : (at + 1) * width] for at in range(len(event.experts))]
    outcome = event.WhichOneof("outcome")
    return read(
        Event,
        event,
        served=batch([event.id], [reply])[0],
        advice=dict(
            zip(
                event.experts,
                event.advice if reply.values and not reply.quantiles else advice,
                strict=True,
            )
        ),
        weights=dict(zip(event.experts, event.weights, strict=True)),
        distribution=dict(zip(event.arms, event.distribution, strict=True)),
        outcome=getattr(event, outcome) if outcome else None,
        revised_from=[None if it != it else it for it in event.revised_values]
        or [label or None for label in event.revised_labels],
        features={
            name: "" if value == wire.EMPTY_TEXT else value
            for field, heading, _ in wire.FEATURE_KINDS
            for name, value in zip(
                getattr(event.features, heading),
                getattr(event.features, field),
                strict=True,
            )
        },
    )
