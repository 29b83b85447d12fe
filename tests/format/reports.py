"""What is asked of the fixtures of format 2 and later, once they have carried on.

Each figure has a name, so a later release may report more of them.
"""

from dataclasses import asdict

import numpy as np
import pytest

from onlinesvc import Refused
from onlinesvc.engine import history, keys
from onlinesvc.engine.transactions import Transactions
from tests.format import spellings
from tests.format.script import scripted, serve

# Times, words, and what depends on how soon a worker starts.
_LEFT_OUT = {"time", "learned_time", "last_advice", "lag", "notes", "verdict", "statement"}
_LEFT_OUT |= {"leader", "standing", "asleep", "failed", "failing", "failures"}
_LEFT_OUT |= {"last_failure", "last_failure_time"}


def report(svc, store):
    found = {
        "spellings": _spellings(svc.pool("spellings")),
        "actuals": _actuals(svc.pool("targets")),
        "revisions": _revisions(svc.pool("corrected")),
    }
    for pool in scripted(svc):
        found[pool.name] = one = Transactions(store, pool.name).run(_dashboard, writes=False)
        export = {name: [len(it), it[0], it[-8], it[-1]] for name, it in pool.export().items()}
        one |= {"export": export, "event": asdict(pool.event(22))}
        one |= {"stats": asdict(pool.stats()), "north": asdict(pool.stats("north"))}
        # Learning again reads the checkpoints, the undo logs and the old tickets.
        one["retracted"] = pool.retract([20]).statuses
        pool.settle()
        one["afterwards"] = [*serve(pool, range(40, 43)), pool.stats().loss]
    with pytest.raises(Refused, match="reaches back"):
        svc.pool("source").observe([0], np.ones((1, 2)), [1])
    return dict(_figures(found))


def _spellings(pool):
    statuses = pool.feedback_many(spellings.PENDING, range(len(spellings.PENDING))).statuses
    return [statuses, *(asdict(pool.stats(key)) for key in spellings.KEYS)]


def _actuals(pool):
    statuses = pool.actuals(at=[10, 11], outcomes=[0.5, 0.25], keys=["north"] * 2).statuses
    serve(pool, [73])  # its actual has been waiting
    return statuses


def _revisions(pool):
    statuses = [pool.feedback(380, 0.875, revise=name).status for name in ("first", "third")]
    statuses += pool.retract([130]).statuses  # in the first segment, and in a sealed run
    pool.settle()
    return [*statuses, *pool.event(380).revised_from]


def _dashboard(pool):
    first = history.points(pool)[0]
    weights = np.frombuffer(first.weights, "<f4")
    listed = sorted(keys.listed(pool.records, 0, pool.counts.keys))
    return {"point": [first.resolved, first.loss, first.regret, *weights], "keys": listed}


def _figures(found, path=""):
    """Pairs of a path and a value."""
    if isinstance(found, dict):
        for name, part in found.items():
            if name not in _LEFT_OUT:
                yield from _figures(part, f"{path}/{name}")
    elif isinstance(found, list | tuple | np.ndarray):
        yield from _figures(dict(enumerate(found)), path)
    elif not isinstance(found, bytes):
        yield path, found.item() if isinstance(found, np.generic) else found
