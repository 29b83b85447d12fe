"""Keep a wild outcome from a regressor, which would take thousands of events to recover."""

import math
from dataclasses import dataclass

_WARM_UP = 5  # outcomes
_REACH = 30.0  # widths of the range so far
_FADING = 0.999


@dataclass
class Range:
    """Each outcome that is out of reach doubles the reach, so a lasting change is soon learned."""

    count: int = 0
    low: float = math.inf
    high: float = -math.inf
    stretch: float = 1.0

    def admits(self, outcome: float) -> bool:
        reach = _REACH * self.stretch * (self.high - self.low)
        if (
            self.count >= _WARM_UP
            and reach
            and not self.low - reach <= outcome <= self.high + reach
        ):
            self.stretch *= 2
            return False
        self.count, self.stretch = self.count + 1, max(1.0, self.stretch * _FADING)
        self.low, self.high = min(self.low, outcome), max(self.high, outcome)
        return True
