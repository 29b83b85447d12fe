"""A model file as a policy: a classifier of the arms, or a model of the reward."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import experts
from onlinesvc import identity
from onlinesvc.analysis.offpolicy import policies, provenance
from onlinesvc.analysis.offpolicy.log import ARM, Log
from onlinesvc.analysis.offpolicy.policies import Policies, Share
from onlinesvc.analysis.tables import Table
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput, hint

_FOLDS = 5
_ENOUGH_NEW = 0.25  # the share of a log that a model must not have seen, to be judged on that alone
_BATCH = 1 << 16  # rows that a model is given at once

Columns = dict[str, NDArray[Any]]


class Model(NamedTuple):
    name: str
    data: bytes
    expert: experts.Expert


def read_model(path: str, classes: Sequence[str] = ()) -> Model:
    """`classes` are the arms that the labels 0, 1, ... of a classifier stand for."""
    with _blaming(path):
        data = experts.dump(path)
        found = experts.inspect(data)
        if found.learns:
            raise experts.ModelError("it learns in a pool, and its file holds nothing learned")
        if classes and found.output == "probabilities" and ARM not in found.features:
            data = experts.dump(data, classes=classes)
        return Model(path, data, experts.load(data))


def unseen_part(log: Log, models: Sequence[Model]) -> Log:
    """The decisions that `train` gave to none of the models, if there are enough of them."""
    new = np.ones(len(log.arm), bool)
    for model in models:
        new &= ~provenance.seen(model.data, log)
    if new.all() or new.mean() < _ENOUGH_NEW:
        return log
    note = f"Decisions that a model was trained on are left out: {(~new).sum():,} of {len(new):,}."
    return log.take(np.flatnonzero(new))._replace(notes=[*log.notes, note])


def as_policy(log: Log, model: Model, greedy: bool = False) -> Policies:
    """`greedy` takes a classifier's likeliest arm, where a pool draws by its probabilities."""
    with _blaming(model.name):
        inputs, notes = _Inputs(log, model.expert), list[str]()
        if ARM not in model.expert.features:
            scores = _of_classes(log, model.expert, inputs, notes)
            shares = _best(log, scores) if greedy else _in_proportion(log, scores)
        elif provenance.seen(model.data, log).any():
            shares = _best(log, _of_rewards(log, _refitted(log, model, inputs), inputs))
            notes.append(
                f"{model.name} was trained on this log, which would flatter it. So each of "
                f"{_FOLDS} parts is judged with a copy that was trained on the others. A later "
                "log judges the file itself."
            )
        else:
            shares = _best(log, _of_rewards(log, [model.expert], inputs))
    return policies.from_shares(log, model.name, shares)._replace(notes=notes)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except experts.ModelError as error:
        raise InvalidInput(f"{name}: {error}") from None


class _Inputs:
    """A model's features for any pairs of decision and arm, typed as it was trained."""

    def __init__(self, log: Log, expert: experts.Expert) -> None:
        self._arms = np.array(log.arms, object)
        self._shared: Columns = {}
        self._own: Columns = {}
        example = expert.example(1) if hasattr(expert, "example") else {}
        for name in expert.features:
            if name != ARM:
                table, column = _find(log, name)
                values = _typed(table, column, example.get(name))
                if table is log.actions:
                    self._own[name] = values
                else:
                    self._shared[name] = values[log.rows]

    @property
    def by_arm(self) -> list[str]:
        return list(self._own)

    def of(self, decisions: Ints, arms: Ints, actions: Ints | None) -> Columns:
        shared = {name: values[decisions] for name, values in self._shared.items()}
        own = {name: values[actions] for name, values in self._own.items()}
        return shared | own | {ARM: self._arms[arms]}


def _find(log: Log, name: str) -> tuple[Table, str]:
    """By its name; or, in dsjson, by that name within one namespace."""
    tables = [log.features, *([log.actions] if log.actions else [])]
    for table in [*tables, log.table]:
        if name in table.names and (table is not log.table or name not in log.results):
            return table, name
    known = [(table, column) for table in tables for column in table.names]
    alike = [(table, column) for table, column in known if column.endswith(f".{name}")]
    if len(alike) == 1:
        return alike[0]
    if (column := log.table.match(name)) in log.results:
        raise experts.ModelError(f'its feature "{name}" is known only after the choice')
    if column is None:
        names = [*(column for _, column in known), *log.table.names]
        raise experts.ModelError(
            f'{log.table.source} lacks its feature "{name}"{hint(name, names)}'
        )
    return log.table, column


def _typed(table: Table, name: str, example: NDArray[Any] | None) -> NDArray[Any]:
    """Categories go as text, in which a model finds its numbers and flags too."""
    if example is not None:
        numeric = example.dtype != object
    elif table.kind(name) == "number":  # whole numbers may be codes
        numeric = bool((table.numbers(name) % 1 > 0).any())
    else:
        numeric = {text.lower() for text in table.codes(name)[1]} <= {"true", "false"}
    if numeric:
        return table.numbers(name)
    keep_na = example is None or isinstance(example[0], str)
    return np.array(table.texts(name, keep_na=keep_na), object)


