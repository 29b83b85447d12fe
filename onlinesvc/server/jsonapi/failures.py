"""Errors as HTTP answers."""

import msgspec
from aiohttp import web

from onlinesvc import wire
from onlinesvc.errors import Error, InvalidInput
from onlinesvc.server.jsonapi.shapes import Cause, Failure

CODES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


class Unacceptable(InvalidInput):
    """A request for which HTTP has a more exact code than 400."""

    def __init__(self, code: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code, self.headers = code, headers or {}


def refusal(error: Error) -> web.Response:
    failure = wire.failure_of(error)
    code, headers = CODES.get(failure.status, 500), {}
    if isinstance(error, Unacceptable):
        code, headers = error.code, error.headers
    elif failure.retry:
        headers = {"Retry-After": "1"}
    elif code == 401:
        headers = {"WWW-Authenticate": "Bearer"}
    body = msgspec.json.encode(Failure(Cause(failure.status, failure.message, failure.retry)))
    return web.Response(status=code, body=body, headers=headers, content_type="application/json")
