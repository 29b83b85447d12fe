"""Serving and learning a stretch of a pool's past again, in the order in which it happened."""

import numpy as np

from onlinesvc.core.schedule import Schedule
from onlinesvc.core.types import Bools, Events, Ints, Served, State
from onlinesvc.engine import amendments, review
from onlinesvc.engine.head import Head, Moment, Span
from onlinesvc.engine.keys import KeyStates
from onlinesvc.engine.ledger import OPENS_BATCH, Entries, Stage
from onlinesvc.engine.pages import KEYS, Pages
from onlinesvc.engine.places import SLOTS
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.queues import Queue
from onlinesvc.engine.recalling import recall
from onlinesvc.engine.records import Records


def replay(
    plan: Plan, records: Records, pages: Pages, head: Head, state: State, start: Moment, end: Moment
) -> State:
    """The state at `end`, from that at `start`. Keys and amendments are written to `records`."""
    places, entries = _events(plan, records, pages, start, end)
    if not len(places):
        return state
    first_page = start.page if plan.task.serves_again else 0
    tickets, events, served = recall(plan, records, pages, head.past, places, first_page)
    ranks = entries["learned_as"]
    learned = np.flatnonzero((ranks > start.learned) & (ranks <= end.learned))
    learned = learned[np.argsort(ranks[learned])]
    opening = ranks[learned[entries["flags"][learned] & OPENS_BATCH > 0]] - 1
    batches = np.union1d(opening, [start.learned])  # how many were learned before each

    # When each is served again, as a count of learned events; never, for a bandit's choices.
    clocks = np.full(len(places), np.inf)
    if plan.task.serves_again:
        earlier = places < start.page * SLOTS
        clocks[~earlier] = np.fmax(tickets.rows["learned_before"][~earlier], start.learned)
        # One that was served under another form of the rule is served just before it is learned.
        lacking = earlier & np.isnan(served.parts[:, :1]).any(axis=1)
        clocks[lacking] = batches[np.searchsorted(batches, ranks[lacking]) - 1]
        clocks[~(tickets.awake() & plan.uncapped).any(axis=1)] = np.inf

    # What is served needs keeping if it is learned later, or no later pass would serve it.
    amended = np.isfinite(clocks)
    amended[learned] &= places[learned] < head.past.start.page * SLOTS
    outcomes = plan.task.scaled(entries["outcome"])
    learned = learned[plan.learnable(outcomes[learned])]

    rows = np.argsort(clocks, kind="stable")  # the loop serves its table from the top
    position = np.empty_like(rows)
    position[rows] = np.arange(len(rows))
    order = _schedule(clocks[rows], batches, ranks[learned], position[learned])
    keys = pages.texts(KEYS, places[rows]) if head.counts.keys else []
    keyed = KeyStates(plan, records, head, state, keys) if any(keys) else None
    importance = review.importance_of(plan, tickets)
    draws = plan.draws(start.predicted, len(rows))
    run = plan.learner.begin(
        state,
        Events._make(None if part is None else part[rows] for part in events),
        order,
        keys=keyed.keys if keyed else None,
        draws=draws,
        outcomes=outcomes[rows],
        importance=None if importance is None else importance[rows],
        served=Served._make(part[rows] for part in served),
    ).advance()
    if keyed:
        keyed.save(run.key_rows, order.order)
    again = Served._make(part[position[amended]] for part in run.served)
    amendments.write(records, places[amended], again)
    return run.state


def _events(
    plan: Plan, records: Records, pages: Pages, start: Moment, end: Moment
) -> tuple[Ints, Entries]:
    """Those that were served or learned in the stretch, and may still matter, by place."""
    ended = Queue(records, "r", Span(start.ended, end.ended)).peek(start.ended, end.ended)
    served = np.arange(start.page, end.page if plan.task.serves_again else 0)
    places, entries = pages.scan(np.union1d(ended // SLOTS, served).tolist())
    ranks = entries["learned_as"]
    wanted: Bools = (ranks > start.learned) & (ranks <= end.learned)
    if len(served):
        open_ = (ranks > end.learned) | (np.isnan(ranks) & (entries["stage"] != Stage.FORGOTTEN))
        wanted |= open_ & (places >= start.page * SLOTS)
    return places[wanted], entries[wanted]


def _schedule(clocks: np.ndarray, batches: np.ndarray, ranks: np.ndarray, order: Ints) -> Schedule:
    """A round begins wherever an event was served, or a batch was learned."""
    clocks = clocks[np.isfinite(clocks)]
    starts = np.union1d(clocks, batches)
    served = np.append(np.searchsorted(clocks, starts), len(clocks))
    learned = np.append(np.searchsorted(ranks, starts, "right"), len(ranks))
    return Schedule(served, served, learned, order)
