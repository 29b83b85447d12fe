"""From an event's features to the vectors that the reward models read.

Each number, and each category of a text, has a *slot*. Numbers are standardised and categories are
centred, so no scale matters and a gap is 0.
"""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.types import Floats, Ints
from onlinesvc.core.vectors import clip

NARROW = 48  # slots whose products are inputs. Later ones are folded onto them
CLIP = 4.0  # deviations
FENCE = 6.0  # deviations at which a number is cut before it is measured
FIRST = 32  # values that are measured together, before the first fresh start
SPAN = 5000.0  # events in the mean of a category or a product


class Moments(NamedTuple):
    number: Floats  # (slots,), as are the others
    mean: Floats
    squares: Floats  # summed, about the mean


class Scaler(NamedTuple):
    """A number is measured afresh whenever its count has doubled, so a wild value is outlived."""

    seen: Floats
    mean: Floats
    deviation: Floats
    next: Moments
    shares: Floats  # of the events that have each category
    products: Floats  # their means
    events: Floats

    @classmethod
    def start(cls, slots: int) -> "Scaler":
        seen, mean, deviation, shares, *moments = np.zeros((7, slots))
        products = np.zeros(sizes(slots)[2])
        return cls(seen, mean, deviation, Moments(*moments), shares, products, scalar())


class Inputs(NamedTuple):
    """Each begins with a constant 1. With more slots, each only grows at its end."""

    wide: Floats  # every slot
    narrow: Floats
    products: Floats  # the lower triangle of `narrow` times itself
    crossed: Floats  # those, centred


@jitable
def sizes(slots: int) -> tuple[int, int, int]:
    narrow = 1 + min(slots, NARROW)
    return 1 + slots, narrow, narrow * (narrow + 1) // 2


def most_slots(arms: int, numbers: int) -> int:
    """How many slots keep the models of so many arms within so many numbers."""
    each = numbers // arms
    return bisect_right(range(1, each), each, key=lambda slots: _cost(*sizes(slots)))


def _cost(wide: int, narrow: int, products: int) -> int:
    return 6 * wide + narrow + 3 * products


@jitable
def allocate(slots: int) -> Inputs:
    wide, narrow, products = sizes(slots)
    return Inputs(np.empty(wide), np.empty(narrow), np.empty(products), np.empty(products))


@jitable
def measure(scaler: Scaler, slots: Ints, values: Floats) -> None:
    """A slot of -1 is a gap, and a value of NaN marks a category."""
    scaler.events[0] += 1
    rate, moments = 1 / min(scaler.events[0], SPAN), scaler.next
    for slot in range(len(scaler.shares)):
        scaler.shares[slot] *= 1 - rate
    for at in range(len(slots)):
        slot, value = slots[at], values[at]
        if slot >= 0 and math.isnan(value):
            scaler.shares[slot] += rate
        elif slot >= 0:
            scaler.seen[slot] += 1
            early, mean = scaler.seen[slot] <= FIRST, scaler.mean[slot]
            if not early and scaler.deviation[slot]:
                value = mean + clip(value - mean, FENCE * scaler.deviation[slot])
            moments.number[slot] += 1
            step = value - moments.mean[slot]
            moments.mean[slot] += step / moments.number[slot]
            moments.squares[slot] += step * (value - moments.mean[slot])
            if early or 2 * moments.number[slot] >= scaler.seen[slot]:
                scaler.mean[slot] = moments.mean[slot]
                scaler.deviation[slot] = math.sqrt(moments.squares[slot] / moments.number[slot])
                if scaler.seen[slot] >= FIRST:
                    moments.number[slot] = moments.mean[slot] = moments.squares[slot] = 0.0


@jitable
def read(scaler: Scaler, slots: Ints, values: Floats, inputs: Inputs) -> float:
    """Write the inputs. Returns how many features the event has."""
    wide, narrow, products, crossed = inputs
    wide[0], features = 1.0, 0.0
    for slot in range(len(scaler.shares)):
        wide[1 + slot] = -scaler.shares[slot]
    for at in range(len(slots)):
        slot, value = slots[at], values[at]
        if slot >= 0:
            features += 1
            if math.isnan(value):
                wide[1 + slot] += 1
            elif scaler.seen[slot]:
                distance = value - scaler.mean[slot]
                wide[1 + slot] = clip(distance / (scaler.deviation[slot] + 1e-200), CLIP)
    for at in range(len(narrow)):
        narrow[at] = wide[at]
    for at in range(len(narrow), len(wide)):
        sign = 1.0 if (at * 2654435761) & 65536 else -1.0
        narrow[1 + (at - 1) % NARROW] += sign * wide[at]
    start = 0
    for i in range(len(narrow)):
        row = products[start : start + i + 1]
        for j in range(i + 1):
            row[j] = narrow[i] * narrow[j]
        start += i + 1
    for at in range(len(crossed)):
        crossed[at] = products[at] - scaler.products[at]
    return max(features, 1.0)


@jitable
def measure_products(scaler: Scaler, inputs: Inputs, events: float) -> None:
    rate = 1 / min(events + FIRST, SPAN)
    for at in range(1, len(scaler.products)):
        scaler.products[at] += rate * inputs.crossed[at]
