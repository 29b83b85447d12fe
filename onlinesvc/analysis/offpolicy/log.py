"""A log of decisions, read from a table and checked."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc.analysis.offpolicy import choices, dsjson, features
from onlinesvc.analysis.offpolicy.choices import Choices, Offers
from onlinesvc.analysis.tables import Table, doubts_about_spelling, moments
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput

ARM = "arm"  # the feature by which a model of the reward is told the arm

# Our own exports come first, then the names in the Open Bandit data and its library, then dsjson's.
_USUAL_NAMES = {
    "arm": ("arm", "action", "item_id", dsjson.ACTION),
    "probability": ("probability", "propensity_score", "propensity", "pscore", dsjson.PROBABILITY),
    "reward": ("reward", "click", dsjson.COST),
    "time": ("time", "timestamp"),
}
_EXPORT = {"id", "time", "key", "arm", "probability", "reward"}
_SMALLEST_PROBABILITY = 1e-100  # with the next limit, squared weighted rewards stay finite
LARGEST_REWARD = 1e18


class Layout(NamedTuple):
    """How to read a log. A column that is not named is found by its usual names."""

    arm: str | None = None
    probability: str | None = None
    reward: str | None = None
    reward_range: tuple[float, float] | None = None
    unanswered: float | Literal["ignore"] | None = None  # what a blank reward means
    time: str | None = None
    features: Sequence[str] = ()  # besides those that are named as features


class Offer(NamedTuple):
    """Where one arm could be drawn."""

    decisions: Ints  # rising
    actions: Ints | None  # the row of its own features at each

    def take(self, kept: NDArray[np.bool_]) -> "Offer":
        return Offer(self.decisions[kept], None if self.actions is None else self.actions[kept])


class Log(NamedTuple):
    """The decisions that have a reward, in order of time."""

    table: Table
    rows: Ints  # each one's row in the table
    arms: list[str]
    arm: Ints  # index into `arms`
    probability: Floats
    reward: Floats
    reward_range: tuple[float, float]
    when: Ints | Floats  # its time, or its row if the log has no times
    offers: Offers | None  # by columns
    features: Table  # with the rows of `table`
    actions: Table | None  # features that differ from arm to arm
    results: list[str]  # the columns of the arm, its probability and the reward
    notes: list[str]
    stands_for: Floats | None = None  # so many decisions each, in a log that was thinned
    costs: bool = False  # less is better

    @property
    def gains(self) -> Floats:
        """The rewards, of which more is better also in a log of costs."""
        return 0 - self.reward if self.costs else self.reward

    @property
    def context(self) -> Table:
        """The features, and an export's key: all that was known before the choice."""
        has_keys = is_export(self.table) and self.table.kind("key") != "empty"
        return self.features.beside({"(key)": self.table.column("key")} if has_keys else {})

    def offer(self, arm: int) -> Offer:
        """A log that does not say is taken to offer every arm at every decision."""
        if self.offers is None:
            return Offer(np.arange(len(self.arm)), None)
        entries = slice(*self.offers.indptr[arm : arm + 2])
        actions = None if self.actions is None else self.offers.data[entries] - 1
        return Offer(self.offers.indices[entries], actions)

    def chosen_actions(self) -> Ints:
        """Each chosen arm's row in `actions`."""
        if self.offers is None or self.actions is None:
            return np.zeros(len(self.arm), np.int64)
        return np.asarray(self.offers.tocsr()[np.arange(len(self.arm)), self.arm] - 1)

    def take(self, kept: Ints) -> "Log":
        return self._replace(
            rows=self.rows[kept],
            arm=self.arm[kept],
            probability=self.probability[kept],
            reward=self.reward[kept],
            when=self.when[kept],
            offers=None if self.offers is None else self.offers.tocsr()[kept].tocsc(),
            stands_for=None if self.stands_for is None else self.stands_for[kept],
        )


def is_export(table: Table) -> bool:
    return len(table.matches(_EXPORT)) == len(_EXPORT)


def read_log(table: Table, layout: Layout) -> Log:
    is_dsjson = dsjson.is_dsjson(table)
    table = dsjson.decisions(table) if is_dsjson else table
    rewards = _column(table, "reward", layout.reward)
    costs, notes = rewards == dsjson.COST, list[str]()
    low, high = layout.reward_range or _usual_range(table, rewards, costs, notes)
    if not -LARGEST_REWARD <= low < high <= LARGEST_REWARD:
        raise InvalidInput(
            f"the reward range must run from low to high, within ±{LARGEST_REWARD:g}, "
            f"not from {low:g} to {high:g}"
        )
    made, results = _choices(table, layout, is_dsjson)
    reward, blanks = _rewards(table, rewards, low, high, layout.unanswered)
    count = _counts(table, notes)
    rows = np.flatnonzero(~np.isnan(reward) & (count > 0))
    if not len(rows):
        raise InvalidInput(f"{table.source} has no decision with a reward")
    for name in {*results, rewards}.intersection(map(table.match, layout.features)):
        raise InvalidInput(f'"{name}" is known only after the choice, so it cannot be a feature')
    known = features.in_columns(table, layout.features)
    times = _times(table, layout.time, notes)
    notes += [*_repeats(table), *doubts_about_spelling(made.arms, "arms")]
    # Without times the rows may be sorted by arm or by reward, and those above a row would give it
    # away. So their order is never trusted.
    rows = np.random.default_rng(0).permutation(rows)
    return Log(
        table=table,
        rows=np.arange(len(table)),
        reward=reward,
        reward_range=(low, high),
        when=np.arange(len(table)) if times is None else times,
        features=dsjson.features(table).beside(known.columns) if is_dsjson else known,
        results=[*results, rewards],
        notes=[*table.notes, *blanks, *notes],
        stands_for=count if (count > 1).any() else None,
        costs=costs,
        **made._asdict(),
    ).take(rows if times is None else rows[np.argsort(times[rows], stable=True)])


