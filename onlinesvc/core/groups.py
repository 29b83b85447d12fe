"""Ways to take the events of a batch so that different series move in step."""

from collections.abc import Iterator

import numpy as np

from onlinesvc.core.learner import Ints


def distinct(of_event: Ints, series: int) -> bool:
    """Whether the first event is of the first series, and so on to the last of both."""
    return len(of_event) == series and bool((of_event[1:] > of_event[:-1]).all())


def blocks(of_event: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Some series, and equally many next events of each, (events, series), until none is left.

    Each block halves the most that any series has left, so even very uneven counts take few.
    """
    order, counts = np.argsort(of_event, kind="stable"), np.bincount(of_event)
    ends = counts.cumsum()
    while most := counts.max():
        series = (counts > most // 2).nonzero()[0]
        left = counts[series]
        length = left.min()
        yield series, order[ends[series] - left + np.arange(length)[:, None]]
        counts[series] = left - length


def waves(of_event: Ints) -> Iterator[Ints]:
    """Every series' first event, then every series' second, and so on."""
    order, counts = np.argsort(of_event, kind="stable"), np.bincount(of_event)
    turns = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return iter(np.split(order[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1]))


def latest(of_event: Ints, limits: Ints) -> Ints:
    """For each event, the last one of its series that comes before its limit; or -1."""
    order, bases = np.argsort(of_event, kind="stable"), of_event * len(of_event)
    places = np.searchsorted(bases[order] + order, bases + limits) - 1
    return np.where((places >= 0) & (of_event[order[places]] == of_event), order[places], -1)
