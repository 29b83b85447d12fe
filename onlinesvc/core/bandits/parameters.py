"""Checks of the parameters that bandit rules share."""

from onlinesvc.errors import InvalidInput

HORIZON = 100_000.0


def check_between(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InvalidInput(f'parameter "{name}" must be from {low:g} to {high:g}, not {value:g}')


def check_horizon(horizon: float) -> None:
    check_between("horizon", horizon, 1, 1e15)
