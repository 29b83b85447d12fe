"""One body of code for the blocking client and the asyncio one.

The client is written as coroutines that wait only through a `Mode`. In the blocking mode nothing
ever suspends, so such a coroutine runs to its end in one step, with no event loop.
"""

import asyncio
import concurrent.futures
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

import grpc

P = ParamSpec("P")
T = TypeVar("T")
Future = concurrent.futures.Future[Any] | asyncio.Future[Any]


class Mode(Protocol):
    grpc: Any

    async def finish(self, call: Any) -> Any:
        """The result of what a gRPC method, or a channel's `close`, returned."""

    async def sleep(self, seconds: float) -> None: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...

    def future(self) -> Future: ...

    async def wait(self, future: Any, seconds: float) -> Any:
        """The future's result, or `TimeoutError` and the future cancelled."""


def run(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("a blocking call tried to suspend")


class Threads:
    grpc: Any = grpc

    async def finish(self, call: Any) -> Any:
        return call

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        # Not a daemon, so that a program which ends sends what it has buffered first.
        threading.Thread(target=run, args=(work,), name="onlinesvc", daemon=False).start()

    def future(self) -> Future:
        return concurrent.futures.Future()

    async def wait(self, future: Any, seconds: float) -> Any:
        try:
            return future.result(seconds)
        finally:
            future.cancel()


class Tasks:
    grpc: Any = grpc.aio

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    async def finish(self, call: Any) -> Any:
        return await call

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    def future(self) -> Future:
        return asyncio.get_running_loop().create_future()

    async def wait(self, future: Any, seconds: float) -> Any:
        timer = future.get_loop().call_later(seconds, settle, future, TimeoutError())
        try:
            return await future
        finally:
            timer.cancel()


def settle(future: Future, result: object) -> None:
    """Give a result or an error to whoever waits, unless they have given up."""
    with suppress(concurrent.futures.InvalidStateError, asyncio.InvalidStateError):
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)


class Blocking:
    """On a class with this base, an `operation` is a plain method."""


class Awaiting:
    """On a class with this base, an `operation` is a coroutine method."""


class operation(Generic[P, T]):
    def __init__(self, body: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        self._body = body
        self._blocking = update_wrapper(lambda *args, **named: run(body(*args, **named)), body)

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, T]: ...

    @overload
    def __get__(self, instance: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...

    @overload
    def __get__(self, instance: None, owner: type) -> Callable[..., Any]: ...

    def __get__(self, instance: object, owner: type) -> Any:
        function = self._blocking if issubclass(owner, Blocking) else self._body
        return function if instance is None else MethodType(function, instance)
