"""Sending small requests for different pools in one call."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from onlinesvc import wire
from onlinesvc.client.gather import Caller
from onlinesvc.client.modes import Mode
from onlinesvc.errors import Unavailable
from onlinesvc.v1 import service_pb2 as pb

_FEW = 8  # requests under way that each get a call of their own
_FULL = 64  # events; with several bundles under way, the client and the server work at once
_LARGE = 32 << 10  # bytes in a request that gains nothing from a bundle
_LINGER = 0.001  # seconds that a bundle waits to be filled


@dataclass
class _Bundle:
    callers: list[Caller] = field(default_factory=list)  # once it is sent, by position
    events: int = 0
    closed: bool = False  # to more callers
    sent: threading.Event = field(default_factory=threading.Event)
    call: Any = None
    error: Exception | None = None
    abandoned: bool = False  # by some caller

    def cancel_if_unwanted(self) -> None:
        """The server then drops the requests that it has not begun."""
        if self.call is not None and all(caller.future.done() for caller in self.callers):
            self.call.cancel()


class Bundler:
    """While few requests are under way, each goes at once. Past that, they go in bundles.

    A bundle never waits for another, and each request is answered as soon as the server has its
    reply. So a slow pool holds up no other.
    """

    def __init__(self, mode: Mode, start: Callable[[str, Any, float], Any]) -> None:
        self._mode, self._start = mode, start
        self._lock = threading.Lock()
        self._under_way: set[object] = set()
        self._filling: _Bundle | None = None

    async def call(self, method: str, request: Any, deadline: float) -> Any:
        """One try at `Predict` or `Feedback`."""
        self._under_way.add(token := object())
        try:
            if len(self._under_way) <= _FEW or not _is_small(request):
                return await self._mode.finish(self._start(method, request, deadline))
            return await self._bundled(Caller(request, deadline, self._mode.future()))
        finally:
            self._under_way.discard(token)

    async def _bundled(self, caller: Caller) -> Any:
        with self._lock:
            if not (bundle := self._filling) or bundle.events >= _FULL:
                bundle = _Bundle()
                threading.Thread(target=self._attend, args=(bundle,), name="onlinesvc").start()
                self._filling = bundle
            bundle.callers.append(caller)
            bundle.events += wire.events(caller.request)
        if bundle.events >= _FULL:
            self._send(bundle)  # from here, as its thread may wait long for the interpreter
        try:
            reply = await self._mode.wait(caller.future, caller.deadline - time.monotonic())
        except BaseException:
            bundle.abandoned = True
            raise
        finally:
            if bundle.abandoned:
                bundle.cancel_if_unwanted()
        if reply.HasField("failure"):
            raise wire.error_of(reply.failure)
        return reply

    def _send(self, bundle: _Bundle) -> None:
        with self._lock:
            if bundle.closed:
                return
            bundle.closed = True
            if self._filling is bundle:
                self._filling = None
        try:
            waiting = [caller for caller in bundle.callers if not caller.future.done()]
            predict = [one for one in waiting if isinstance(one.request, pb.PredictRequest)]
            feedback = [one for one in waiting if isinstance(one.request, pb.FeedbackRequest)]
            bundle.callers = predict + feedback
            if waiting:
                request = pb.BundleRequest(
                    predict=[one.request for one in predict],
                    feedback=[one.request for one in feedback],
                )
                bundle.call = self._start("Bundle", request, max(one.deadline for one in waiting))
        except Exception as error:
            bundle.error = error
        finally:
            bundle.sent.set()

    def _attend(self, bundle: _Bundle) -> None:
        """On a thread for each bundle, since gRPC's streams can only be read by blocking."""
        if not bundle.sent.wait(_LINGER):
            self._send(bundle)
            bundle.sent.wait()
        unanswered = {position: one.future for position, one in enumerate(bundle.callers)}
        try:
            for response in bundle.call or ():
                futures = [unanswered.pop(position) for position in response.positions]
                self._mode.deliver(futures, [*response.predict, *response.feedback])
        except Exception as error:
            bundle.error = error
        if unanswered:
            failure = bundle.error or Unavailable("the call ended with no reply")
            self._mode.deliver(list(unanswered.values()), [failure] * len(unanswered))


def _is_small(request: Any) -> bool:
    return wire.events(request) < _FULL and request.ByteSize() < _LARGE
