"""States as vectors. A state is a named tuple of vectors and of other states."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, count, pairwise
from typing import Any

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.types import Floats, Ints


class Form:
    """The name and length of each part of a state, such as `rule.regret`, in order."""

    def __init__(self, blank: Any) -> None:
        parts = dict(_parts(blank))
        self.sizes = {name: len(part) for name, part in parts.items()}
        self.blank: Floats = np.concatenate(list(parts.values()))
        self.edges: Ints = np.array([0, *accumulate(self.sizes.values())])
        self._like = blank

    def view(self, rows: Floats) -> Any:
        """The state in a vector, or the states in the rows of a matrix. It shares their memory."""
        return _rebuilt(self._like, iter(split(rows, self.sizes).values()))

    def filled(self, parts: Mapping[str, Floats], rows: int) -> Floats:
        """States that start with these parts. What they lack, or are too short for, is blank."""
        filled = np.tile(self.blank, (rows, 1))
        for name, part in split(filled, self.sizes).items():
            if name in parts:
                part[:, : parts[name].shape[1]] = parts[name]
        return filled

    def cutter(self) -> Callable[[Floats, Ints], Any]:
        """`view` for compiled code, for any `edges`. Numba needs it spelled out for each type."""
        kinds: dict[str, type] = {}
        places = count()

        def spelled(like: Any) -> str:
            if not isinstance(like, tuple):
                return f"row[edges[{(at := next(places))}] : edges[{at + 1}]]"
            kinds[name := f"Kind{len(kinds)}"] = type(like)
            return f"{name}({', '.join(map(spelled, like))})"

        source = f"lambda row, edges: {spelled(self._like)}"
        cut: Callable[[Floats, Ints], Any] = eval(source, kinds | {"__name__": __name__})
        return jitable(cut)


def split(rows: Floats, sizes: Mapping[str, int]) -> dict[str, Floats]:
    """Views of the named parts."""
    edges = [0, *accumulate(sizes.values())]
    if edges[-1] != rows.shape[-1]:
        raise ValueError(f"a state of {rows.shape[-1]} numbers where {edges[-1]} were expected")
    return {name: rows[..., a:b] for name, (a, b) in zip(sizes, pairwise(edges), strict=True)}


def _parts(state: Any, prefix: str = "") -> Iterator[tuple[str, Floats]]:
    for name, part in state._asdict().items():
        if isinstance(part, tuple):
            yield from _parts(part, f"{prefix}{name}.")
        else:
            yield prefix + name, part


def _rebuilt(like: Any, parts: Iterator[Floats]) -> Any:
    if isinstance(like, tuple):
        return tuple.__new__(type(like), [_rebuilt(part, parts) for part in like])
    return next(parts)


def scalar(value: float = 0.0) -> Floats:
    """One number in a state."""
    return np.array([value], float)
