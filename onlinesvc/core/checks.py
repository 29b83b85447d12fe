"""What advice and outcomes may be."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from onlinesvc.core.losses import FLOOR, PERCENTAGE, Loss
from onlinesvc.core.types import Bools, Floats
from onlinesvc.errors import InvalidEvent, InvalidInput

LARGEST = 1e50  # rules sum fourth powers of errors, and a float ends near 1e308
SUM_TOLERANCE = 0.02  # probabilities rounded to two places pass
_FINITE = f"advice must be finite and at most {LARGEST:g} in size"
_BOUNDED = f"a finite number, at most {LARGEST:g} in size"
_POSITIVE = f"above zero ({1 / LARGEST:g} to {LARGEST:g}), as percentage loss divides by it"


def clean_numbers(advice: Floats) -> Floats:
    """(events, experts), unchanged."""
    sizes = np.abs(advice)
    if np.count_nonzero(sizes <= LARGEST) < sizes.size:  # a NaN comes this way too
        _refuse_first({_FINITE: sizes > LARGEST}, np.isnan(advice))
    return advice


def clean_probabilities(advice: Floats, floored: bool) -> Floats:
    """(events, experts, classes), each summing to 1; if `floored`, for log loss, none is 0."""
    ones = np.ones(advice.shape[-1])
    with np.errstate(invalid="ignore", over="ignore"):
        sums = advice @ ones
    off = np.abs(sums - 1)
    if np.count_nonzero(off <= SUM_TOLERANCE) < off.size or np.count_nonzero(advice < 0):
        missing = np.isnan(advice)
        asleep = missing.all(axis=-1)
        faults = {
            "probabilities must be finite": np.isinf(advice).any(axis=-1),
            "give a probability for every class, or for none": missing.any(axis=-1) & ~asleep,
            "probabilities cannot be negative": (advice < 0).any(axis=-1),
            f"probabilities must sum to 1, within {SUM_TOLERANCE}": off > SUM_TOLERANCE,
        }
        _refuse_first(faults, asleep)
    if floored:
        advice = np.maximum(advice, FLOOR)
    # Summed class by class, so that an event's result does not depend on the rest of its batch.
    return advice / sum(advice.transpose(2, 0, 1))[..., None]  # type: ignore[index,no-any-return]


def clean_quantiles(advice: Floats) -> Floats:
    """(events, experts, levels), each expert's in rising order."""
    if not -LARGEST <= advice.min(initial=0) <= advice.max(initial=0) <= LARGEST:
        missing = np.isnan(advice)
        asleep = missing.all(axis=-1)
        faults = {
            _FINITE: (np.abs(advice) > LARGEST).any(axis=-1),
            "give a quantile for every level, or for none": missing.any(axis=-1) & ~asleep,
        }
        _refuse_first(faults, asleep)
    return np.sort(advice, axis=-1) if (advice[..., 1:] < advice[..., :-1]).any() else advice


def clean_estimates(advice: Floats, eligible: Bools) -> Floats:
    """(events, experts, arms): estimates of rewards, with 0 for the arms that are not eligible."""
    if not advice.shape[1]:
        return advice
    missing = np.isnan(advice) & eligible[:, None]
    asleep = (missing == eligible[:, None]).all(axis=2)
    faults = {
        "estimates of rewards must be finite": np.isinf(advice).any(axis=2),
        "estimate the reward of every eligible arm, or of none": missing.any(axis=2) & ~asleep,
    }
    _refuse_first(faults, np.zeros((len(advice), 1), bool))  # the pool has models of its own
    return np.where(asleep[..., None], np.nan, np.where(eligible[:, None], advice, 0.0))


def refuse_capped_alone(uncapped: Floats) -> None:
    """Given the advice of the experts that have no cap."""
    if (alone := np.isnan(uncapped.reshape(len(uncapped), -1)).all(axis=1)).any():
        reason = "only experts with a cap are awake: one without must advise"
        raise InvalidEvent(int(alone.argmax()), reason)


def rising_shares(name: str, given: Sequence[float], most: int, example: str) -> tuple[float, ...]:
    """The levels of quantiles, or the coverages of intervals."""
    shares = tuple(map(float, given))
    if len(shares) > most:
        raise InvalidInput(f"a pool can have at most {most} {name}, not {len(shares)}")
    for share in shares:
        if not 0 < share < 1:
            raise InvalidInput(f"{name} must be between 0 and 1, as in {example}, not {share:g}")
    for before, after in pairwise(shares):
        if after <= before:
            raise InvalidInput(f"{name} must rise, with no repeats: {after:g} follows {before:g}")
    return shares


def outcome_faults(outcomes: Floats, loss: Loss, options: int) -> dict[int, str]:
    """The rows that cannot be learned, with the reason."""
    if options:
        fit = (outcomes >= 0) & (outcomes < options) & (outcomes == np.floor(outcomes))
        need = f"the index of one of the {options} classes"
    elif loss.kind == PERCENTAGE:
        fit = (outcomes >= 1 / LARGEST) & (outcomes <= LARGEST)
        need = _POSITIVE
    else:
        fit = np.abs(outcomes) <= LARGEST
        need = _BOUNDED
    if np.count_nonzero(fit) == len(fit):
        return {}
    rows = np.nonzero(~fit)[0].tolist()
    return {row: f"the outcome is {outcomes[row]:g}, but must be {need}" for row in rows}


def _refuse_first(faults: dict[str, Any], asleep: Any) -> None:
    found = [
        InvalidEvent(int(places[0, 0]), reason, int(places[0, 1]))
        for reason, wrong in faults.items()
        if wrong.any() and len(places := np.argwhere(wrong))
    ]
    if (empty := asleep.all(axis=1)).any():
        found.append(InvalidEvent(int(empty.argmax()), "every expert is asleep: one must advise"))
    if found:
        raise min(found, key=lambda fault: fault.row)