def _choices(table: Table, layout: Layout, is_dsjson: bool) -> tuple[Choices, list[str]]:
    """Also the columns that they were read from."""
    made, columns = None, ["a", "p"]
    usual = layout.arm in (None, dsjson.ACTION) and layout.probability in (None, dsjson.PROBABILITY)
    if is_dsjson and usual:
        made = dsjson.choices(table, by_number=layout.arm is not None)
        columns += [name for name in (dsjson.ACTION, dsjson.PROBABILITY) if name in table.names]
    if made is None:
        columns = [_column(table, role, getattr(layout, role)) for role in ("arm", "probability")]
        made = choices.in_columns(table, *columns)
    wrong = ~((made.probability >= _SMALLEST_PROBABILITY) & (made.probability <= 1))
    table.refuse(columns[-1], wrong, "must be the chosen arm's probability, above 0 and at most 1")
    return made, columns


def _times(table: Table, given: str | None, notes: list[str]) -> Ints | Floats | None:
    if given is not None:
        return moments(table, table.find(given))
    for name in table.matches(_USUAL_NAMES["time"]):
        try:
            return moments(table, name)
        except InvalidInput as error:
            notes.append(f"The decisions are taken in random order, since {error}.")
    return None


def _column(table: Table, role: str, given: str | None) -> str:
    if given is not None:
        return table.find(given)
    if found := table.matches(_USUAL_NAMES[role]):
        return found[0]
    raise InvalidInput(
        f'{table.source} has no column "{role}"; name one of '
        f"{', '.join(table.names[:20])} with --{role}"
    )


def _usual_range(table: Table, name: str, costs: bool, notes: list[str]) -> tuple[float, float]:
    """What an export states, or else 0 to 1. An export or a dsjson log may widen that."""
    if len(table.matches(["reward_low", "reward_high"])) == 2:
        low = float(np.fmin.reduce(table.numbers("reward_low"), initial=np.inf))
        high = float(np.fmax.reduce(table.numbers("reward_high"), initial=-np.inf))
        if low < high:
            return low, high
    low, high = (-1.0, 0.0) if costs else (0.0, 1.0)
    if not costs and not is_export(table):
        return low, high
    rewards = table.numbers(name)
    seen = float(np.nanmin(rewards, initial=low)), float(np.nanmax(rewards, initial=high))
    if seen != (low, high):
        notes.append(
            "The intervals take rewards to lie from {:g} to {:g}, as those in the log do. If "
            "others are possible, give --reward-range.".format(*seen)
        )
    return seen


def _counts(table: Table, notes: list[str]) -> Floats:
    """How many decisions each row stands for. A dsjson logger may drop or defer some."""
    count = np.ones(len(table))
    if name := table.match("pdrop"):
        dropped = np.nan_to_num(table.numbers(name))
        table.refuse(name, (dropped < 0) | (dropped >= 1), "must be from 0 to below 1")
        count /= 1 - dropped
        if dropped.any():
            notes.append(f'Each decision counts 1 / (1 - "{name}") times, for those not logged.')
    if (name := table.match("_skipLearn")) and (skipped := table.numbers(name) == 1).any():
        count[skipped] = 0
        notes.append(f'Decisions marked "{name}" are left out: {skipped.sum():,}.')
    return count


def _rewards(
    table: Table, name: str, low: float, high: float, unanswered: float | Literal["ignore"] | None
) -> tuple[Floats, list[str]]:
    """The rewards, NaN where a decision is left out, and a note of what became of blank ones."""
    reward = table.numbers(name)
    inside = f"must lie from {low:g} to {high:g}; set another range with --reward-range LOW HIGH"
    table.refuse(name, (reward < low) | (reward > high), inside)
    blank = np.isnan(reward)
    if unanswered is not None and unanswered != "ignore":
        if not low <= unanswered <= high:
            raise InvalidInput(f"--unanswered {inside}")
        note = f"Blank rewards are counted as {unanswered:g}: {blank.sum():,} of {len(blank):,}."
        return np.where(blank, unanswered, reward), [note] if blank.any() else []
    if blank.all() or not blank.any():
        return reward, []
    if unanswered is None and np.nanmin(reward) == np.nanmax(reward):
        raise InvalidInput(
            f"{table.source}: every reward is {np.nanmax(reward):g} or blank, so say what a blank "
            "means: --unanswered 0 if it is no click, or --unanswered ignore to leave it out"
        )
    return reward, [
        f"Decisions with a blank reward are left out: {blank.sum():,} of {len(blank):,}. "
        "If silence means a reward, such as 0 for no click, give it with --unanswered."
    ]


def _repeats(table: Table) -> list[str]:
    if table.match("id") is None:
        return []
    codes, distinct = table.codes("id", keep_na=True)
    repeats = np.count_nonzero(codes >= 0) - len(distinct)
    if not repeats:
        return []
    return [
        f"Rows that repeat an earlier id: {repeats:,}. Each is counted, so if exports overlap, "
        "the intervals are too narrow."
    ]
