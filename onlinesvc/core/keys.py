"""Weights for each series, under any rule.

A key has two candidates: the pool's prediction, and that of its own copy of the rule. They are
weighted by their likelihood, judged on the key's own losses plus a few events' worth of the average
key's. So a young key does what has worked for others, and an odd one goes its own way.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import losses
from onlinesvc.core.compiler import jitable
from onlinesvc.core.losses import Loss
from onlinesvc.core.method import Answer, Event, Method, mix
from onlinesvc.core.rules.rule import Rule
from onlinesvc.core.scale import Scale, measure
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import TINY, assign, clip

BORROWED = 30.0  # events' worth of the average key's losses
ODDS = 1 / 4  # of the key's own prediction against the pool's, before any evidence
KEEP = 1 - 1 / 128  # of a key's losses, at each of its events
AVERAGE_KEEP = 1 - 1 / 4096  # of the average key's, at each event with a key
EVENTS, POOLED, OWN = range(3)  # scores are fading sums: of events, and of each candidate's loss


class Pool(NamedTuple):
    rule: Any
    scores: Floats  # (3,): those of all keys together
    sizes: Floats  # (2,): count and summed log of the keys' typical errors


class Key(NamedTuple):
    rule: Any
    scores: Floats  # (3,)
    scale: Scale


class Blend(NamedTuple):
    """What a pool does apart from its keys. `serve` and `learn` are `jitable`."""

    start: Callable[..., Any]  # (prior, loss, **params)
    points: int  # how many predictions of its own it keeps in the parts of a prediction
    serve: Callable[..., None]  # (state, event, answer)
    learn: Callable[..., bool]  # (state, event, answer, outcome, importance): whether it learned
    admit: Callable[[Any, Floats, int], None]
    guarantees: Callable[..., Any]


def plain(rule: Rule) -> Blend:
    """One rule, as its paper has it."""
    weights, regrets, update = rule.weights, rule.regrets, rule.update

    @jitable
    def serve(state: Any, event: Event, answer: Answer) -> None:
        assign(answer.weights, weights(state, event.awake_prior))
        mix(event, answer.weights, answer.prediction)

    @jitable
    def learn(state: Any, event: Event, answer: Answer, outcome: float, importance: float) -> bool:
        update(state, regrets(event, answer.prediction, outcome, importance), event.prior)
        return True

    def guarantees(state: Any, evidence: Any) -> Any:
        return evidence.rule.bound(state, evidence), evidence.rule.certificate(state, evidence)

    return Blend(rule.start, 0, serve, learn, rule.admit, guarantees)


def with_keys(name: str, pooled: Blend, own: Blend, smoothed: bool = False) -> Method:
    """The parts of a prediction are the pooled blend's, then the two candidates."""
    serve_pool, learn_pool, serve_key, learn_key = pooled.serve, pooled.learn, own.serve, own.learn

    def start(prior: Floats, loss: Loss, **params: float) -> tuple[Pool, Key]:
        return (
            Pool(pooled.start(prior, loss, **params), np.zeros(3), np.zeros(2)),
            Key(own.start(prior, loss, **params), np.zeros(3), Scale.start()),
        )

    @jitable
    def serve(pool: Pool, key: Key, keyed: bool, event: Event, answer: Answer) -> None:
        pools, keys = _candidates(answer)
        serve_pool(pool.rule, event, Answer(pools, answer.weights, answer.parts))
        assign(answer.prediction, pools)
        if keyed:
            weights, share = event.scratch[0], _own_share(key.scores, pool.scores, event.loss)
            serve_key(key.rule, event, Answer(keys, weights, answer.parts))
            _move_toward(answer.prediction, keys, share)
            _move_toward(answer.weights, weights, share)
        else:
            assign(keys, pools)

    @jitable
    def learn(
        pool: Pool,
        key: Key,
        keyed: bool,
        event: Event,
        answer: Answer,
        outcome: float,
        importance: float,
    ) -> None:
        pools, keys = _candidates(answer)
        counted = importance
        if keyed and losses.of_numbers(event.loss):
            measure(key.scale, event, outcome)
            counted *= _size_weight(pool.sizes, key.scale, event.loss)
        given = Answer(pools, answer.weights, answer.parts)
        if learn_pool(pool.rule, event, given, outcome, counted) and keyed:
            given = Answer(keys, answer.weights, answer.parts)
            learn_key(key.rule, event, given, outcome, importance)
            loss = losses.smooth(event.loss) if smoothed else event.loss
            _add_scores(pool.scores, key.scores, key.scale, loss, pools, keys, outcome, importance)

    return Method(
        name,
        start,
        lambda options: (pooled.points + 2) * options,
        serve,
        learn,
        lambda pool, evidence: pooled.guarantees(pool.rule, evidence),
        lambda pool, prior, first: pooled.admit(pool.rule, prior, first),
        lambda keys, prior, first: own.admit(keys.rule, prior, first),
        amend=_amend,
    )


@jitable
def _amend(keyed: bool, answer: Answer) -> None:
    """A rule's certificate is true only if it learns from what was served."""
    if not keyed:
        assign(_candidates(answer)[0], answer.prediction)


@jitable
def _candidates(answer: Answer) -> tuple[Floats, Floats]:
    options, end = len(answer.prediction), len(answer.parts)
    return answer.parts[end - 2 * options : end - options], answer.parts[end - options : end]


@jitable
def _move_toward(values: Floats, toward: Floats, share: float) -> None:
    for i in range(len(values)):
        values[i] += share * (toward[i] - values[i])


@jitable
def _own_share(scores: Floats, average: Floats, loss: Loss) -> float:
    """The weight of a key's own prediction. A key with no scores follows the pool."""
    if scores[EVENTS] == 0:
        return 0.0
    borrowed = BORROWED / max(average[EVENTS], BORROWED)
    count = scores[EVENTS] + borrowed * average[EVENTS]
    pools = scores[POOLED] + borrowed * average[POOLED]
    keys = scores[OWN] + borrowed * average[OWN]
    least, rate = min(pools, keys), 1.0
    if losses.of_numbers(loss):
        rate = count / (losses.degree(loss) * least + 1e-9 * count + TINY)
    odds = ODDS * math.exp((least - keys) * rate)
    return odds / (odds + math.exp((least - pools) * rate))


@jitable
def _size_weight(sizes: Floats, scale: Scale, loss: Loss) -> float:
    """An event's weight in the pool, so that a key with large errors counts like any other."""
    if scale.mean[0] == 0:
        return 1.0
    size = math.log(scale.mean[0]) / 2
    sizes[0] += 1
    sizes[1] += size
    return math.exp(-losses.degree(loss) * clip(size - sizes[1] / sizes[0], 25.0))


@jitable
def _add_scores(
    average: Floats,
    scores: Floats,
    scale: Scale,
    loss: Loss,
    pools: Floats,
    keys: Floats,
    outcome: float,
    importance: float,
) -> None:
    """Errors of numbers are in the units of their key, and count up to twice its peak."""
    for at in range(3):
        candidate, term = pools if at == POOLED else keys, importance
        if losses.of_numbers(loss) and scale.mean[0] == 0:
            term = 0.0
        elif at != EVENTS and losses.of_numbers(loss):
            error = losses.error(loss, candidate[0], outcome)
            error = clip(error, 2 * math.sqrt(scale.peak[0])) / math.sqrt(scale.mean[0])
            term *= error * losses.slope(loss, error)
        elif at != EVENTS:
            term *= losses.value(loss, candidate, outcome)
        scores[at] = KEEP * scores[at] + term
        average[at] = AVERAGE_KEEP * average[at] + term
