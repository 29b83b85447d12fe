"""Choosing by the reward models, as far as they have shown that features matter.

The models, and any experts that estimate rewards, are weighted by their recent log loss. An arm's
share then falls with the evidence that the leader beats it for this event, as in Maillard sampling.
Those shares are mixed with the ones that ignore features, by the odds that features help at all.
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.bandits.context import inputs, models
from onlinesvc.core.bandits.context.inputs import Inputs, Scaler
from onlinesvc.core.bandits.context.models import MODELS, PLAIN, Models, Outcome
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.loop import Table
from onlinesvc.core.types import Floats, Ints
from onlinesvc.core.vectors import cap, clip, largest, normalise, total

RATE = 0.2  # of the models' weights. Under Bayes' 1, so that near equals are averaged
KEEP = 0.9995  # of their scores, at each event
NEGLIGIBLE = 0.003  # a weight at which a model is not asked
FEWEST = 10  # events before an expert may have more than an even share

CAUTION = 0.017  # of the variance, in an arm's evidence. Varied features explore by themselves
YOUTH = 6.0  # pulls over which the share that an arm has for being new falls by e
FLOOR = 0.003  # the part of the traffic that is spread evenly

# Evidence that features predict rewards, in nats. A good policy evens out its own rewards, so the
# evidence comes slowly, and features have the benefit of the doubt.
AGAINST, EVEN, SURE = -14.0, -6.0, 40.0  # its least; where they get half the traffic; its most
LATE, TRIED = -7.5, 50.0  # where it starts, in a pool with so many rewards for each arm
SHRUNK = 0.55  # the part of the blend's departure from PLAIN that is put to the test
LEAST = 0.02  # the part of the traffic that features always get, so that evidence can come

FALL, ALARM = 0.7, 14.0  # a change is a fall by these log odds, with this much evidence
AFTER = 0.3  # the share of the weights that outlasts it
FADE, FADE_EVERY = 0.999, 1024  # of certainty, and in how many events, for slower changes
STEADIEST = 0.02  # the least variance of rewards, beside that of 0 or 1 with the same mean


class Experts(NamedTuple):
    scores: Floats  # (experts,), as are the others
    counts: Floats
    offsets: Floats  # log odds that its estimates are off by
    explained: Floats  # of the variance of those
    errors: Floats  # squared and summed


class Context(NamedTuple):
    scaler: Scaler
    models: Models
    scores: Floats  # (MODELS,): fading sums of log likelihood, less the blend's
    experts: Experts
    evidence: Floats  # a summed log likelihood ratio against PLAIN
    pulls: Floats  # (arms,): since the last change
    events: Floats
    noise: Floats  # (2,): fading squared errors, and what rewards of 0 or 1 would add to them
    fallen: Floats  # evidence that rewards have fallen below the predictions

    @classmethod
    def start(cls, experts: int, arms: int, slots: int) -> "Context":
        rest = scalar(), np.zeros(arms), scalar(), np.zeros(2), scalar()
        advisers = Experts(*np.zeros((5, experts)))
        return cls(
            Scaler.start(slots), Models.start(arms, slots), np.zeros(MODELS), advisers, *rest
        )


class Work(NamedTuple):
    inputs: Inputs
    prior: Floats
    terms: Floats  # of a variance: see `models.prepare`
    weights: Floats  # (MODELS + experts,)
    caps: Floats
    odds: Floats  # likewise: each one's prediction of a reward
    means: Floats  # (arms,)
    variances: Floats


@jitable
def allocate(state: Context) -> Work:
    slots, arms, count = len(state.scaler.seen), len(state.pulls), len(state.experts.scores)
    wide, _, products = inputs.sizes(slots)
    longest, each, of_arms = max(wide, products), np.empty((3, MODELS + count)), np.empty((2, arms))
    prior, terms = np.empty(longest), np.empty(longest + 1)
    return Work(
        inputs.allocate(slots), prior, terms, each[0], each[1], each[2], of_arms[0], of_arms[1]
    )


def begin_late(state: Context, learned: float) -> None:
    """A pool that has `learned` much without features tries them on a part of its traffic."""
    if learned > TRIED * len(state.pulls):
        state.evidence[0] = LATE


@jitable
def reliance(state: Context) -> float:
    """The part of the traffic that is chosen by features."""
    return LEAST + (1 - LEAST) / (1 + math.exp(EVEN - state.evidence[0]))


@jitable
def serve(state: Context, table: Table, row: int, caps: Floats, work: Work, shares: Floats) -> None:
    """`shares` comes with those that ignore features. The experts' weights go in the table."""
    means, variances, eligible, arms = work.means, work.variances, table.eligible[row], len(shares)
    features = inputs.read(state.scaler, table.slots[row], table.values[row], work.inputs)
    _weigh(state, table.advice[row], caps, work)
    for arm in range(arms):
        means[arm] = variances[arm] = 0.0
    own = total(work.weights[:MODELS])
    for kind in range(MODELS):
        weight = work.weights[kind]
        if weight > NEGLIGIBLE * own:
            x = models.prepare(kind, work.inputs, features, work.prior, work.terms)
            apart = 1 - models.SHARING if kind == models.SHARED else 1.0  # the rest moves all arms
            for arm in range(arms):
                if eligible[arm]:
                    mean, variance = models.estimate(state.models[kind], arm, arms, x, work.terms)
                    means[arm] += weight * mean
                    variances[arm] += weight / own * variance * apart
    part = reliance(state)
    for i in range(table.advice.shape[1]):
        weight = work.weights[MODELS + i]
        table.weights[row, i] = part * weight
        for arm in range(arms if weight else 0):
            means[arm] += weight * _log_odds(table.advice[row, i, arm])

    # Once the others are known, an arm with no reward yet stays out of their contest.
    fewest, leader, offered, known = 1.0 if total(state.pulls) > TRIED * arms else 0.0, -1, 0, 0
    for arm in range(arms):
        offered += eligible[arm]
        if eligible[arm] and state.pulls[arm] >= fewest:
            known += 1
            leader = arm if leader < 0 or means[arm] > means[leader] else leader
    best, doubt = means[leader], variances[leader]
    for arm in range(arms):
        evidence = (best - means[arm]) ** 2 / (2 * CAUTION * (variances[arm] + doubt) + 1e-12)
        odds = math.exp(-min(evidence, state.pulls[arm] / YOUTH, 50.0))
        means[arm] = odds if eligible[arm] and state.pulls[arm] >= fewest else 0.0
    if known:
        normalise(means)
    for arm in range(arms):
        even = eligible[arm] / offered
        chosen = means[arm] * (known / offered) if state.pulls[arm] >= fewest else even
        shares[arm] += part * ((1 - FLOOR) * chosen + FLOOR * even - shares[arm])


