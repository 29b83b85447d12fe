"""Whether this is the full package, or `onlinesvc-client`, which has only what the client needs."""

from importlib.util import find_spec

IS_FULL = find_spec("onlinesvc.engine") is not None


def require_full(what: str) -> None:
    if not IS_FULL:
        raise ImportError(
            f"{what} needs the full package, and only onlinesvc-client is installed. In a clone of "
            "onlinesvc, run `pip install .`"
        )
