"""`auto` for quantiles: ML-Poly with one weight for all levels, so the blend cannot cross."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core import losses
from onlinesvc.core.auto.median import middle
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import Loss
from onlinesvc.core.method import Answer, Event, Method, mix
from onlinesvc.core.rules.ml_poly import RULE
from onlinesvc.core.rules.rule import UNPROVEN, linear_regrets
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import clip, normalise

FENCE, CLIP, LEAD, DAMPING, KEEP = 10.00001, 3.0, 0.15, 20.0, 1 - 1 / 4096
EXACT = 1e-100


class Record(NamedTuple):
    events: Floats
    below: Floats  # (levels,): outcomes at or below what was served
    regret: Floats  # (experts,)
    squares: Floats  # (experts,)
    size: Floats  # fading mean loss


def start(prior: Floats, loss: Loss) -> tuple[Record, Record]:
    regret, squares = np.zeros((2, len(prior)))
    record = Record(scalar(), np.zeros_like(loss.levels), regret, squares, scalar())
    return record, record


@jitable
def serve(pool: Record, key: Record, keyed: bool, event: Event, answer: Answer) -> None:
    weights, distances, levels = answer.weights, event.scratch[0], len(event.advice)
    for i in range(len(weights)):
        distances[i] = 0.0
    for level in range(levels):
        low, high = middle(event.advice[level], event.awake_prior)
        answer.prediction[level] = centre = (low + high) / 2
        for i in range(len(weights)):
            distances[i] += abs(event.advice[level, i] - centre) / levels
    width = answer.prediction[levels - 1] - answer.prediction[0]
    scale = width / 4 + middle(distances, event.awake_prior)[1] + (key if keyed else pool).size[0]
    for i in range(len(weights)):
        regret = max(pool.regret[i] + key.regret[i] + LEAD, 1e-30)
        weights[i] = event.awake_prior[i] * regret / (pool.squares[i] + DAMPING)
        if pool.events[0] and distances[i] > FENCE * scale:
            weights[i] = 0.0
    mix(event, normalise(weights), answer.prediction)
    for level in range(1, levels):  # against rounding
        answer.prediction[level] = max(answer.prediction[level], answer.prediction[level - 1])
    answer.parts[0] = scale


@jitable
def learn(
    pool: Record,
    key: Record,
    keyed: bool,
    event: Event,
    answer: Answer,
    outcome: float,
    importance: float,
) -> None:
    regrets = linear_regrets(event, answer.prediction, outcome, 1.0)
    for i in range(len(regrets)):
        regrets[i] = importance * clip(regrets[i] / max(answer.parts[0], EXACT), CLIP)
    loss = min(losses.value(event.loss, answer.prediction, outcome), CLIP * answer.parts[0])
    for at in range(1 + keyed):
        record = key if at else pool
        record.events[0] += 1
        record.size[0] += (loss - record.size[0]) / min(record.events[0], 8.0)
        for level in range(len(record.below)):
            record.below[level] += outcome <= answer.prediction[level]
        for i in range(len(regrets)):
            record.regret[i] = KEEP * record.regret[i] + regrets[i]
            record.squares[i] = KEEP * record.squares[i] + regrets[i] ** 2


METHOD = Method(
    "auto-quantiles",
    start,
    lambda levels: 1,
    serve,
    learn,
    RULE.admit,
    RULE.admit,
    lambda pool, evidence: (UNPROVEN, None),
)
