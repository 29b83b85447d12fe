"""The size of the pieces of a dump."""

from collections.abc import Iterable, Iterator

BYTES = 4 << 20


def of_records(records: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, bytes]]:
    piece, size = {}, 0
    for name, value in records:
        piece[name] = value
        size += len(value) + 200  # and roughly what an entry costs in memory
        if size >= BYTES:
            yield piece
            piece, size = {}, 0
    if piece:
        yield piece
