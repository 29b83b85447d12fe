"""Advice far from the rest is left out, unless its expert has been right with such advice before.

So a glitch moves no prediction, and one who alone foresees rare, huge events is soon followed.
An expert's credit is the distance from the centre, in scales, on which it was right, less that on
which it was wrong.
"""

from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.method import Event
from onlinesvc.core.types import Floats

FENCE = 10.00001  # scales from the centre; not 10, on which round numbers would land exactly
MAX_CREDIT = 8.0  # times the distance of the advice, so 8 misses undo any run of hits


@reduction
def outvoted(prior: Floats, distances: Floats, usual: float) -> bool:
    """Whether most experts are far further from the centre than usual, so it is the outlier."""
    majority = 0.0
    for i in range(len(prior)):
        outside = 1.0 if distances[i] > FENCE * usual else 0.0
        majority += prior[i] * (outside - 0.5 - 1e-9)  # a tie is no majority, even after rounding
    return majority > 0


@reduction
def two_camps(awake: Floats, weights: Floats, distances: Floats, fence: float, new: bool) -> bool:
    """Whether those beyond the fence are too many to be called outliers.

    They must be half of the experts, with a third of the weight. In a `new` series, where the
    fence is only a guess, half or more of the experts is enough.
    """
    surplus = support = 0.0
    for i in range(len(awake)):
        outside = 1.0 if distances[i] > fence else 0.0
        surplus += awake[i] * (outside - 0.5)
        support += weights[i] * (outside - 1 / 3)
    return surplus >= 0 if new else surplus == 0 and support > 0


@jitable
def follow_credited(
    credit: Floats, event: Event, centre: float, scale: float, weights: Floats
) -> None:
    """Move weight to outlying advice: none after one success at its distance, and all after two."""
    trust, trusted = event.scratch[0], 0.0
    for i in range(len(weights)):
        distance = abs(event.advice[0, i] - centre) / scale
        trust[i] = 0.0
        if credit[i] > distance > FENCE and event.awake[i]:
            trust[i] = min(credit[i] / distance - 1, 1.0)
            trusted += trust[i]
    if trusted:
        for i in range(len(weights)):
            weights[i] = weights[i] * max(1 - trusted, 0.0) + trust[i] / max(trusted, 1.0)


@jitable
def update_credit(credit: Floats, errors: Floats, awake: Floats, centre: float) -> None:
    """Given the errors of the experts and of the centre. An outcome halfway earns nothing."""
    for i in range(len(credit)):
        distance = abs(errors[i] - centre)
        if distance > FENCE and awake[i]:
            earned = credit[i] + max(distance - 2 * abs(errors[i]), -distance)
            credit[i] = max(0.0, min(earned, max(credit[i], MAX_CREDIT * distance)))