def _advice(expert: experts.Expert, columns: Columns) -> Floats:
    starts = range(0, len(columns[ARM]), _BATCH)
    batches = ({name: one[i : i + _BATCH] for name, one in columns.items()} for i in starts)
    return np.concatenate([expert.advise(batch) for batch in batches])


def _of_classes(log: Log, expert: Any, inputs: _Inputs, notes: list[str]) -> list[Floats]:
    """For each arm, the classifier's probability of it wherever it was on offer."""
    if expert.output != "probabilities":
        raise experts.ModelError(f'a model of the reward needs a text feature named "{ARM}"')
    for name in inputs.by_arm:
        raise experts.ModelError(f'"{name}" differs by arm, so a classifier of arms cannot use it')
    everyone = np.arange(len(log.arm))
    chances = _advice(expert, inputs.of(everyone, log.arm, None))
    labels = list(expert.classes) or [str(label) for label in range(chances.shape[1])]
    column = {name: at for at, name in enumerate(identity.spelled_as(log.arms, labels))}
    strangers = [name for name in column if name not in log.arms]
    if len(strangers) == len(column) or (strangers and not expert.classes):
        raise experts.ModelError(
            f"its classes {labels[:10]} are not the arms {log.arms[:10]}. If they are numbers that "
            "stand for arms, name those in order with --classes. A model of the reward needs a "
            f'text feature named "{ARM}"'
        )
    if strangers:
        notes.append(
            f"Classes that are no arms of the log count as not eligible: {strangers[:10]}."
        )
    nothing = 0 * chances[:, 0]  # NaN where the model is asleep
    return [
        (chances[:, column[name]] if name in column else nothing)[log.offer(arm).decisions]
        for arm, name in enumerate(log.arms)
    ]


def _of_rewards(log: Log, copies: Sequence[experts.Expert], inputs: _Inputs) -> list[Floats]:
    """For each arm, its expected reward wherever it was on offer. The copies take turns."""
    scores = []
    for arm in range(len(log.arms)):
        decisions, actions = log.offer(arm)
        scores.append(np.empty(len(decisions)))
        for turn, expert in enumerate(copies):
            if len(at := np.flatnonzero(decisions % len(copies) == turn)):
                own = None if actions is None else actions[at]
                advice = _advice(expert, inputs.of(decisions[at], np.full(len(at), arm), own))
                if advice.shape[1:] not in ((), (2,)):
                    raise experts.ModelError("a model of the reward gives a number, or two classes")
                scores[-1][at] = advice if advice.ndim == 1 else advice[:, 1]
    return scores


def _refitted(log: Log, model: Model, inputs: _Inputs) -> list[experts.Expert]:
    """For each fold, a model like this one that has not seen it."""
    copies, everyone, actions = [], np.arange(len(log.arm)), log.chosen_actions()
    for fold in range(_FOLDS):
        rows = everyone[everyone % _FOLDS != fold]
        columns = inputs.of(rows, log.arm[rows], actions[rows])
        weights = None if log.stands_for is None else log.stands_for[rows]
        copy = provenance.untrained(model.data).fit(columns, log.gains[rows], weights)
        copies.append(experts.load(experts.dump(copy)))
    return copies


def _best(log: Log, scores: list[Floats]) -> list[Share]:
    """The eligible arm with the highest score. Arms that tie share the decision."""
    highest = np.full(len(log.arm), np.nan)
    for arm, score in enumerate(scores):
        decisions = log.offer(arm).decisions
        highest[decisions] = np.fmax(highest[decisions], score)
    tops = [score == highest[log.offer(arm).decisions] for arm, score in enumerate(scores)]
    return _normalised(log, [top.astype(np.float64) for top in tops])


def _in_proportion(log: Log, scores: list[Floats]) -> list[Share]:
    """As under Exp4, a model that wants no eligible arm advises them all evenly."""
    unwanted = _totals(log, scores) == 0
    even = [unwanted[log.offer(arm).decisions] for arm in range(len(scores))]
    return _normalised(log, [np.nan_to_num(a + b) for a, b in zip(scores, even, strict=True)])


def _normalised(log: Log, weights: list[Floats]) -> list[Share]:
    totals, shares = _totals(log, weights), []
    for arm, weight in enumerate(weights):
        offer = log.offer(arm).take(weight > 0)
        shares.append(Share(arm, offer, weight[weight > 0] / totals[offer.decisions]))
    return shares


def _totals(log: Log, by_arm: list[Floats]) -> Floats:
    totals = np.zeros(len(log.arm))
    for arm, values in enumerate(by_arm):
        totals[log.offer(arm).decisions] += values
    return totals
