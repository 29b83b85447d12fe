"""What a live pool counts for its operators: recent losses, the plain mean's, and challengers.

A replay has all its events at hand, so it keeps none of this: its vectors are empty.
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core import losses
from onlinesvc.core.compiler import jitable
from onlinesvc.core.loop import Setup
from onlinesvc.core.method import Answer, Event
from onlinesvc.core.tally import share, shares
from onlinesvc.core.types import Floats, Summary
from onlinesvc.core.vectors import argmax, largest

SPAN, LONGEST = 500.0, 20_000.0  # recent events: a hundredth of all, within these
WEIGHT_SPAN = 50.0
RUN = 0.95  # the decay of a running sum of differences, whose squares allow for autocorrelation
DEVIATIONS = 3.3  # for a verdict; more than the usual 2, since people look again and again


class Losses(NamedTuple):
    """Each is a sum, and then a fading sum. A key has these too."""

    events: Floats
    ours: Floats
    mean: Floats  # of the plain mean of the advice
    answered: Floats  # events whose label was not "unsure", by importance
    right: Floats

    @classmethod
    def start(cls, watched: bool) -> "Losses":
        return cls(*np.zeros((5, 2 * watched)))


class Experts(NamedTuple):
    """Fading sums for each, over the events in which it was awake."""

    weights: Floats
    counts: Floats
    losses: Floats
    charged: Floats  # the pool's loss
    # Of its loss less that of whoever led then, by `weights`, with a longer memory:
    compared: Floats
    differences: Floats
    squares: Floats
    run: Floats  # the latest differences, less their mean
    run_squares: Floats

    @classmethod
    def start(cls, experts: int) -> "Experts":
        return cls(*np.zeros((9, experts)))


@jitable
def mean_loss(event: Event, caps: Floats, outcome: float, point: Floats) -> float:
    """Of the plain mean of the experts with no cap. `point` is space to work in."""
    for option in range(len(point)):
        summed = count = 0.0
        for i in range(len(event.awake)):
            counted = event.awake[i] if not len(caps) or caps[i] == 1 else 0.0
            summed, count = summed + counted * event.advice[option, i], count + counted
        if not count:
            return math.nan
        point[option] = summed / count
    return losses.value(event.loss, point, outcome)


@jitable
def is_right(prediction: Floats, outcome: float, setup: Setup) -> float:
    """1 or 0; NaN if the pool would be unsure, or has no classes."""
    if not len(setup.costs) or largest(prediction) < setup.confidence:
        return math.nan
    return 1.0 if _label(prediction, setup) == outcome else 0.0


@jitable
def _label(prediction: Floats, setup: Setup) -> int:
    """The class that the pool answers with. A tie under costs goes to the first."""
    if setup.threshold:
        return 1 if prediction[1] >= setup.threshold else 0
    label = 0
    for option in range(len(prediction)):
        if prediction[option] * setup.costs[option] > prediction[label] * setup.costs[label]:
            label = option
    return label


@jitable
def count(state: Losses, ours: float, mean: float, right: float, importance: float) -> None:
    answered, keep = 0.0 if math.isnan(right) else importance, _keep(state)
    _add(state.events, 1.0, keep)
    _add(state.ours, ours, keep)
    _add(state.mean, ours if math.isnan(mean) else mean, keep)
    _add(state.answered, answered, keep)
    _add(state.right, answered if right == 1 else 0.0, keep)


@jitable
def compare(state: Experts, overall: Losses, event: Event, answer: Answer, ours: float) -> None:
    keep = _keep(overall)
    for i in range(len(event.awake)):
        state.weights[i] += (answer.weights[i] - state.weights[i]) / WEIGHT_SPAN
        if event.awake[i]:
            state.counts[i] = keep * state.counts[i] + 1
            state.losses[i] = keep * state.losses[i] + event.losses[i]
            state.charged[i] = keep * state.charged[i] + ours
    leader, keep = argmax(state.weights), 1 - 1 / LONGEST
    for i in range(len(event.awake) if event.awake[leader] else 0):
        if event.awake[i]:
            difference = event.losses[i] - event.losses[leader]
            state.compared[i] = keep * state.compared[i] + 1
            state.differences[i] = keep * state.differences[i] + difference
            state.squares[i] = keep * state.squares[i] + difference * difference
            surprise = difference - state.differences[i] / state.compared[i]
            state.run[i] = RUN * state.run[i] + surprise
            state.run_squares[i] = keep * state.run_squares[i] + state.run[i] * state.run[i]


@jitable
def span(events: float) -> float:
    """How many of so many events are recent."""
    return min(max(events / 100, SPAN), LONGEST)


@jitable
def _keep(state: Losses) -> float:
    return 1 - 1 / span(state.events[0])


@jitable
def _add(sums: Floats, value: float, keep: float) -> None:
    sums[0], sums[1] = sums[0] + value, keep * sums[1] + value


def with_losses(summary: Summary, state: Losses, events: float) -> Summary:
    """A pool from release 0.1.0 has learned more `events` than were watched."""
    if not len(state.events):
        return summary
    watched, recent = state.events.tolist()
    return summary._replace(
        mean_loss=share(state.mean[0], watched) if watched == events else np.nan,
        recent_loss=share(state.ours[1], recent),
        recent_mean_loss=share(state.mean[1], recent),
        accuracy=share(state.right[0], state.answered[0]),
    )


def with_experts(summary: Summary, state: Experts) -> Summary:
    if not len(state.counts):
        return summary
    own, ours = shares(state.losses, state.counts), shares(state.charged, state.counts)
    variance = np.maximum(state.squares, (1 - RUN * RUN) * state.run_squares)
    # Each was compared with whoever led at the time, and so was the one that leads now.
    leader, compared = summary.weights.argmax(), np.maximum(state.compared, 1)
    behind, error = state.differences / compared, np.sqrt(variance) / compared
    ahead = behind[leader] - behind
    standings = np.sign(ahead) * (np.abs(ahead) > DEVIATIONS * (error + error[leader]))
    # The evidence may be old, so the recent losses must agree.
    lately = ours - own
    standings *= standings == np.sign(lately - lately[leader])
    standings[state.counts == 0] = np.nan
    return summary._replace(standings=standings, recent=np.array((own, ours)).T)
