"""Advice about classes: `expert:class` probabilities, votes, or one probability an expert."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onlinesvc.analysis.tables import Table, folded
from onlinesvc.core.checks import SUM_TOLERANCE
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput, hint

MOST_CLASSES = 1000
MOST_CELLS = 500_000_000  # events times experts times classes: 4 GB

# A lone probability is that of the second.
_PAIRS = [("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes")]


class Labels(NamedTuple):
    codes: Ints  # (rows,): index into `names`, or -1
    names: list[str]


class Advice(NamedTuple):
    """With the outcomes, since the classes are found in both."""

    experts: list[str]
    classes: list[str]  # empty for numbers and quantiles
    values: Floats  # (rows, experts), or (rows, experts, classes or levels)
    outcomes: Floats  # (rows,): a number or the index of a class; NaN if unknown
    positive: str = ""  # of two classes, the one whose probability is given alone


def labels_of(table: Table, name: str) -> Labels:
    """A column of classes, in which 1.0 is 1 and TRUE is true."""
    codes, names = table.codes(name)
    return Labels(codes, [_canonical(name) for name in names])


def _canonical(label: str) -> str:
    if label.lower() in ("true", "false"):
        return label.lower()
    number = re.fullmatch(r"\+?(-?\d+)(\.0*)?", label)
    return number[1] if number else label


def split(name: str) -> tuple[str, str]:
    """The expert and the class in a column's name; no class if there is no colon."""
    expert, _, label = (part.strip() for part in name.rpartition(":"))
    return (expert, _canonical(label)) if expert and label else (name, "")


def names_classes(table: Table, outcome: str, names: Sequence[str]) -> bool:
    """Whether what follows the colons in `names` are outcomes, and not just part of the names."""
    named = {split(name)[1] for name in names} - {""}
    if not named:
        return False
    seen = set(labels_of(table, outcome).names)
    return bool(seen & named) and len(seen - named) <= 1


def is_vote(table: Table, name: str, outcomes: Labels) -> bool:
    """Whether most of a column's cells name classes."""
    codes, names = labels_of(table, name)
    seen = {folded(label) for label in outcomes.names}
    known = np.array([folded(label) in seen for label in names], bool)
    return bool(names) and 2 * known[codes[codes >= 0]].sum() >= (codes >= 0).sum()


def read(table: Table, names: Sequence[str], source: Table, outcome: str) -> Advice:
    """The columns `names` as advice on the classes in a column of `source`."""
    outcomes = labels_of(source, outcome)
    pair = next((p for p in _PAIRS if {n.lower() for n in outcomes.names} <= set(p)), None)
    named = {name: split(name) for name in names if split(name)[1] and table.kind(name) != "text"}
    plain = [name for name in names if name not in named and table.kind(name) != "empty"]
    votes, lone = _votes_and_lone(table, plain, outcomes, pair)
    seen = [outcomes.names, pair if lone and pair else (), *(one.names for one in votes.values())]
    classes = _classes([label for _, label in named.values()], seen)
    expert_of = {name: named[name][0] if name in named else name for name in names}
    experts = {expert: i for i, expert in enumerate(dict.fromkeys(expert_of.values()))}
    check_size(source, outcome, len(experts), len(classes))

    advice = np.full((len(table), len(experts), len(classes)), np.nan)
    for name, cast in votes.items():
        chosen = indices(table, name, cast, classes)[:, None]
        advice[:, experts[name]] = np.where(chosen >= 0, chosen == np.arange(len(classes)), np.nan)
    given: dict[str, list[int]] = {}
    for name in [*named, *lone]:
        label = named[name][1] if name in named else (pair or ("", ""))[1]
        index = _index(label, classes)
        if expert_of[name] in votes or index in given.get(expert_of[name], ()):
            raise InvalidInput(
                f'{table.source}, column "{name}": "{expert_of[name]}" advises twice'
            )
        advice[:, experts[expert_of[name]], index] = _probabilities(table, name)
        given.setdefault(expert_of[name], []).append(index)
    for expert, present in given.items():
        absent = [i for i in range(len(classes)) if i not in present]
        if len(absent) > 1:
            raise InvalidInput(f'{table.source} has no column "{expert}:{classes[absent[0]]}"')
        if absent:
            total = advice[:, experts[expert], present].sum(1)
            advice[:, experts[expert], absent[0]] = np.maximum(1 - total, 0)
    alone = {present[0] for present in given.values() if len(present) == 1}
    positive = classes[alone.pop()] if len(alone) == 1 and len(classes) == 2 else ""
    labels = indices(source, outcome, outcomes, classes)
    return Advice(list(experts), classes, advice, labels, positive)


