"""One event's request is the same as that of a batch of one."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import onlinesvc
from onlinesvc.client import encode, singles
from onlinesvc.client.roster import Roster
from onlinesvc.v1 import service_pb2 as pb

EXPERTS = [pb.Expert(name="a"), pb.Expert(name="b")]
POOLS = st.sampled_from(
    [pb.Pool(experts=EXPERTS, classes=classes) for classes in ([], "ny", "10", "xyz")]
)
NUMBERS = st.sampled_from([0.25, 0.75, 0.0, 1.0, 1, -3, True, np.float32(0.5), np.float64(0.5)])
VALUES = NUMBERS | st.sampled_from([None, "y", "", "0.5", 1j, b"y", [0.5, 0.5], np.ones(1)])
PAIRS = st.lists(NUMBERS, min_size=2, max_size=2)
ADVICE = st.one_of(
    PAIRS,
    PAIRS.map(np.array),
    st.lists(VALUES, min_size=1, max_size=3),
    st.dictionaries(st.sampled_from(["a", "b", "a:y", "c"]), NUMBERS | VALUES, min_size=1),
)
IDS = st.sampled_from(["e", 7, 7.0, "\ud800", np.int64(7), ("x", 1)])


def written(make):
    try:
        return str(make())
    except onlinesvc.InvalidInput:
        return "refused"


@settings(max_examples=250)
@given(POOLS, IDS, st.none() | ADVICE, st.none() | st.dictionaries(st.sampled_from("fgh"), VALUES))
def test_an_event(pool, id_, advice, features):
    def batch():
        tables = [None if it is None else [it] for it in (advice, features)]
        rows = encode.events(roster, [id_], *tables, None, None)
        return rows.write(pb.PredictRequest(), slice(None))

    roster = Roster(pool, pool)
    assert written(lambda: singles.event(roster, id_, advice, features, None, None)) == written(
        batch
    )


@given(POOLS, IDS, VALUES)
def test_an_outcome(pool, id_, outcome):
    def batch():
        return encode.outcomes(roster, [id_], [outcome]).write(pb.FeedbackRequest(), slice(None))

    roster = Roster(pool, pool)
    assert written(lambda: singles.outcome(roster, id_, outcome)) == written(batch)
