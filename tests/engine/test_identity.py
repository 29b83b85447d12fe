import datetime as dt
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import onlinesvc
from onlinesvc import Status

BERLIN = dt.datetime(2024, 3, 1, 1, tzinfo=ZoneInfo("Europe/Berlin"))
SAME = [
    (pd.Timestamp("2024-03-01"), "2024-03-01"),
    ("2024-03-01T00:00:00.000", dt.date(2024, 3, 1)),
    (BERLIN, "2024-03-01T00:00:00Z"),
    (("north", BERLIN), ("north", BERLIN.astimezone(dt.UTC))),
    (7, "7.0"),
]


@pytest.mark.parametrize(("one", "other"), SAME + [pair[::-1] for pair in SAME])
def test_one_value_is_one_id_and_one_key_however_it_is_spelled(svc, name, one, other):
    pool = svc.create_pool(name, experts=["a"], rule="hedge", memory=1)
    pool.predict(one, [1], key=one)
    assert pool.feedback(other, 1).status is Status.APPLIED
    assert (pool.event(other).outcome, pool.stats(other).experts["a"].count) == (1, 1)
    with pytest.raises(onlinesvc.InvalidInput, match="twice"):
        pool.predict_many([one, other], [[1], [1]])
    pool.observe(["x", "y"], [[1], [1]], [1, 1], keys=[one, other])
    assert pool.stats().keys == 1
    assert pool.feedback(one, 1).status is Status.WAITING  # forgotten under both
    pool.predict(other, [1])
    assert pool.stats().resolved == 4


def test_a_class_is_matched_by_its_value(svc, name):
    pool = svc.create_pool(name, experts=["a"], classes=[False, True])
    pool.predict("e", {"a": "true"})
    assert pool.feedback("e", "true").status is Status.APPLIED
    assert pool.event("e").outcome == "True"
