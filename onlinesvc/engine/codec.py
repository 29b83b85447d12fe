"""Records as MessagePack, which keeps the names of their fields."""

from functools import cache
from typing import Any, TypeVar

import numpy as np
from msgspec import msgpack

T = TypeVar("T")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(type(value))


encode = msgpack.Encoder(enc_hook=_plain).encode


def decode(data: bytes, kind: type[T]) -> T:
    decoded: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    return decoded


_decoder = cache(msgpack.Decoder)
