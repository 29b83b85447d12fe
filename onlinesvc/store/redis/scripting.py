"""The Lua scripts in the folder `scripts`, as commands."""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

Argument = str | bytes | int | float
Command = tuple[Argument, ...]

_SOURCES: dict[Argument, str] = {}  # by digest


def script(name: str, keys: Sequence[str], *args: Argument, when_full: bool = False) -> Command:
    """`when_full` gives the flag allow-oom to a script that has no flags."""
    return ("EVALSHA", _digest(name, when_full), len(keys), *keys, *args)


def with_source(command: Command) -> Command:
    """The same, for a Redis that does not know the script yet."""
    return ("EVAL", _SOURCES[command[1]], *command[2:])


@cache
def _digest(name: str, when_full: bool) -> str:
    """The shared definitions go after the script's line of flags."""
    folder = files(__package__) / "scripts"
    flags, body = (folder / f"{name}.lua").read_text().split("\n", 1)
    if when_full:
        flags += " flags=allow-oom"
    source = "\n".join([flags, (folder / "shared.lua").read_text(), body])
    digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
    _SOURCES[digest] = source
    return digest
