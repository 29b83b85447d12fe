"""Putting rows in the order in which they happened."""

import numpy as np

from onlinesvc.analysis.tables import Table, time_orders
from onlinesvc.core.learner import Ints
from onlinesvc.errors import InvalidInput


def number_rounds(table: Table, name: str, rows: Ints) -> Ints:
    """The round of each of these rows, counted in order of time wherever the labels tell it."""
    codes, labels = table.codes(name)
    if (codes[rows] < 0).any():
        raise InvalidInput(f"{table.where(rows[codes[rows].argmin()], name)}: the round is missing")
    used, firsts, codes = np.unique(codes[rows], return_index=True, return_inverse=True)
    by_appearance = np.argsort(firsts)
    codes, labels = np.argsort(by_appearance)[codes], [labels[i] for i in used[by_appearance]]
    adjacent = bool((np.diff(codes) >= 0).all())
    orders = time_orders(labels)
    if adjacent and any((np.diff(order) >= 0).all() for order in orders):
        return codes
    if orders and all(np.array_equal(order, orders[0]) for order in orders):
        return orders[0][codes]
    for order in orders:
        if adjacent and (np.diff(order) < 0).all():  # newest first
            return order[codes]
    if orders:
        raise InvalidInput(
            f'{table.source}, column "{name}": the rows are out of order, and dates such as '
            f'"{labels[0]}" may have the day or the month first; write them as 2024-01-31'
        )
    values = table.readable_numbers(name)[0][rows]
    if not np.isnan(values).any() and (not adjacent or (np.diff(values) <= 0).all()):
        return np.unique(values, return_inverse=True)[1]
    # Weeks 51, 52, 1 are in order as they stand. Words are if each new one follows the last.
    for first in np.sort(firsts)[1:] if not adjacent else ():
        if codes[first] != codes[first - 1] + 1:
            raise InvalidInput(
                f"{table.where(rows[first], name)}: it is unclear when round "
                f'"{labels[codes[first]]}" came; sort the rows by time, or use numbers or dates'
            )
    return codes


def doubts_about_order(table: Table, dates: list[str]) -> list[str]:
    """What a column of dates says against taking the rows one by one, from the top."""
    if len(dates) != 1:  # a date and a time of day say nothing apart
        return []
    codes, labels = table.codes(dates[0])
    orders = time_orders(labels) if labels else []
    advice = f'Give "{dates[0]}" as the round'
    if orders and not any((np.diff(order[codes[codes >= 0]]) >= 0).all() for order in orders):
        return [f"The rows are not in order of time, so the result may flatter. {advice}."]
    if len(labels) < (codes >= 0).sum():
        return [f"Rows of one date learn from each other's outcomes. {advice} if they must not."]
    return []
