"""The reply that a request gets in this process, when the pool gives none."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import names, wire
from onlinesvc.client.roster import Roster
from onlinesvc.client.values import text
from onlinesvc.errors import InvalidInput, Unavailable
from onlinesvc.identity import spelled_as
from onlinesvc.v1 import service_pb2 as pb

Floats = NDArray[np.float64]
Fallback = bool | str | float | None
_TINY = 1e-12  # of weight, so that experts who have none share evenly when they are alone


def checked(roster: Roster, fallback: Any, bandit: bool, advised: bool) -> Any:
    """True, a number, or a class or arm as the pool spells it. A mistake shows before an outage."""
    if fallback is True:
        if not (bandit or advised):
            raise InvalidInput("fallback: there is no advice to blend; give the answer itself")
        return True
    if not isinstance(fallback, str | Real | np.generic):
        raise InvalidInput(f"fallback: give True or one answer, not {type(fallback).__name__}")
    if roster.options:
        [option] = spelled_as(roster.options, [text(fallback)])
        if option not in roster.options:
            cause = ("arm" if bandit else "class", option, roster.options, roster.settings.name)
            raise InvalidInput(f"fallback: {names.unknown(*cause)}")
        return option
    if roster.known and not isinstance(fallback, Real):
        raise InvalidInput(f"fallback: give True or a number, not {fallback!r}")
    return fallback


def choices(
    pool: pb.Pool, weights: Mapping[str, float], request: pb.PredictRequest, fallback: Any
) -> pb.PredictResponse:
    """The default arm or, for True, the caller's current one. Failing that, the likeliest.

    An arm that is not eligible is never given.
    """
    count = len(request.ids)
    wanted = (request.current[:] or [""] * count) if fallback is True else [text(fallback)] * count
    arms = request.eligible[:] or [arm.name for arm in pool.arms if not arm.retired]
    arms = arms or sorted(set(wanted) - {""})
    eligible = np.array(request.eligible_mask[:] or [True] * count * len(arms), bool)
    eligible = eligible.reshape(count, len(arms))
    retired = {arm.name: arm.retired for arm in pool.arms}
    eligible &= ~np.array([retired.get(arm, False) for arm in arms], bool)
    for row in np.flatnonzero(~eligible.any(axis=1))[:1]:
        if not pool.arms and not request.eligible:
            raise Unavailable("the pool's arms are not known yet, so the fallback must name one")
        raise InvalidInput(f"event {names.quoted(request.ids[row])}: no arm is eligible")
    position = {arm: at for at, arm in enumerate(arms)}
    first = np.array([position.get(arm, -1) for arm in wanted])[:, None] == np.arange(len(arms))
    ranks = np.where(eligible, 2 * first + np.array([weights.get(arm, 0) for arm in arms]), -1)
    labels = [arms[at] for at in ranks.argmax(axis=1).tolist()]
    return pb.PredictResponse(labels=labels, probabilities=[math.nan] * count)


def predictions(
    pool: pb.Pool, weights: Mapping[str, float], request: pb.PredictRequest, fallback: Any
) -> pb.PredictResponse:
    """The answer that was given or, for True, the weighted mean of the advice."""
    count = len(request.ids)
    reply = pb.PredictResponse(classes=pool.classes, levels=pool.quantiles or pool.intervals)
    wire.fill(reply, "intervals", np.full(count * len(pool.intervals) * 2, np.nan))
    if fallback is not True:
        if pool.classes or not pool.experts:  # a pool that was never heard from may be either
            reply.labels.extend([text(fallback)] * count)
        if not isinstance(fallback, str):
            reply.values.extend([fallback] * count)
        wire.fill(reply, "probabilities", np.full(count * len(pool.classes), np.nan))
        wire.fill(reply, "quantiles", np.full(count * len(pool.quantiles), np.nan))
        return reply
    if not pool.experts:
        raise Unavailable("the pool's experts are not known yet, so their advice cannot be blended")
    blend = _blend(pool, weights, request, reply)
    if pool.classes:
        _classify(pool, blend / blend.sum(axis=1, keepdims=True), reply)
    elif pool.quantiles:
        wire.fill(reply, "quantiles", blend)
        levels = pool.quantiles[:]
        # Interpolation is linear, so each level has the same share in every event's median.
        shares = [np.interp(0.5, levels, one, np.nan, np.nan) for one in np.eye(len(levels))]
        wire.fill(reply, "values", blend @ np.array(shares))
    else:
        wire.fill(reply, "values", blend)
    return reply


def _blend(
    pool: pb.Pool,
    weights: Mapping[str, float],
    request: pb.PredictRequest,
    reply: pb.PredictResponse,
) -> Floats:
    """Events by options. Hosted experts and detectors need the pool, and so are asleep."""
    experts = [expert for expert in pool.experts if not expert.retired]
    given, sent = _advice(pool, request), {name: at for at, name in enumerate(request.experts)}
    advice = np.full((len(given), len(experts), given.shape[2]), np.nan)
    for at, expert in enumerate(experts):
        if expert.name in sent and not expert.detector:
            advice[:, at] = given[:, sent[expert.name]]
    wrong = np.isinf(advice) | (bool(pool.classes) & ((advice < 0) | (advice > 1)))
    for row, at, _ in np.argwhere(wrong)[:1]:
        where = (
            f"event {names.quoted(request.ids[row])}, advice of {names.quoted(experts[at].name)}"
        )
        raise InvalidInput(f"{where}: it is not {'probabilities' if pool.classes else 'finite'}")
    if not (awake := ~np.isnan(advice).any(axis=2)).all():
        reply.experts.extend(expert.name for expert in experts)
        wire.fill(reply, "asleep", ~awake)
    caps = awake * np.array([one.cap if one.HasField("cap") else 1.0 for one in experts])
    for row in np.flatnonzero(caps.max(axis=1) < 1)[:1]:
        event = names.quoted(request.ids[row])
        raise Unavailable(f"event {event} has no advice to blend from an expert with no cap")
    last = np.array([weights.get(one.name, 0) if weights else one.prior for one in experts])
    shares = _capped((np.nan_to_num(last) + _TINY) * (caps > 0), caps)
    blend: Floats = np.einsum("ne,neo->no", shares, np.nan_to_num(advice))
    return blend


def _advice(pool: pb.Pool, request: pb.PredictRequest) -> Floats:
    """Events by the request's experts by the pool's classes or levels."""
    shape = len(request.ids), len(request.experts)
    advice = np.full((*shape, len(pool.classes or pool.quantiles) or 1), np.nan)
    if request.advice and pool.classes:
        order = [pool.classes[:].index(option) for option in request.options]
        advice[..., order] = np.reshape(request.advice[:], (*shape, len(order)))
    elif request.advice:
        advice = np.sort(np.reshape(request.advice[:], advice.shape), axis=2)
    if request.scores:
        scores = np.reshape(request.scores[:], (*shape, 1))
        advice = np.where(np.isnan(scores), advice, np.concatenate([1 - scores, scores], axis=2))
    if request.votes:
        known = {name: at for at, name in enumerate(pool.classes)}
        for vote in set(request.votes) - {"", *known}:
            raise InvalidInput(f"advice: {names.unknown('class', vote, known, pool.name)}")
        votes = np.reshape([known.get(vote, -1) for vote in request.votes], (*shape, 1))
        advice = np.where(votes < 0, advice, votes == np.arange(len(known)))
    return advice


def _capped(weights: Floats, caps: Floats) -> Floats:
    """Shares that sum to 1. What a cap takes from one expert goes to the others, in proportion."""
    full = np.zeros(weights.shape, bool)
    while True:
        free, left = weights * ~full, 1 - (caps * full).sum(axis=1, keepdims=True)
        total = np.maximum(free.sum(axis=1, keepdims=True), _TINY)
        shares: Floats = np.where(full, caps, free / total * left)
        if not (over := shares > caps).any():
            return shares
        full |= over


def _classify(pool: pb.Pool, chances: Floats, reply: pb.PredictResponse) -> None:
    if pool.threshold:
        chosen = (chances[:, 1] >= pool.threshold).astype(np.intp)
    else:
        chosen = (chances * [pool.costs.get(name, 1.0) for name in pool.classes]).argmax(axis=1)
    labels = np.array(pool.classes[:], object)[chosen]
    if (unsure := chances.max(axis=1) < pool.confidence).any():
        labels[unsure] = "unsure"
        wire.fill(reply, "unsure", unsure)
    wire.fill(reply, "labels", labels)
    wire.fill(reply, "probabilities", chances)
