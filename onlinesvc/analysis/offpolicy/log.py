"""A log of decisions, read from a table and checked."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc.analysis.tables import Table, doubts_about_spelling
from onlinesvc.errors import InvalidInput

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Our own exports come first, then the names in the Open Bandit data and its library, then dsjson's.
_USUAL_NAMES = {
    "arm": ("arm", "action", "item_id", "_label_Action"),
    "probability": (
        "probability",
        "propensity_score",
        "propensity",
        "pscore",
        "_label_probability",
    ),
    "reward": ("reward", "click", "_label_cost"),
}
_EXPORT = {"id", "time", "key", "arm", "probability", "reward"}
_SMALLEST_PROBABILITY = 1e-100  # with the next limit, squared weighted rewards stay finite
_LARGEST_REWARD = 1e18


class Layout(NamedTuple):
    """How to read a log. A column that is not named is found by its usual names."""

    arm: str | None = None
    probability: str | None = None
    reward: str | None = None
    reward_range: tuple[float, float] | None = None
    unanswered: float | Literal["ignore"] | None = None  # what a blank reward means


class Log(NamedTuple):
    """The decisions that have a reward."""

    table: Table
    rows: Ints  # each one's row in the table
    arms: list[str]
    arm: Ints  # index into `arms`
    probability: Floats
    reward: Floats
    reward_range: tuple[float, float]
    notes: list[str]
    stands_for: Floats | None = None  # so many decisions each, in a log that was thinned
    costs: bool = False  # less is better


def read_log(table: Table, layout: Layout) -> Log:
    rewards = _column(table, "reward", layout.reward)
    costs, notes = rewards == "_label_cost", list[str]()
    low, high = layout.reward_range or _usual_range(table, rewards, costs, notes)
    if not -_LARGEST_REWARD <= low < high <= _LARGEST_REWARD:
        raise InvalidInput(
            f"the reward range must run from low to high, within ±{_LARGEST_REWARD:g}, "
            f"not from {low:g} to {high:g}"
        )
    name = _column(table, "arm", layout.arm)
    arm, arms = table.codes(name, keep_na=True)
    refuse(table, name, arm < 0, "must name the arm that was chosen")

    name = _column(table, "probability", layout.probability)
    probability = table.numbers(name)
    possible = (probability >= _SMALLEST_PROBABILITY) & (probability <= 1)
    refuse(table, name, ~possible, "must be the chosen arm's probability, above 0 and at most 1")

    reward, blanks = _rewards(table, rewards, low, high, layout.unanswered)
    count = _counts(table, notes)
    rows = np.flatnonzero(~np.isnan(reward) & (count > 0))
    if not len(rows):
        raise InvalidInput(f"{table.source} has no decision with a reward")
    if costs:
        notes.append(f'The values are costs, from "{rewards}", so the lowest is the best.')
    notes = [*table.notes, *blanks, *notes, *_repeats(table), *doubts_about_spelling(arms, "arms")]
    decisions = arm[rows], probability[rows], reward[rows]
    thinned = count[rows] if (count > 1).any() else None
    return Log(table, rows, arms, *decisions, (low, high), notes, thinned, costs)


def refuse(table: Table, column: str, wrong: NDArray[np.bool_], reason: str) -> None:
    """Raise an error that names the first wrong cell, and the lines of the next few."""
    rows = np.flatnonzero(wrong).tolist()
    if not rows:
        return
    cell = table.texts(column, keep_na=True)[rows[0]]
    found = "is blank" if cell is None else f'is "{cell[:60]}"'
    others = ", ".join(str(table.line(row)) for row in rows[1:6]) + (", ..." if rows[6:] else "")
    more = f" ({len(rows) - 1:,} more: {others})" if others else ""
    raise InvalidInput(f"{table.where(rows[0], column)} {found}, but {reason}{more}")


def _column(table: Table, role: str, given: str | None) -> str:
    if given is not None:
        return table.find(given)
    for name in _USUAL_NAMES[role]:
        if found := table.match(name):
            return found
    raise InvalidInput(
        f'{table.source} has no column "{role}"; name one of '
        f"{', '.join(table.names[:20])} with --{role}"
    )


def _usual_range(table: Table, name: str, costs: bool, notes: list[str]) -> tuple[float, float]:
    """0 to 1. But a service wrote an export or a dsjson log, so a reward beyond that is no slip."""
    low, high = (-1.0, 0.0) if costs else (0.0, 1.0)
    if not costs and not set(table.names) >= _EXPORT:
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
        refuse(table, name, (dropped < 0) | (dropped >= 1), "must be from 0 to below 1")
        count /= 1 - dropped
        if dropped.any():
            notes.append(f'Each decision counts 1 / (1 - "{name}") times, for those not logged.')
    if (name := table.match("_skipLearn")) and (skipped := table.numbers(name) == 1).any():
        count[skipped] = 0
        notes.append(f'Decisions marked "{name}" are left out: {skipped.sum():,}.')
    return count


def _rewards(
    table: Table, name: str, low: float, high: float, silence: float | Literal["ignore"] | None
) -> tuple[Floats, list[str]]:
    """The rewards, NaN where a decision is left out, and a note of what became of blank ones."""
    reward = table.numbers(name)
    inside = f"must lie from {low:g} to {high:g}; set another range with --reward-range LOW HIGH"
    refuse(table, name, (reward < low) | (reward > high), inside)
    blank = np.isnan(reward)
    if silence is not None and silence != "ignore":
        if not low <= silence <= high:
            raise InvalidInput(f"--unanswered {inside}")
        note = f"Blank rewards are counted as {silence:g}: {blank.sum():,} of {len(blank):,}."
        return np.where(blank, silence, reward), [note] if blank.any() else []
    if blank.all() or not blank.any():
        return reward, []
    if silence is None and np.nanmin(reward) == np.nanmax(reward):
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
