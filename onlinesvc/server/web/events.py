"""What the dashboard shows of one event: what was so at its time."""

from typing import Any

import numpy as np

from onlinesvc.api.messages import write
from onlinesvc.core.types import Floats
from onlinesvc.engine.lookup import Event
from onlinesvc.engine.plan import Plan
from onlinesvc.server.web.views import first_rows, scalars
from onlinesvc.v1 import service_pb2 as pb

_ROUNDING = 1e-6  # a ticket keeps its weights to seven digits
_TEXT = 200  # characters of a feature


def event_view(plan: Plan, found: Event) -> dict[str, Any]:
    """For classes and arms, the advice shown is what each expert gave to the one served.

    For quantiles it is a list.
    """
    event = write(pb.Event(), found)
    served, weights, advice = event.prediction, np.array(event.weights), np.array(event.advice)
    if abs(weights.sum() - 1) < 10 * _ROUNDING:  # or rounding would show in large values
        weights /= weights.sum()
    answer = served.values[0] if served.values else served.labels[0]
    chances = dict(zip(served.classes, served.probabilities, strict=False))
    chances |= zip(event.arms, event.distribution, strict=True)
    option = max(chances, key=chances.__getitem__) if any(served.unsure) else answer
    probability = (
        chances[str(option)] if served.classes else max(served.probabilities, default=None)
    )
    advice_is, drawn, correction = "Advice", bool(plan.settings.arms), 0.0
    estimates = drawn and plan.settings.rule != "exp4"  # which are not averaged
    if served.quantiles:
        advice = advice.reshape(len(weights), len(served.levels))
    elif plan.shape.options and len(weights):
        advice = advice.reshape(len(weights), -1)  # as many options as there were then
        # An arm that was retired and added again has two columns, and one of them is zero.
        columns = plan.task.option_names[: advice.shape[1]] == option
        advice_is = f"{'Estimated reward' if estimates else 'Probability'} of {option}"
        votes = np.eye(advice.shape[1])[advice.argmax(axis=1)] if served.classes else advice
        if served.classes and _was_drawn(plan, probability, weights @ votes[:, columns]):
            advice, advice_is, drawn = votes, f"Vote for {option}", True
            chances = dict(zip(served.classes, weights @ votes, strict=True))
            probability = chances[str(option)]
        advice = advice[:, columns].sum(axis=1)
    elif len(weights):
        correction = _correction(served.values[0], weights, advice)
    experts = [
        {"name": event.experts[row], "advice": advice[row], "weight": weights[row]}
        for row in np.argsort(-abs(weights), stable=True).tolist()
    ]
    likeliest = sorted(chances.items(), key=lambda item: -item[1])
    outcome = event.WhichOneof("outcome")
    asleep = [name for name, slept in zip(served.experts, served.asleep, strict=True) if slept]
    return scalars(event) | {
        "task": plan.task.name,
        "answer": answer,
        "unsure": any(served.unsure),
        "review": any(served.review),
        "drawn": drawn,
        "probability": probability,
        "chances": first_rows([{"name": name, "probability": p} for name, p in likeliest]),
        "outcome": getattr(event, outcome) if outcome else None,
        "earlier": [*event.revised_values, *event.revised_labels],
        "experts": first_rows(experts),
        "advice_is": advice_is,
        "weighted": None if estimates else weights @ advice,
        "correction": correction,
        "levels": served.levels[:],
        "quantiles": served.quantiles[:],
        "intervals": np.reshape(served.intervals, (-1, 2)),
        "asleep": first_rows(asleep),
        "features": first_rows(_features(event.features)),
    }


def _was_drawn(plan: Plan, probability: float | None, backing: Floats) -> bool:
    """A drawn class is served as a certainty. The pool may have had another rule then."""
    return probability == 1 and (
        plan.learner.setup.randomized
        or (plan.config.original.rule != plan.settings.rule and backing.sum() < 1 - _ROUNDING)
    )


def _correction(value: float, weights: Floats, advice: Floats) -> float:
    added = float(value - weights @ advice)
    rounding = _ROUNDING * np.ptp(advice) + 1e-14 * abs(advice).max()
    return added if abs(added) > rounding else 0.0


def _features(features: pb.PredictRequest) -> list[dict[str, Any]]:
    values: dict[str, Any] = dict(zip(features.number_names, features.numbers, strict=True))
    values |= zip(features.text_names, (text[:_TEXT] for text in features.texts), strict=True)
    values |= zip(features.blob_names, (f"{len(b):,} bytes" for b in features.blobs), strict=True)
    return [{"name": name, "value": value} for name, value in values.items()]
