"""Read the part of Universal Binary JSON that XGBoost writes."""

import io
import json
from typing import Any

import numpy as np

from experts.trees import require

NUMBERS = {
    b"i": "i1", b"U": "u1", b"I": ">i2", b"u": ">u2", b"l": ">i4", b"m": ">u4",
    b"L": ">i8", b"M": ">u8", b"d": ">f4", b"D": ">f8",
}  # fmt: skip
CONSTANTS = {b"T": True, b"F": False, b"Z": None}


def or_json(data: bytes) -> Any:
    return loads(data) if data.startswith(b"{L") else json.loads(data)


def loads(data: bytes) -> Any:
    stream = io.BytesIO(data)

    def take(count: int) -> bytes:
        require(0 <= count <= len(data) - stream.tell(), "the UBJSON file is cut short")
        return stream.read(count)

    def numbers(marker: bytes, count: int) -> Any:
        dtype = np.dtype(NUMBERS[marker])
        return np.frombuffer(take(count * dtype.itemsize), dtype).tolist()

    def value(marker: bytes) -> Any:
        if marker in NUMBERS:
            return numbers(marker, 1)[0]
        if marker == b"S":
            return take(value(take(1))).decode()
        if marker == b"{":
            keys = (take(value(first)).decode() for first in iter(lambda: take(1), b"}"))
            return {key: value(take(1)) for key in keys}
        if marker == b"[":
            if take(1) == b"#":
                return [value(take(1)) for _ in range(value(take(1)))]
            kind, _ = take(1), take(1)  # "$", the items' type, "#" and their count
            return numbers(kind, value(take(1)))
        return CONSTANTS[marker]

    return value(take(1))
