"""The dtypes that a request states for its numbers."""

from collections.abc import Sequence

import numpy as np

from onlinesvc.engine.features import Block
from onlinesvc.engine.requests import Request
from onlinesvc.errors import InvalidEvent
from onlinesvc.names import quoted

_NARROW = ("float32", "float16", "int8", "int16", "uint8", "uint16")


def checked_dtypes(request: Request, blocks: Sequence[Block]) -> list[tuple[str, str]]:
    """Features that are not doubles, with their dtypes. Numbers are the first block."""
    names, dtypes = request.number_names, request.number_dtypes
    if not dtypes:
        return []
    if len(dtypes) != len(names):
        raise InvalidEvent(0, f"number_dtypes has {len(dtypes)} entries for {len(names)} names")
    for dtype in filter(None, dict.fromkeys(dtypes)):
        if dtype not in _NARROW:
            known = ", ".join(_NARROW)
            raise InvalidEvent(0, f'number_dtypes: {quoted(dtype)} is not one of {known} or ""')
        columns = [at for at, one in enumerate(dtypes) if one == dtype]
        values = blocks[0].values[:, columns]
        with np.errstate(over="ignore", invalid="ignore"):
            narrow = values.astype(dtype)
        changed = (narrow != values) & ~np.isnan(narrow)
        for row, at in np.argwhere(changed)[:1]:
            name = quoted(names[columns[at]])
            raise InvalidEvent(row, f"feature {name} is {values[row, at]}, which is no {dtype}")
    return [(name, dtype) for name, dtype in zip(names, dtypes, strict=True) if dtype]
