"""One body of code for the blocking client and the asyncio one.

The client is written as coroutines that wait only through a `Mode`. In the blocking mode nothing
ever suspends, so such a coroutine runs to its end in one step, with no event loop.
"""

import asyncio
import concurrent.futures
import math
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from types import MethodType, SimpleNamespace
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

import grpc

from onlinesvc.errors import Timeout

P = ParamSpec("P")
T = TypeVar("T")
Future = concurrent.futures.Future[Any] | asyncio.Future[Any]
Running = Callable[[], bool]  # whether work in the background is still going on
_TICK = 0.01  # seconds
_LATE = "the deadline passed"


class Mode(Protocol):
    grpc: Any

    async def finish(self, call: Any) -> Any:
        """The result of what a gRPC method returned."""

    async def collect(self, call: Any) -> list[Any]:
        """All the replies of a method that streams them."""

    async def sleep(self, seconds: float) -> None: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> Running:
        """Start it in the background. A task can be cancelled, or left behind by its loop."""

    def complete(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it to its end, from code that is not a coroutine."""

    def loop(self) -> object:
        """What those who can wait for each other's futures have in common."""

    def future(self) -> Future: ...

    async def wait(self, future: Any, seconds: float) -> Any:
        """The future's result, or `Timeout` and the future cancelled."""

    def deliver(self, futures: Sequence[Any], results: Sequence[object]) -> None:
        """Settle futures that have one loop, from any thread."""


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

    async def collect(self, call: Any) -> list[Any]:
        return list(call)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> Running:
        # Not a daemon, so that a program which ends sends what it has buffered first.
        thread = threading.Thread(target=run, args=(work,), name="onlinesvc", daemon=False)
        thread.start()
        return thread.is_alive

    def complete(self, work: Coroutine[Any, Any, None]) -> None:
        run(work)

    def loop(self) -> object:
        return self

    def future(self) -> Future:
        return concurrent.futures.Future()

    async def wait(self, future: Any, seconds: float) -> Any:
        try:
            return future.result(min(seconds, threading.TIMEOUT_MAX))
        except TimeoutError:
            raise Timeout(_LATE) from None
        finally:
            future.cancel()

    def deliver(self, futures: Sequence[Any], results: Sequence[object]) -> None:
        settle(futures, results)


class Background(Threads):
    """For a thread of our own, on the channel of either client."""

    async def finish(self, call: Any) -> Any:
        return call.result() if isinstance(call, grpc.Future) else call


class _FutureChannel:
    """An ordinary channel, whose calls return gRPC's futures.

    Not `grpc.aio`: once a process has used that, it hangs in any child that is forked later.
    """

    def __init__(self, open_channel: Callable[..., grpc.Channel], *args: Any) -> None:
        self._channel = open_channel(*args)

    def unary_unary(self, *args: Any, **named: Any) -> Any:
        return self._channel.unary_unary(*args, **named).future

    def stream_unary(self, *args: Any, **named: Any) -> Any:
        return self._channel.stream_unary(*args, **named).future

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)


class Tasks:
    grpc: Any = SimpleNamespace(
        insecure_channel=partial(_FutureChannel, grpc.insecure_channel),
        secure_channel=partial(_FutureChannel, grpc.secure_channel),
    )

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._timers: dict[tuple[object, float], tuple[asyncio.TimerHandle, set[Future]]] = {}

    async def finish(self, call: Any) -> Any:
        done = asyncio.get_running_loop().create_future()
        call.add_done_callback(lambda _: self.deliver([done], [None]))
        try:
            await done
        finally:
            call.cancel()
        return call.result()

    async def collect(self, call: Any) -> list[Any]:
        try:
            return await asyncio.to_thread(list, call)
        finally:
            call.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> Running:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        reference = weakref.ref(task)  # a task would keep its loop alive
        return lambda: bool((it := reference()) and not it.done() and it.get_loop().is_running())

    def complete(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run(work)

    def loop(self) -> object:
        return asyncio.get_running_loop()

    def future(self) -> Future:
        return asyncio.get_running_loop().create_future()

    async def wait(self, future: Any, seconds: float) -> Any:
        """Long waits that end within a tick share a timer: one each is a fifth of their cost."""
        loop = future.get_loop()
        end = loop.time() + seconds
        key = loop, end - end % _TICK if 100 * _TICK < seconds < math.inf else end
        if key not in self._timers:
            self._timers[key] = loop.call_at(key[1], self._time_out, key), set()
        timer, waiting = self._timers[key]
        waiting.add(future)
        try:
            return await future
        finally:
            waiting.discard(future)
            if not waiting and not timer.cancelled():
                self._timers.pop(key)[0].cancel()

    def deliver(self, futures: Sequence[Any], results: Sequence[object]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            futures[0].get_loop().call_soon_threadsafe(settle, futures, results)

    def _time_out(self, key: tuple[object, float]) -> None:
        timer, waiting = self._timers.pop(key)
        timer.cancel()
        settle(list(waiting), [Timeout(_LATE) for _ in waiting])


def settle(futures: Sequence[Future], results: Sequence[object]) -> None:
    """Give each its result or error."""
    for future, result in zip(futures, results, strict=True):
        try:
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
        except (concurrent.futures.InvalidStateError, asyncio.InvalidStateError, RuntimeError):
            continue  # the caller has given up, or its loop has closed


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
