"""Putting rows in the order in which they happened."""

import numpy as np

from onlinesvc.core.learner import Ints
from onlinesvc.errors import InvalidInput
from onlinesvc.tables import Table, time_orders


def number_rounds(table: Table, name: str) -> Ints:
    """Each row's round, counted in order of time wherever the labels tell it."""
    codes, labels = table.codes(name)
    if (codes < 0).any():
        raise InvalidInput(f"{table.where(int(codes.argmin()), name)}: every row needs a round")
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
    values, faults = table.readable_numbers(name)
    if not faults and (not adjacent or (np.diff(values) <= 0).all()):
        return np.unique(values, return_inverse=True)[1]
    if not adjacent:
        _check_one_order(table, name, codes, labels)
    return codes  # weeks 51, 52, 1, 2 are in order as they stand


def _check_one_order(table: Table, name: str, codes: Ints, labels: list[str]) -> None:
    """Labels that are mere words can be ordered only if each series runs through them alike."""
    steps = np.diff(codes)
    firsts = np.unique(codes, return_index=True)[1][1:]
    stray = firsts[steps[firsts - 1] != 1]
    if len(stray):
        raise InvalidInput(
            f'{table.where(int(stray[0]), name)}: it is unclear when round "'
            f'{labels[codes[stray[0]]]}" came; sort the rows by time, or use numbers or dates'
        )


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
