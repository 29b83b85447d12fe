"""Reading stored events back as the learner takes them."""

import numpy as np

from onlinesvc.core.types import Events, Floats, Ints, Served
from onlinesvc.engine import amendments, vocabulary
from onlinesvc.engine.batch import pick
from onlinesvc.engine.head import Past
from onlinesvc.engine.pages import KEYS, Pages
from onlinesvc.engine.places import SLOTS
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.engine.tickets import Tickets


def recall(
    plan: Plan, records: Records, pages: Pages, past: Past, places: Ints, amended: int
) -> tuple[Tickets, Events, Served]:
    """With advice that came later, a bandit's features, and amendments before page `amended`."""
    tickets = pages.tickets(places, plan.learner_tickets)
    if past.has_later_advice:
        amendments.fill_advice(records, places, tickets)
    events, served = tickets.for_learner(plan.recleaned)
    if plan.reads_features:
        slots, values = _features(records, pages, places)
        slots[slots >= tickets.rows["slots"][:, None]] = -1  # added since the event was served
        events = events._replace(slots=slots, values=values)
    if amended and places.min() < amended * SLOTS:
        served = served._replace(prediction=served.prediction.copy())  # the tickets keep theirs
        amendments.apply(records, places, served, amended)
    return tickets, events, served


def _features(records: Records, pages: Pages, places: Ints) -> tuple[Ints, Floats]:
    known, keys = vocabulary.read(records), pages.texts(KEYS, places)
    runs = [
        (rows, *vocabulary.slots_of(known, features, pick(keys, rows)))
        for rows, features in pages.features(places)
    ]
    shape = len(places), max((slots.shape[1] for _, slots, _ in runs), default=0)
    slots, values = np.full(shape, -1), np.zeros(shape)
    for rows, some, numbers in runs:
        slots[rows, : some.shape[1]], values[rows, : some.shape[1]] = some, numbers
    return slots, values
