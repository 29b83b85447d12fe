"""What may be used as a name, an id or a key."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from onlinesvc import limits
from onlinesvc.errors import InvalidInput, hint

_CONTROL_BYTES = bytes([*range(32), 127])
_CONTROL = re.compile(f"[{_CONTROL_BYTES.decode()}]")


def quoted(text: str) -> str:
    """Users' text, short enough for a gRPC status."""
    shown = _CONTROL.sub("\ufffd", text[:80])
    return f'"{shown}…"' if len(text) > 80 else f'"{shown}"'


def faults(texts: Sequence[str], longest: int, allow_empty: bool = False) -> dict[int, str]:
    """The texts that cannot be used, by position, with the reason."""
    filled = allow_empty or all(texts)
    if filled and max(map(len, texts), default=0) <= longest:
        joined = "".join(texts).encode(errors="surrogatepass")
        if len(joined.translate(None, _CONTROL_BYTES)) == len(joined):
            return {}
    found = {}
    for row, text in enumerate(texts):
        if not text and not allow_empty:
            found[row] = "is empty"
        elif len(text) > longest:
            found[row] = f"is longer than the limit of {longest} characters"
        elif _CONTROL.search(text):
            found[row] = "has a control character"
    return found


def check(
    field: str, texts: Sequence[str], longest: int = limits.NAME, repeats: bool = False
) -> None:
    """Refuse texts that cannot be used. Keys, which `repeats` allows, may also be empty."""
    for row, fault in faults(texts, longest, allow_empty=repeats).items():
        where = f"{field}[{row}]" if len(texts) > 1 else field
        raise InvalidInput(f"{where}: {quoted(texts[row])} {fault}")
    if not repeats and len(set(texts)) < len(texts):
        [(twice, _)] = Counter(texts).most_common(1)
        raise InvalidInput(f"{field}: {quoted(twice)} is used twice")


def unknown(kind: str, name: str, known: Mapping[str, int], pool: str) -> str:
    return f"no {kind} {quoted(name)} in pool {quoted(pool)}{hint(name[: limits.NAME], known)}"


def target(key: str, time: str) -> str:
    return f"the actual{f' of {quoted(key)}' if key else ''} at {quoted(time)}"
