"""Which of a LightGBM model's features were pandas categories.

Its file lists the categories of every column of that dtype, in order, but not which columns they
were. Those that it calls categorical need not be: the user may name integers as such, and leave
out a column of categories. Any feature whose training values could be codes is a candidate.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from experts.categories import Categories, is_number
from experts.columns import Matrix, select
from experts.kinds.lightgbm_text import Text
from experts.protocol import FeatureError, Features, Floats, ModelError

Columns = tuple[int, ...]  # a feature's position for each list of categories
CONCLUSIVE = 1e6  # as a score


class InferredMatrix:
    """A `Matrix` for lists of categories whose features are inferred.

    Categories that look nothing like codes, such as text or 10, 20, 30, show in each request where
    they belong. For others the file must tell, and `faults` says if it does not.
    """

    def __init__(self, text: Text, names: Sequence[str], lists: list[list[Any]]) -> None:
        self._names, self._lists = names, [Categories("", values) for values in lists]
        low, high, self._declared = _training_values(text)
        self._split_by_size = np.zeros(text.features, bool)
        for tree in text.trees:
            self._split_by_size[tree["split_feature"]] = True
        self._split_by_size &= ~self._declared
        counts = np.array([len(values) for values in lists])[:, None]
        # (lists, features): whether a feature's values were within the codes, and spanned them.
        self._fits = _whole(text) & ~(low < 0) & ~(high >= counts)
        self._exact = (low == 0) & (high == counts - 1)
        likeliest = self._best((len(lists) + 1) * self._declared + self._exact)
        if likeliest is None:
            raise ModelError("the model's pandas categories fit none of its features")
        self._likeliest = likeliest
        self._rivals = {at: rival for at in range(len(lists)) if (rival := self._rival(at))}
        self._evident = [at for at in self._rivals if not _like_codes(lists[at], len(lists[at]))]
        self._matrix = lru_cache(16)(self._build)

    def __call__(self, features: Features) -> Floats:
        try:
            matrix = self._matrix(self._likeliest)(features)
            if not np.isnan(matrix[[self._likeliest[at] for at in self._evident]]).any():
                return matrix
        except FeatureError:
            if not self._evident:
                raise
        return self._matrix(self._best(self._evidence(features)) or self._likeliest)(features)

    def faults(self) -> Iterator[str]:
        yield from self._matrix(self._likeliest).faults()
        for at in self._rivals:
            column, values = self._likeliest[at], self._lists[at].values
            # Categories that are their own codes matter only for an unseen value. It becomes a gap,
            # which a split by category treats alike, and a split by size does not.
            alike = self._declared[column] and values == list(range(len(values)))
            rival = self._rival(at, self._split_by_size) if alike else self._rivals[at]
            if rival and at not in self._evident:
                likeliest = json.dumps([self._names[column] for column in self._likeliest])
                yield (
                    f"LightGBM does not record whether the categories {values[:5]} are those of "
                    f'"{self._names[column]}" or of "{self._names[rival[at]]}". Push the model '
                    "with the names of all its columns of the dtype category, in --categories or "
                    f"as in categories={likeliest}"
                )

    def _build(self, columns: Columns) -> Matrix:
        pairs = zip(columns, self._lists, strict=True)
        return Matrix(self._names, {self._names[column]: known.values for column, known in pairs})

    def _rival(self, at: int, among: Any = True) -> Columns | None:
        """The closest reading that gives this list to another feature, within the mask `among`."""
        scores = self._exact.astype(float)
        scores[at] = np.where(among, scores[at], -np.inf)
        scores[at, self._likeliest[at]] = -np.inf
        return self._best(scores)

    def _best(self, scores: Any) -> Columns | None:
        """The rising features with the highest sum of scores, (lists, features), if any fit."""
        totals = np.where(self._fits, scores, -np.inf)
        for at in range(1, len(totals)):
            totals[at] += np.append(-np.inf, np.maximum.accumulate(totals[at - 1])[:-1])
        if totals[-1].max() == -np.inf:
            return None
        columns = [len(self._names)]
        for row in totals[::-1]:
            columns.insert(0, int(row[: columns[0]].argmax()))
        return tuple(columns[:-1])

    def _evidence(self, features: Features) -> Floats:
        """Scores for `_best`. Where the values tell nothing, the likeliest reading stands."""
        scores = np.zeros(self._fits.shape)
        scores[range(len(scores)), self._likeliest] = 0.5 / len(scores)
        columns = select(features, self._names)
        for column in np.flatnonzero(self._fits[self._evident].any(axis=0)).tolist():
            values = set(columns[column].tolist())
            for at in self._evident:
                if self._fits[at, column]:
                    scores[at, column] += _support(self._lists[at], values)
        return scores


def _support(known: Categories, values: set[Any]) -> float:
    """For the claim that a feature with these values has these categories."""
    try:
        read = [known.read(value) for value in values]
    except FeatureError:
        return -CONCLUSIVE
    text = any(isinstance(value, str) for value in read)
    listed = any(value in known for value in read)
    return CONCLUSIVE * text + listed - _like_codes(read, len(known.values))


def _like_codes(values: list[Any], count: int) -> bool:
    return any(is_number(value) and 0 <= value < count and value % 1 == 0 for value in values)


def _training_values(text: Text) -> tuple[Floats, Floats, Any]:
    """For each feature: its least and greatest value, NaN if unused, and if it is categorical."""
    low, high = np.full((2, text.features), np.nan)
    declared = np.zeros(text.features, bool)
    if listed := re.search(r"^\[categorical_feature: ([\d,]+)\]", text.footer, re.MULTILINE):
        declared[list(map(int, listed[1].split(",")))] = True
    for column, info in enumerate(text.header["feature_infos"].split(" ")):
        if info != "none":
            values = [float(value) for value in info.strip("[]").split(":")]
            if not info.startswith("["):
                declared[column], values = True, [value for value in values if value >= 0]
            low[column], high[column] = min(values, default=np.nan), max(values, default=np.nan)
    return low, high, declared


def _whole(text: Text) -> Any:
    """For each feature, whether it could hold only integers: cuts lie halfway between values."""
    whole = np.ones(text.features, bool)
    for tree in text.trees:
        doubled = 2 * tree["threshold"].clip(-1e15, 1e15)
        whole[tree["split_feature"][np.abs(doubled - np.rint(doubled)) > 1e-6]] = False
    return whole


def stated(names: Sequence[str], lists: list[list[Any]], given: Any) -> dict[str, list[Any]]:
    """The categories by feature, from the user's mapping or list of names."""
    if isinstance(given, Mapping):
        return {name.replace(" ", "_"): values for name, values in given.items()}
    if not len(given) == len(set(given)) == len(lists):
        raise ModelError(
            f"the model has {len(lists)} columns of the dtype category, "
            f"but categories names {len(set(given))}"
        )
    place = {name: column for column, name in enumerate(names)}
    ordered = sorted((name.replace(" ", "_") for name in given), key=lambda n: place.get(n, -1))
    return dict(zip(ordered, lists, strict=True))