@jitable
def learn(
    state: Context, table: Table, rows: Ints, caps: Floats, work: Work, changed: bool
) -> None:
    """If the arms' plain means have `changed`, it starts again, unless features explain that."""
    for row in rows:
        inputs.measure(state.scaler, table.slots[row], table.values[row])
    arms, odds, experts = len(state.pulls), work.odds, state.experts
    for row in rows:
        arm, advice = int(table.prediction[row, 0]), table.advice[row]
        steadiness = (state.noise[0] + 1) / (state.noise[0] + state.noise[1] + 1)
        outcome = Outcome(table.outcome[row], 1 / max(steadiness, STEADIEST))
        features = inputs.read(state.scaler, table.slots[row], table.values[row], work.inputs)
        inputs.measure_products(state.scaler, work.inputs, state.events[0])
        _weigh(state, advice, caps, work)
        for kind in range(MODELS):
            x = models.prepare(kind, work.inputs, features, work.prior, work.terms)
            model = state.models[kind]
            odds[kind] = models.learn(model, kind, arm, arms, x, work.prior, work.terms, outcome)
        for i in range(len(advice)):
            odds[MODELS + i] = math.nan
            if not math.isnan(advice[i, arm]):
                base = work.terms[:2]
                base[0], base[1] = experts.offsets[i], experts.explained[i]
                mean = _log_odds(advice[i, arm]) + base[0]
                odds[MODELS + i] = models.learn_base(base, mean, 0.0, outcome)[0]
                experts.offsets[i], experts.explained[i] = base[0], base[1]
                experts.counts[i] += 1
                experts.errors[i] += (advice[i, arm] - outcome.reward) ** 2
        state.pulls[arm] += 1
        _score(state, outcome, work)
    if changed and state.evidence[0] < EVEN:
        restart(state)


