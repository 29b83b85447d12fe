"""What every hosted expert looks like from outside."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Column: TypeAlias = NDArray[Any]  # numbers with NaN for a gap, or objects: str, bytes or None
Features: TypeAlias = Mapping[str, Column]  # columns of equal length
Output: TypeAlias = Literal["number", "probabilities", "score"]


class ModelError(ValueError):
    """A model, or the features given to it, cannot be used. The message is fit for users."""


class FeatureError(ModelError):
    """The model is sound, but a feature that it needs is absent or of the wrong type."""


class AbsentFeature(FeatureError):
    """A whole column is lacking, so no row can be used."""


class Outage(ModelError):
    """A remote model cannot answer now, whatever the rows."""


class Expert(Protocol):
    """A model that gives advice on batches of rows."""

    features: tuple[str, ...]  # the columns it needs; empty if it takes whatever comes
    output: Output
    classes: tuple[str, ...]  # in column order; empty if the model has only positions

    def advise(self, features: Features) -> Floats:
        """Advice of shape (rows,), or (rows, classes), with NaN for asleep. Changes no state."""


@runtime_checkable
class Learning(Expert, Protocol):
    """An expert with state.

    The same rows in the same order give the same state, however they are cut into batches and
    whether or not `snapshot` and `restore` come between them. One thread at a time may use it.
    """

    changes_on_see: bool

    def see(self, features: Features) -> Floats:
        """Advise at prediction time, and take the rows in if `changes_on_see`."""

    def learn(self, features: Features, outcomes: Column) -> None:
        """Learn from outcomes: float64 numbers, or an object array of class names."""

    def snapshot(self) -> bytes:
        """The whole state."""

    def restore(self, snapshot: bytes) -> None:
        """Return to the state that `snapshot` gave."""
