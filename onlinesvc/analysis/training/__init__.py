"""From a table to a validated expert, and a report on it.

It imports `experts.boosting`, `tables`, `charts`, and `offpolicy` for logs of decisions.
"""
