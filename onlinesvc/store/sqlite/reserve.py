"""Disk space set aside in a file beside the store, since in SQLite even deleting needs room.

It covers what the file has yet to grow by when its log is folded in, and a margin for the log of a
commit that frees room. A commit that grows the file needs the whole margin. On a full disk, half
goes to the log of those that reuse free pages, and the other half stays for those that free room.
"""

import os
from contextlib import suppress
from pathlib import Path

_STEP = 256 << 10
_MOST = 32 << 20


def margin(used: int) -> int:
    """For a store that uses so many bytes. No commit can rewrite more than all of them."""
    return min(used + _STEP, _MOST)


class Reserve:
    """Holds no data. Shrink it only under the store's write lock."""

    def __init__(self, store: Path) -> None:
        self._path = Path(f"{store}-reserve")

    @property
    def size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def grow(self, size: int) -> bool:
        """Set so many bytes aside, or else all that there are, and say whether that is enough."""
        missing = size - self.size
        if missing <= 0:
            return True
        block = os.urandom(_STEP)  # a file system may compress zeros away
        with suppress(OSError):
            self._path.touch(mode=0o600)
            with self._path.open("ab") as file:
                file.writelines(block for _ in range(0, missing, _STEP))
        return self.size >= size

    def shrink(self, size: int) -> None:
        if self.size > size:
            os.truncate(self._path, size)