@jitable
def restart(state: Context) -> None:
    """Rewards have changed."""
    for kind in range(MODELS):
        models.fade(state.models[kind], AFTER, 0.0)
    for arm in range(len(state.pulls)):
        state.pulls[arm] = 0.0
    state.fallen[0] = 0.0


@jitable
def _score(state: Context, outcome: Outcome, work: Work) -> None:
    """Score each prediction against the blend's, and watch the blend's for a change."""
    odds, blended = work.odds, 0.0
    for at in range(len(odds)):
        blended += work.weights[at] * odds[at] if work.weights[at] else 0.0
    fit = _log_likelihood(blended, outcome)
    for kind in range(MODELS):
        state.scores[kind] = KEEP * state.scores[kind] + _log_likelihood(odds[kind], outcome) - fit
    for i in range(len(odds) - MODELS):
        if not math.isnan(odds[MODELS + i]):
            gained = _log_likelihood(odds[MODELS + i], outcome) - fit
            state.experts.scores[i] = KEEP * state.experts.scores[i] + gained
    evidence = state.evidence[0] - _log_likelihood(odds[PLAIN], outcome)
    evidence += _log_likelihood(odds[PLAIN] + SHRUNK * (blended - odds[PLAIN]), outcome)
    state.evidence[0] = min(max(evidence, AGAINST), SURE)
    state.noise[0] = KEEP * state.noise[0] + (outcome.reward - 1 / (1 + math.exp(-blended))) ** 2
    state.noise[1] = KEEP * state.noise[1] + outcome.reward * (1 - outcome.reward)
    state.fallen[0] = max(state.fallen[0] + _log_likelihood(blended - FALL, outcome) - fit, 0.0)
    state.events[0] += 1
    if state.fallen[0] > ALARM:
        restart(state)
    elif int(state.events[0]) % FADE_EVERY == 0:
        for kind in range(MODELS):
            models.fade(state.models[kind], 1.0, FADE)


@jitable
def _weigh(state: Context, advice: Floats, caps: Floats, work: Work) -> None:
    weights, limits, lead = work.weights, work.caps, largest(state.scores[PLAIN + 1 :])
    for kind in range(MODELS):
        odds = 0.0 if kind == PLAIN else math.exp(RATE * (state.scores[kind] - lead))
        weights[kind], limits[kind] = odds, 1.0
    for i in range(len(advice)):
        odds = math.exp(clip(RATE * (state.experts.scores[i] - lead), 20.0))
        weights[MODELS + i] = 0.0 if math.isnan(advice[i, 0]) else odds
        most = 1.0 if state.experts.counts[i] >= FEWEST else 1 / (1 + len(advice))
        limits[MODELS + i] = min(most, caps[i]) if len(caps) else most
    normalise(weights)
    if len(advice):
        cap(weights, limits)


@jitable
def _log_likelihood(odds: float, outcome: Outcome) -> float:
    return outcome.precision * (outcome.reward * odds - math.log1p(math.exp(odds)))


@jitable
def _log_odds(estimate: float) -> float:
    within = min(max(estimate, 0.0), 1.0)
    return math.log((within + 1e-4) / (1 - within + 1e-4))
