"""Reading a request's body and query, with a bound on the memory that all of them take."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from onlinesvc import limits, names
from onlinesvc.errors import InvalidInput, Overloaded
from onlinesvc.server.jsonapi.failures import Unacceptable

HELD_BYTES = 128 << 20  # in the bodies of all requests that have no answer yet
READING_SECONDS = 60.0
# A value of two bytes becomes an object of a hundred. This leaves room for each row's own fields.
_VALUES = limits.CELLS + 10 * limits.EVENTS


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def reading(self, request: web.Request) -> AsyncIterator[bytearray]:
        # A page can send any other type without its browser asking the server first.
        if request.content_type != "application/json":
            raise Unacceptable(415, "send JSON, with the header `Content-Type: application/json`")
        _check_size(request.content_length or 0)
        body = bytearray()
        try:
            await self._fill(body, request)
            yield body
        finally:
            self._held -= len(body)

    async def _fill(self, body: bytearray, request: web.Request) -> None:
        try:
            async with asyncio.timeout(READING_SECONDS):
                while piece := await request.content.readany():
                    _check_size(len(body) + len(piece))
                    if self._held + len(piece) > HELD_BYTES:
                        raise Overloaded("the server's queues are full; slow down and try again")
                    body += piece
                    self._held += len(piece)
        except TimeoutError:
            raise Unacceptable(408, f"the body took over {READING_SECONDS:g} s to come") from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise InvalidInput("the body is cut short, or not encoded as its headers say") from None


def _check_size(size: int) -> None:
    if size > limits.MESSAGE:
        raise Unacceptable(413, f"the request is over the limit of {limits.MESSAGE >> 20} MB")


def read_body(body: bytearray, decoder: "msgspec.json.Decoder[Any]") -> Any:
    if body.count(b",") > _VALUES:
        raise Unacceptable(413, f"the request has over {_VALUES:,} values; send fewer rows at once")
    try:
        return decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        advice = ". JSON has no NaN: send null" * ("malformed" in str(error) and b"NaN" in body)
        raise InvalidInput(f"the body: {str(error)[:300]}{advice}") from None


def read_query(request: web.Request, kind: Any) -> Any:
    query = request.query
    if not (query or kind):
        return None
    names.check("the query", [name for name, _ in query.items()])
    if not kind:
        raise InvalidInput(f"the query: this route takes no {names.quoted(next(iter(query)))}")
    try:
        return msgspec.convert(dict(query), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidInput(f"the query: {error}") from None
