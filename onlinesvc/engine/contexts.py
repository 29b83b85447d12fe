"""Giving a bandit's learner the features of its events."""

import numpy as np

from onlinesvc.core.bandits.context import inputs
from onlinesvc.core.types import Events, Ints
from onlinesvc.engine import vocabulary
from onlinesvc.engine.batch import pick
from onlinesvc.engine.pages import KEYS, Pages
from onlinesvc.engine.records import Records
from onlinesvc.engine.tickets import Tickets


def room_for(size: int, most: int) -> int:
    """Slots are added some at a time, since each change of shape takes a checkpoint."""
    step = 4 if size <= inputs.NARROW else size // 8
    return min(-(-size // step) * step, most)


def recalled(
    records: Records, pages: Pages, places: Ints, tickets: Tickets, events: Events
) -> Events:
    """Stored events, with the slots that their features had when they were served."""
    known, keys = vocabulary.read(records), pages.texts(KEYS, places)
    runs = [
        (rows, *vocabulary.slots_of(known, features, pick(keys, rows)))
        for rows, features in pages.features(places)
    ]
    shape = len(places), max((slots.shape[1] for _, slots, _ in runs), default=0)
    slots, values = np.full(shape, -1), np.zeros(shape)
    for rows, some, numbers in runs:
        slots[rows, : some.shape[1]], values[rows, : some.shape[1]] = some, numbers
    slots[slots >= tickets.rows["slots"][:, None]] = -1
    return events._replace(slots=slots, values=values)
