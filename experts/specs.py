"""Read the JSON specs that describe models which need no file."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from experts.protocol import ModelError

MAX_BYTES = 1 << 20


def read(data: bytes, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The spec's fields over `defaults`. A field has the type of its default, unless that is None.

    A list holds distinct names.
    """
    if len(data) > MAX_BYTES:
        raise ModelError(f"the spec has {len(data):,} bytes; the limit is {MAX_BYTES:,}")
    spec = json.loads(data)
    del spec["kind"]
    for field, value in spec.items():
        require_known(field, defaults, "a field of this spec")
        default = defaults[field]
        if isinstance(default, list):
            names = isinstance(value, list) and all(isinstance(name, str) for name in value)
            if not names or len(set(value)) < len(value):
                raise ModelError(f'"{field}" must be a list of distinct names')
        elif default is not None and type(value) is not type(default):
            raise ModelError(f'"{field}" must be like {json.dumps(default)}, not {value!r:.80}')
    return {**defaults, **spec}


def require_known(name: str, known: Iterable[str], what: str) -> None:
    known = sorted(known)
    if name not in known:
        close = get_close_matches(name, known, n=1, cutoff=0.75)
        advice = f'did you mean "{close[0]}"?' if close else "choose from " + ", ".join(known)
        raise ModelError(f'"{name:.80}" is not {what}; {advice}')
