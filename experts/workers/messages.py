"""What passes between a worker and its parent: pickles, each after its length."""

import pickle
import struct
from typing import Any, NamedTuple

import numpy as np

from experts.protocol import (
    AbsentFeature,
    Column,
    FeatureError,
    Features,
    Floats,
    ModelError,
    Outage,
    Output,
)

LENGTH = struct.Struct("<Q")


class Raised(ModelError):
    """The model raised something that it had not foreseen."""


# A reply is (None, result), or (one of these, message). After a MemoryError the worker exits.
ERRORS = (MemoryError, AbsentFeature, FeatureError, Outage, Raised, ModelError)


class About(NamedTuple):
    """A model, as loaded for a pool's classes."""

    output: Output
    classes: tuple[str, ...]
    sees: bool  # its state changes with each row that it advises on
    learns_outcomes: bool


class Packed(NamedTuple):
    """Features with their doubles in one block, since each array costs a pickle 10 µs."""

    names: list[str]
    doubles: bytes
    others: dict[str, Column]

    @classmethod
    def of(cls, features: Features) -> "Packed":
        others = {name: column for name, column in features.items() if column.dtype != np.float64}
        names = [name for name in features if name not in others]
        return cls(names, np.array([features[name] for name in names]).tobytes(), others)

    def unpack(self) -> dict[str, Column]:
        doubles: Floats = np.frombuffer(bytearray(self.doubles)).reshape(len(self.names) or 1, -1)
        return dict(zip(self.names, doubles, strict=False)) | self.others


class Lesson(NamedTuple):
    """Rows for a model with state."""

    features: Packed
    outcomes: Column | None = None  # None or NaN for a row that has none
    rounds: list[int] | None = None  # where each ends: it is seen, then learned. None: not seen


def frame(message: Any) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
