"""The names of our keys in Redis."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

FORMAT = 1  # of these keys; a Redis in any other is refused
SPACES = "onlinesvc:spaces"  # a hash from each space's name to its format


class Keys(NamedTuple):
    """A space's keys. They share a hash tag, and so a cluster slot."""

    data: str  # a hash: the whole space
    undo: str  # a hash: during a dump, the old value of each field changed since it began
    loading: str  # the prefix of a hash that is being restored
    # Never written. Redis defers a script that declares it until its slot has finished moving;
    # otherwise a script that deletes a key would fail on writing that key again.
    absent: str
    feedback: str  # a stream
    dead: str  # a stream


@lru_cache(maxsize=16_384)
def keys(space: str) -> Keys:
    tag = quote(space, safe=":") or "%"  # a brace would end the tag, and an empty one is ignored
    return Keys(*(f"onlinesvc:{{{tag}}}:{part}" for part in Keys._fields))
