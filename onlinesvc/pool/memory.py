"""The places of resolved events in the order they were resolved, so that the oldest can go."""

import numpy as np

from onlinesvc.core.learner import Ints
from onlinesvc.pool.records import Records
from onlinesvc.v1.stored_pb2 import Span

_CHUNK = 256  # places in a record
_BYTES = 8 * _CHUNK


def remember(records: Records, log: Span, places: Ints) -> None:
    chunk, used = divmod(log.next, _CHUNK)
    data = (records.one(f"r{chunk}") if used else b"") + places.astype("<i8").tobytes()
    starts = range(0, len(data), _BYTES)
    records.put({f"r{chunk + n}": data[at : at + _BYTES] for n, at in enumerate(starts)})
    log.next += len(places)


def take_oldest(records: Records, log: Span, count: int) -> Ints:
    first, skip = divmod(log.first, _CHUNK)
    log.first += count
    names = [f"r{chunk}" for chunk in range(first, (log.first - 1) // _CHUNK + 1)]
    places = np.frombuffer(b"".join(records.get(names)), "<i8")[skip : skip + count]
    records.put(dict.fromkeys(names[: log.first // _CHUNK - first], b""))
    return places
