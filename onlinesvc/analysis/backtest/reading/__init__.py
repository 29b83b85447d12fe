"""From a user's table or arrays to a `History`: what each column is, and when each row happened.

It imports `tables`, the core's types, and of `backtest` only `history`, `calendar` and `columns`.
"""

from onlinesvc.analysis.backtest.reading.events import read_history

__all__ = ["read_history"]
