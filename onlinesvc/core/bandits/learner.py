"""A bandit rule as a pool uses it: batches, keys, draws and stored state."""

import numpy as np

from onlinesvc.core.bandits import advice
from onlinesvc.core.bandits.rule import Clock, Rewards, Rule
from onlinesvc.core.bandits.state import Bandits, Pool, Seen, Tally
from onlinesvc.core.bandits.summary import cautions, guarantee, summarise
from onlinesvc.core.learner import (
    Bools,
    Delays,
    Events,
    Floats,
    Ints,
    Keys,
    Learned,
    Served,
    Settings,
    Shape,
    Summary,
)
from onlinesvc.core.packing import pack, unpack, widen
from onlinesvc.errors import InvalidEvent, InvalidInput

_RAREST = 1e-18  # finer than any draw; keeps importance weights finite
_BORROWED = 20.0  # rewards a choice that a key collects while it leans on the pool


class BanditLearner:
    """The `Learner` of bandit pools."""

    memo_width = 0  # the arm and its probability are the prediction

    def __init__(self, settings: Settings, rule: Rule) -> None:
        self.settings, self._rule = settings, rule

    def start(self, shape: Shape, prior: Floats | None = None) -> Pool:
        if prior is not None and not np.allclose(prior, prior[:1]):
            raise InvalidInput("a bandit pool starts with even shares; leave the prior out")
        blank = self._blank(shape)
        return Pool(unpack(pack(blank, 1), blank), Seen(), shape)

    def grow(self, state: Pool, shape: Shape) -> Pool:
        seen = state.seen._replace(grown=state.seen.grown or shape != state.shape)
        return Pool(self._grow(state.bandit, shape), seen, shape)

    def save(self, state: Pool) -> Floats:
        return np.concatenate([pack(state.bandit), state.seen])

    def load(self, saved: Floats, shape: Shape) -> Pool:
        split = -len(Seen._fields)
        bandit = unpack(saved[None, :split], self._blank(shape))
        return Pool(bandit, Seen(*map(bool, saved[split:])), shape)

    def key_width(self, shape: Shape) -> int:
        return len(pack(self._blank(shape)))

    def grow_keys(self, state: Pool, rows: Floats, old: Shape) -> Floats:
        grown = pack(self._grow(unpack(rows, self._blank(old)), state.shape), len(rows))
        grown[np.isnan(rows).all(axis=1)] = np.nan
        return grown

    def clean(self, events: Events) -> Events:
        eligible = _eligible(events)
        closed = ~eligible.any(axis=1)
        if closed.any():
            raise InvalidEvent(int(closed.argmax()), "no arm is eligible; name one not retired")
        if self._rule.takes_advice:
            return Events(advice.clean(events.advice, eligible), eligible)
        return events

    def faults(self, outcomes: Floats) -> dict[int, str]:
        wrong = np.flatnonzero(~((outcomes >= 0) & (outcomes <= 1)))
        return dict.fromkeys(wrong.tolist(), "a reward must be a number in the pool's reward range")

    def serve(
        self, state: Pool, events: Events, keys: Keys | None, draws: Floats, delays: Delays
    ) -> Served:
        size = len(draws)
        shares, row = self._shares(state, self._awake(events), keys, delays, size)
        trust = np.empty((size, 0))
        if self._rule.takes_advice:
            trust = shares[row]
            shares, row = advice.mix(trust, events.advice), np.arange(size)
        arm = draw(shares, row, draws)
        prediction = np.column_stack([arm, np.minimum(shares[row, arm], 1)])
        return Served(prediction, trust, np.empty((size, 0)))

    def learn(
        self,
        state: Pool,
        events: Events,
        keys: Keys | None,
        served: Served,
        outcomes: Floats,
        importance: Floats | None = None,  # always 1: a bandit wants every reward
    ) -> Learned:
        size, awake = len(outcomes), self._awake(events)
        arm = served.prediction[:, 0].astype(np.int64)
        probability = np.maximum(served.prediction[:, 1], _RAREST)
        backing = np.fmax(events.advice[np.arange(size), :, arm], 0)
        owner, arms = np.zeros(size, np.int64), state.shape.options
        rewards = Rewards(arm, probability, outcomes, awake, backing, owner, 1, arms)
        seen = state.seen._replace(restricted=state.seen.restricted or not awake.all())
        rows = None
        if keys is not None:
            bandits, owner = self._with_keyless(state, keys)
            by_key = rewards._replace(bandit=owner, bandits=len(keys.rows) + 1)
            rows = pack(self._update(bandits, by_key), by_key.bandits)[:-1]
            seen = seen._replace(keyed=seen.keyed or bool((keys.of_event >= 0).any()))
        return Learned(Pool(self._update(state.bandit, rewards), seen, state.shape), rows)

    def summary(
        self, state: Pool, active: Events, delays: Delays, key_row: Floats | None = None
    ) -> Summary:
        keys = None if key_row is None else Keys(key_row.reshape(1, -1), np.zeros(1, np.int64))
        bandit = state.bandit if keys is None else self._with_keyless(state, keys)[0]
        awake = self._awake(active)
        if self._rule.takes_advice and (advised := awake & (state.bandit.tally.awake > 0)).any():
            awake = advised
        weights = shares = self._shares(state, awake, keys, delays, 1)[0][0]
        if self._rule.takes_advice:  # shares depend on the advice, so show those of the past
            shares = bandit.tally.pulls[0] * _eligible(active)[0]
            shares = shares / max(shares.sum(), 1)
        notes = cautions(self._rule, state, None if keys is None else bandit)
        return summarise(bandit.tally, weights, shares, guarantee(self._rule, state, delays), notes)

    def _blank(self, shape: Shape) -> Bandits:
        if shape.options < 1:
            raise InvalidInput("a bandit pool needs arms")
        if self._rule.takes_advice and not shape.experts:
            raise InvalidInput(f'rule "{self.settings.rule}" needs experts to advise on the arms')
        if shape.experts and not self._rule.takes_advice:
            raise InvalidInput(
                f'rule "{self.settings.rule}" takes no advice; leave out the experts, or use "exp4"'
            )
        return Bandits(self._rule.start(shape.experts or shape.options), Tally.start(shape))

    def _grow(self, bandits: Bandits, shape: Shape) -> Bandits:
        tally = widen(bandits.tally, self._blank(shape).tally)
        return Bandits(self._rule.grow(bandits.rule, shape.experts or shape.options), tally)

    def _update(self, bandits: Bandits, rewards: Rewards) -> Bandits:
        return Bandits(self._rule.update(bandits.rule, rewards), bandits.tally.update(rewards))

    def _awake(self, events: Events) -> Bools:
        """The open choices; one row if all events agree, which spares most of the work."""
        awake = advice.awake(events.advice) if self._rule.takes_advice else _eligible(events)
        return awake[:1] if (awake == awake[:1]).all() else awake

    def _with_keyless(self, state: Pool, keys: Keys) -> tuple[Bandits, Ints]:
        """The keys' bandits, then a blank one for events with no key; and each event's bandit."""
        blank = self._blank(state.shape)
        rows = np.concatenate([keys.rows, pack(blank, 1)])
        rows[np.isnan(rows[:, -1])] = rows[-1]
        return unpack(rows, blank), keys.of_event % len(rows)

    def _shares(
        self, state: Pool, awake: Bools, keys: Keys | None, delays: Delays, size: int
    ) -> tuple[Floats, Ints]:
        """Distributions over the choices for a batch of `size`, and each event's row among them."""
        tally, arms = state.bandit.tally, state.shape.options
        decisions = tally.learned() + delays.outstanding + size
        delay = delays.total + size * (delays.outstanding + (size - 1) / 2)
        pooled = self._rule.shares(
            state.bandit.rule, awake, Clock(decisions, np.full((1, 1), delay), arms)
        )
        row = np.zeros(size, np.int64) if len(awake) == 1 else np.arange(size)
        if keys is None:
            return pooled, row

        bandits, owner = self._with_keyless(state, keys)
        rule, learned = bandits.rule, bandits.tally.learned()
        if len(awake) == 1:
            row = owner
        else:
            rule, learned = type(rule)(*(field[owner] for field in rule)), learned[owner]
        part = learned / np.maximum(tally.learned(), 1)  # a key's delay falls with its square
        own = self._rule.shares(rule, awake, Clock(learned + 1, delay * part**2, arms))
        # A key starts as the pool. The rarer rewards are, the longer its own evidence takes.
        mean = (tally.rewards.sum() + 1) / (tally.learned() + 1)
        borrowed = (1 + learned * mean / (_BORROWED * np.maximum(awake.sum(1)[:, None], 1))) ** -2
        return borrowed * pooled + (1 - borrowed) * own, row


def _eligible(events: Events) -> Bools:
    assert events.eligible is not None
    return events.eligible


def draw(shares: Floats, row: Ints, draws: Floats) -> Ints:
    """Invert each event's distribution function. An arm with no share is never drawn."""
    cumulative = shares.cumsum(axis=1)
    points = draws * cumulative[row, -1]
    if len(shares) == 1:
        arm: Ints = cumulative[0].searchsorted(points, side="right")
    else:
        arm = (cumulative[row] > points[:, None]).argmax(axis=1)
    return arm
