"""The parameters of a rule: the values that each may take, and the check of those given."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

from onlinesvc.errors import InvalidInput, hint


class Range(NamedTuple):
    """The values that a parameter may take, ends included."""

    low: float
    high: float


def checked(
    rule: str, params: Mapping[str, float], ranges: Mapping[str, Range]
) -> dict[str, float]:
    """`params` as floats, or `InvalidInput` for the first that is unknown or out of range."""
    for param, value in params.items():
        if param not in ranges:
            raise InvalidInput(
                f'rule "{rule}" has no parameter "{param}"{hint(param, ranges)}: '
                f"it takes {', '.join(ranges) or 'none'}"
            )
        low, high = ranges[param]
        if not (isinstance(value, Real) and low <= float(value) <= high):
            raise InvalidInput(
                f'"{param}" of rule "{rule}" must be from {low:.12g} to {high:.12g}, not {value!r}'
            )
    return {param: float(value) for param, value in params.items()}
