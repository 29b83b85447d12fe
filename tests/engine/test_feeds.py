import pytest
from hypothesis import given
from hypothesis import strategies as st

from onlinesvc.engine import feeds, upkeep
from onlinesvc.engine.configuring import configure
from onlinesvc.engine.intake import Report, receive
from onlinesvc.engine.pool import creation
from onlinesvc.engine.requests import Outcomes, Request
from onlinesvc.engine.serving import predict
from onlinesvc.engine.settings import Expert, Settings
from onlinesvc.engine.transactions import Transactions
from onlinesvc.store.urls import open_store

HOUR, DAY = 3_600, 86_400


class Fed:
    """A pool in a store whose clock is `now`."""

    def __init__(self, **settings):
        self.store, self.now = open_store("memory://"), 1e9
        config = configure(Settings("p", [Expert("a")], rule="hedge", **settings))
        self.store.commit("pool:p", None, creation(config))

    def __getattr__(self, method):
        return lambda *given: getattr(self.store, method)(*given)._replace(now=self.now)

    def run(self, work):
        return Transactions(self, "p").run(work)

    def predict(self, *ids):
        self.run(lambda pool: predict(pool, Request(ids, experts=["a"], advice=[1.0] * len(ids))))

    def tell(self, *ids):
        self.run(lambda pool: receive(pool, Report(list(ids), [], [], Outcomes([1.0] * len(ids)))))

    def quiet(self, later=0):
        found = self.run(lambda pool: pool.head.feeds)
        return [
            feeds.is_quiet(one, self.now + later) for one in (found.predictions, found.outcomes)
        ]

    def lost(self, later=0):
        return feeds.lately(self.run(lambda pool: pool.head.feeds), self.now + later)


@given(
    st.sampled_from([400, HOUR, DAY, 30 * DAY]), st.lists(st.floats(1, 2), min_size=11, max_size=15)
)
def test_a_feed_is_judged_by_its_own_pauses(usual, pauses):
    pool = Fed()
    for number, pause in enumerate(pauses):
        pool.now += usual * pause
        assert pool.quiet() == [False, False]
        pool.predict(str(number))
        pool.tell(str(number))
    assert pool.quiet(later=6.1 * usual) == [True, True]


def test_two_loads_are_no_feed():
    pool = Fed()
    for number in range(40):
        pool.now += DAY if number == 20 else 1
        pool.predict(str(number))
    assert pool.quiet(later=365 * DAY) == [False, False]


def test_outcomes_that_stop_are_missed_though_silence_is_learned():
    pool = Fed(wait=60, unanswered_value=0.0)
    for number in range(20):
        pool.predict(str(number))
        if number < 12:
            pool.tell(str(number))
        pool.now += 600
        pool.run(upkeep.expire)
    assert pool.run(lambda pool: pool.counts.resolved) == 20
    assert pool.quiet() == [False, True]


def test_late_and_unmatched_outcomes_count_as_lost_for_a_while_and_early_ones_do_not():
    pool = Fed(wait=60)
    pool.predict("late")
    pool.now += 100
    pool.predict("sound")
    pool.tell("late", "sound", "early", "unknown")
    assert pool.lost() == pytest.approx((3, 4), 1e-2)
    pool.predict("early")
    assert pool.lost() == pytest.approx((2, 4), 1e-2)
    assert pool.lost(later=DAY) == pytest.approx((0, 0))


def test_the_retractions_after_a_fallback_are_not_lost_outcomes(local):
    pool = local.create_pool("p", arms=["x", "y"], unanswered="ignore")
    pool.retract(["never drawn", "nor this"])
    pool.feedback("unknown", 1.0)
    head = local._link._run("p", lambda pool: pool.head, writes=False)
    assert (head.counts.waiting, head.feeds.lost_lately) == (3, 1)
