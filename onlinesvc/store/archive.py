"""Backups: every space of a store in one file, which any kind of store can restore.

onlinesvc backup 2
for each space:   for each piece:   a line of JSON, then the values of its records
                  an empty line
a line of JSON, from the name of each space to where it starts
where that line starts (8 bytes), and the SHA-256 of all before it
"""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import orjson

from onlinesvc.errors import AlreadyExists, Error, InvalidInput, NotFound, Refused
from onlinesvc.store.contract import MODELS, Changes, Store

Records = Mapping[str, bytes]

_MAGIC, _FORMAT = b"onlinesvc backup ", b"2"
_FORMATS = b"1", _FORMAT  # the first also has each pool's index of ids, which is passed over
_OFFSET, _DIGEST = 8, 32  # bytes


def backup(store: Store, path: Path) -> list[str]:
    """Write each space as of one moment, and return their names. The file appears only if whole."""
    path = path.resolve()
    _check_target(path)
    descriptor, name = tempfile.mkstemp(".partial", f".{path.name}.", path.parent)  # owner only
    partial, digest = Path(name), hashlib.sha256()
    starts: dict[str, int] = {}
    try:
        with os.fdopen(descriptor, "wb") as file:
            for block in _blocks(store, file, starts):
                digest.update(block)
                file.write(block)
            file.write(digest.digest())
            file.flush()
            os.fsync(descriptor)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return list(starts)


def _check_target(path: Path) -> None:
    if not path.parent.is_dir():
        raise NotFound(f"there is no folder {path.parent} to hold the backup")
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) in (_MAGIC, b""):
                return
    raise AlreadyExists(f"{path} exists and is not an earlier backup; name another file")


def _pools_then_models(store: Store) -> Iterator[str]:
    """Models are listed afresh, so that none that a dumped pool refers to is missed."""
    yield from sorted(space for space in store.spaces() if not space.startswith(MODELS))
    yield from sorted(space for space in store.spaces() if space.startswith(MODELS))


def _blocks(store: Store, file: BinaryIO, starts: dict[str, int]) -> Iterator[bytes]:
    yield _MAGIC + _FORMAT + b"\n"
    for space in _pools_then_models(store):
        for piece in store.dump(space):
            starts.setdefault(space, file.tell())
            sizes = {name: len(value) for name, value in piece.records.items()}
            yield orjson.dumps({"due": piece.due, "records": sizes}) + b"\n"
            yield b"".join(piece.records.values())
        if space in starts:
            yield b"\n"
    yield orjson.dumps(starts) + b"\n" + file.tell().to_bytes(_OFFSET)


class Archive:
    """A backup that has been read through and found whole."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        if not file.seekable():
            raise InvalidInput("a backup is read twice, so it must be a file and not a pipe")
        if file.read(len(_MAGIC)) != _MAGIC:
            raise InvalidInput(f"{file.name} is not an onlinesvc backup")
        if (version := file.readline(20).strip()) not in _FORMATS:
            raise Refused(
                f"{file.name} is damaged or has format version {version.decode(errors='replace')};"
                f" this program reads versions up to {_FORMAT.decode()}"
            )
        if not self._is_whole():
            raise InvalidInput(f"{file.name} is damaged or cut short: its checksum is wrong")
        file.seek(-_OFFSET - _DIGEST, os.SEEK_END)
        file.seek(int.from_bytes(file.read(_OFFSET)))
        self._starts: dict[str, int] = orjson.loads(file.readline())

    def restore(
        self, store: Store, replace: bool = False, convert: Callable[[Records], Records] = dict
    ) -> list[str]:
        """Load each space at once, and return their names. Other spaces are left alone.

        The records of each piece of a pool pass through `convert`.
        """
        present = store.spaces().keys()
        spaces = sorted(self._starts, key=lambda space: not space.startswith(MODELS))
        spaces = [s for s in spaces if not (s.startswith(MODELS) and s in present)]
        if not replace and (clashes := sorted(present & spaces)):
            more = f" and {len(clashes) - 5} more" if len(clashes) > 5 else ""
            raise AlreadyExists(
                f"the store already has {', '.join(clashes[:5])}{more}; nothing was restored"
                " (pass --replace to overwrite)"
            )
        for done, space in enumerate(spaces):
            try:
                store.load(
                    space,
                    self._pieces(space, dict if space.startswith(MODELS) else convert),
                    replace,
                )
            except Error as error:
                raise type(error)(
                    f"{error}; {done} of {len(spaces)} were restored before {space}"
                ) from error
        return spaces

    def _is_whole(self) -> bool:
        file, digest = self._file, hashlib.sha256()
        left = max(0, file.seek(0, os.SEEK_END) - _DIGEST)
        file.seek(0)
        while block := file.read(min(left, 1 << 20)):
            digest.update(block)
            left -= len(block)
        return digest.digest() == file.read()

    def _pieces(self, space: str, convert: Callable[[Records], Records]) -> Iterator[Changes]:
        file = self._file
        file.seek(self._starts[space])
        while (line := file.readline()) != b"\n":
            head = orjson.loads(line)
            records = {name: file.read(size) for name, size in head["records"].items()}
            yield Changes(convert(records), due=head["due"])