def _votes_and_lone(
    table: Table, names: list[str], outcomes: Labels, pair: tuple[str, str] | None
) -> tuple[dict[str, Labels], list[str]]:
    """The columns that name a class, and those with the probability of the second of a pair."""
    lone = [name for name in names if pair and pair[0] != "-1" and table.kind(name) != "text"]
    votes = {name: labels_of(table, name) for name in names if name not in lone}
    for name in list(votes):
        if table.kind(name) == "text" or (is_vote(table, name, outcomes) and _whole(votes[name])):
            continue
        if not pair:
            examples = (f'"{name}:{label}"' for label in sorted(outcomes.names)[:2] or ["class"])
            raise InvalidInput(
                f'{table.source}, column "{name}": it is unclear of which class these are the '
                f"probabilities; give it a name such as {' or '.join(examples)}"
            )
        lone.append(name)
        del votes[name]
    return votes, lone


def _classes(in_names: list[str], in_cells: Sequence[Sequence[str]]) -> list[str]:
    """If the columns' names give two or more, any other label is refused later."""
    classes = list(dict.fromkeys(in_names))
    for labels in in_cells if len(classes) < 2 else ():
        if len(classes) <= MOST_CLASSES:
            known = {folded(label) for label in classes}
            classes += sorted({label for label in labels if folded(label) not in known})
    return classes


def _probabilities(table: Table, name: str) -> Floats:
    values = table.numbers(name)
    for row in np.flatnonzero((values < 0) | (values > 1 + SUM_TOLERANCE))[:1].tolist():
        raise InvalidInput(f"{table.where(row, name)}: {values[row]:g} is not a probability")
    return values


def check_size(source: Table, outcome: str, experts: int, classes: int) -> None:
    """Refuse an outcome that cannot be one of classes."""
    where = f'{source.source}, column "{outcome}"'
    if classes < 2:
        raise InvalidInput(f"{where}: there must be two classes or more")
    if classes > MOST_CLASSES:
        raise InvalidInput(
            f"{where}: more than {MOST_CLASSES:,} classes; numbers need a loss such as square"
        )
    if len(source) * experts * classes > MOST_CELLS:
        raise InvalidInput(f"{where}: rows x experts x classes is over {MOST_CELLS:,}")


def indices(table: Table, name: str, labels: Labels, classes: list[str]) -> Floats:
    """Each row's class as an index, or NaN."""
    found = [_index(label, classes) for label in labels.names]
    if -1 in found:
        code = found.index(-1)
        label = labels.names[code]
        raise InvalidInput(
            f'{table.where(int((labels.codes == code).argmax()), name)}: "{label}" is none of '
            f"the classes {', '.join(classes[:20])}{hint(label, classes)}"
        )
    return np.array([*found, np.nan])[labels.codes]


def _index(label: str, classes: list[str]) -> int:
    if label in classes:
        return classes.index(label)
    return next((i for i, c in enumerate(classes) if folded(c) == folded(label)), -1)


def _whole(labels: Labels) -> bool:
    return all(re.fullmatch(r"-?\d+", label) for label in labels.names)
