"""ML-Poly and BOA against R's opera 1.2.2, on the poll data that river ships."""

import numpy as np
import pytest
from river.datasets import TrumpApproval

import onlinesvc

POLLSTERS = ["gallup", "ipsos", "morning_consult", "rasmussen", "you_gov"]
# Rule, loss, absences; opera's mean loss, last prediction and final weights.
OPERA = [
    (
        "ml-poly",
        "square",
        False,
        0.391456438505,
        41.7030656013,
        [0.336800207437, 0.356962573507, 0.0351898495321, 0.103292953818, 0.167754415706],
    ),
    (
        "boa",
        "square",
        False,
        0.410759750891,
        41.6793209883,
        [0.334678949219, 0.294000253662, 0.0450846480643, 0.13518730566, 0.191048843395],
    ),
    (
        "ml-poly",
        "absolute",
        False,
        0.513048992414,
        41.57633344,
        [0.278693730569, 0.315015822194, 0.0341915878778, 0.104727748879, 0.267371110481],
    ),
    (
        "boa",
        "absolute",
        False,
        0.519842497105,
        41.6629225931,
        [0.304406779659, 0.262024018837, 0.0412572916182, 0.116856009333, 0.275455900553],
    ),
    (
        "ml-poly",
        "percentage",
        False,
        0.0125940351279,
        41.6287347667,
        [0.288968424079, 0.301341938365, 0.0262132227551, 0.115318974183, 0.268157440618],
    ),
    (
        "boa",
        "percentage",
        False,
        0.0128078874618,
        41.6092322845,
        [0.291288626012, 0.26143103834, 0.0456212303109, 0.122827328525, 0.278831776812],
    ),
    (
        "ml-poly",
        "pinball:0.9",
        False,
        0.175023659444,
        42.0910669418,
        [0.302931259305, 0.0767705850193, 0, 0.0927400171813, 0.527558138494],
    ),
    (
        "boa",
        "pinball:0.9",
        False,
        0.190020026556,
        41.9930778286,
        [0.317440706599, 0.134644483665, 0.00126227268564, 0.130916024972, 0.415736512079],
    ),
    (
        "ml-poly",
        "square",
        True,
        0.510722402582,
        41.737478885,
        [0.346242258418, 0.349656791714, 0.0569067706572, 0.0476040930995, 0.199590086111],
    ),
]


@pytest.fixture(params=OPERA, ids=lambda row: f"{row[0]}-{row[1]}-{row[2]}")
def case(request):
    rule, loss, absences, mean_loss, last, weights = request.param
    rows = list(TrumpApproval())
    advice = np.array([[polls[name] for name in POLLSTERS] for polls, _ in rows])
    if absences:
        advice[::3, 0] = advice[:500, 3] = np.nan
    expected = pytest.approx([mean_loss, last, *weights], abs=1e-9, rel=0)
    return {"rule": rule, "loss": loss}, advice, np.array([y for _, y in rows]), expected


def test_replay_matches(case):
    settings, advice, outcomes, expected = case
    found = onlinesvc.replay(advice, outcomes, **settings)
    assert [found.mean_loss, found.predictions[-1], *found.weights.values()] == expected


def test_the_service_matches(case, svc, name):
    settings, advice, outcomes, expected = case
    pool = svc.create_pool(name, experts=POLLSTERS, **settings)
    for start, live, end in ((0, 470, 530), (530, 990, len(outcomes))):  # an absence ends at 500
        pool.observe(range(start, live), advice[start:live], outcomes[start:live])
        for day in range(live, end):
            last = pool.predict(day, advice[day]).value
            pool.feedback(day, outcomes[day])
    stats = pool.stats()
    assert [stats.loss, last, *stats.weights.values()] == expected
