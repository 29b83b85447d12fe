"""A store whose clock is set, or is wrong for a moment."""

import pytest

from onlinesvc.engine import upkeep
from onlinesvc.engine.configuring import configure
from onlinesvc.engine.intake import Report, receive
from onlinesvc.engine.pool import creation
from onlinesvc.engine.requests import Outcomes, Request, Status
from onlinesvc.engine.serving import predict
from onlinesvc.engine.settings import Expert, Settings
from onlinesvc.engine.transactions import Transactions
from onlinesvc.store.urls import open_store

YEAR, WAIT = 3.2e7, 1_000


class Unsteady:
    """The clock is `ahead`, and a year more at the call whose number is `glitch`."""

    def __init__(self, glitch):
        self.store, self.glitch, self.calls, self.ahead = open_store("memory://"), glitch, 0, 0
        settings = Settings("p", [Expert("a")], rule="hedge", wait=WAIT)
        self.store.commit("pool:p", None, creation(configure(settings)))

    def __getattr__(self, method):
        def call(*arguments):
            snapshot, self.calls = getattr(self.store, method)(*arguments), self.calls + 1
            return snapshot._replace(
                now=snapshot.now + self.ahead + YEAR * (self.calls == self.glitch)
            )

        return call


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("glitch", range(1, 10))
def test_a_year_ahead_for_one_call_neither_ends_waits_nor_stops_expiry(glitch, restarts):
    store = Unsteady(glitch)
    server = Transactions(store, "p")

    def run(work):
        return (Transactions(store, "p") if restarts else server).run(work)

    for id_ in "abc":
        run(lambda pool, id_=id_: predict(pool, Request([id_], experts=["a"], advice=[1.0])))
        run(upkeep.expire)
    store.glitch = 0
    assert run(lambda pool: receive(pool, Report(["a"], [], [], Outcomes([1.0])))).statuses == [
        Status.APPLIED
    ]
    assert run(lambda pool: pool.counts.pending) == 2
    store.ahead = WAIT + 1
    run(upkeep.expire)
    run(upkeep.expire)
    assert run(lambda pool: (pool.counts.pending, pool.counts.expired)) == (0, 2)
