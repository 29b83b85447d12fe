"""Advice far from the rest is left out, unless its expert has been right with such advice before.

So a glitch moves no prediction, and one who alone foresees rare, huge events is soon followed.
An expert's credit is the distance from the centre, in scales, on which it was right, less that on
which it was wrong.
"""

from onlinesvc.core.compiler import jitable
from onlinesvc.core.method import Event
from onlinesvc.core.types import Floats

FENCE = 10.00001  # scales from the centre; off the ties that round numbers would make
SAVINGS = 8.0  # times its distance that a run of luck can earn: as many misses spend it


@jitable
def follow(credit: Floats, event: Event, centre: float, scale: float, weights: Floats) -> None:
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
def settle(credit: Floats, errors: Floats, awake: Floats, centre: float) -> None:
    """Given the errors of the experts and of the centre. An outcome halfway earns nothing."""
    for i in range(len(credit)):
        distance = abs(errors[i] - centre)
        if distance > FENCE and awake[i]:
            earned = credit[i] + max(distance - 2 * abs(errors[i]), -distance)
            credit[i] = max(0.0, min(earned, max(credit[i], SAVINGS * distance)))
