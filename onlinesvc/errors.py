"""Every error that onlinesvc raises, with the gRPC status that carries it.

Error
├── InvalidInput        the request or file is wrong; nothing changed
│   └── InvalidEvent    and one event is to blame
├── NotFound            no such pool, model, key or event
├── AlreadyExists       the name or id is taken by something different
├── Refused             right in itself, but not in the present state
├── Exhausted           a limit is reached, or the store is full
│   └── Overloaded      a queue is full; safe to try again
├── Unavailable         the server or its store cannot be reached; safe to try again
├── Timeout             the deadline passed; safe to try again
├── Unauthenticated     no token, or a wrong one
└── PermissionDenied    the token's role does not allow this
"""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """The base of all errors."""

    status = "INTERNAL"


class InvalidInput(Error, ValueError):
    """The request or file is wrong. Nothing changed."""

    status = "INVALID_ARGUMENT"


class InvalidEvent(InvalidInput):
    """One event of a batch is wrong. Whoever knows the ids and names puts them in a message."""

    def __init__(self, row: int, reason: str, expert: int | None = None) -> None:
        super().__init__(row, reason, expert)
        self.row, self.reason, self.expert = row, reason, expert

    def __str__(self) -> str:
        expert = "" if self.expert is None else f", expert {self.expert}"
        return f"row {self.row}{expert}: {self.reason}"


class NotFound(Error):
    """There is no such pool, model, key or event."""

    status = "NOT_FOUND"


class AlreadyExists(Error):
    """The name or id is taken by something different."""

    status = "ALREADY_EXISTS"


class Refused(Error):
    """The request is well formed, but the present state does not allow it."""

    status = "FAILED_PRECONDITION"


class Exhausted(Error):
    """A limit is reached, or the store is full."""

    status = "RESOURCE_EXHAUSTED"


class Overloaded(Exhausted):
    """A queue is full. It is safe to try again."""


class Unavailable(Error):
    """The server or its store cannot be reached. It is safe to try again."""

    status = "UNAVAILABLE"


class Timeout(Error):
    """The deadline passed. It is safe to try again with the same ids."""

    status = "DEADLINE_EXCEEDED"


class Unauthenticated(Error):
    """The call had no token, or a wrong one."""

    status = "UNAUTHENTICATED"


class PermissionDenied(Error):
    """The token's role does not allow the call."""

    status = "PERMISSION_DENIED"


def hint(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: ` (did you mean "gbm"?)`, or nothing."""
    close = get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f' (did you mean "{close[0]}"?)' if close else ""
