"""Binding the service to gRPC, from the proto's own description of it."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from time import perf_counter
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from onlinesvc import wire
from onlinesvc.errors import Error, InvalidInput
from onlinesvc.server.failures import explained
from onlinesvc.server.metrics import Meter
from onlinesvc.server.service import Service

Context = grpc.aio.ServicerContext[Any, Any]
_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def handlers(service: Service, meter: Meter) -> grpc.GenericRpcHandler:
    bound = {m.name: _bind(m, getattr(service, m.name), meter) for m in wire.SERVICE.methods}
    return grpc.method_handlers_generic_handler(wire.SERVICE.full_name, bound)


def _bind(method: MethodDescriptor, serve: Callable[[Any], Any], meter: Meter) -> Any:
    calls, reply_type = meter.calls[method.name], GetMessageClass(method.output_type)
    request_type = GetMessageClass(method.input_type)

    def parsed(request: bytes) -> Any:
        """Not left to gRPC, which would hold the message until even a refusal has been sent."""
        try:
            return request_type.FromString(request)
        except DecodeError:
            raise InvalidInput(f"the request is not a {method.input_type.name}") from None

    async def unary(request: Any, context: Context) -> Any:
        started, status = perf_counter(), "CANCELLED"  # unless it ends in another way
        try:
            reply = await serve(request if method.client_streaming else parsed(request))
            status = "OK"
            meter.reply(reply)
            return reply
        except Exception as error:
            status = _status(error)
            refuse(context, error)
            return reply_type()
        finally:
            calls.finish(status, started)

    async def download(request: Any, context: Context) -> AsyncIterator[Any]:
        started, status = perf_counter(), "CANCELLED"
        try:
            async for reply in serve(request):
                yield reply
            status = "OK"
        except Exception as error:
            status = _status(error)
            refuse(context, error)
        finally:
            calls.finish(status, started)

    async def exchange(requests: AsyncIterator[Any], context: Context) -> AsyncIterator[Any]:
        """A stream may stay open for days, so each of its requests counts as a call."""
        arrivals: deque[float] = deque()

        async def timed() -> AsyncIterator[Any]:
            async for request in requests:
                arrivals.append(perf_counter())
                yield request

        try:
            async for reply in serve(timed()):
                meter.reply(reply)
                calls.finish(reply.failure.status or "OK", arrivals.popleft())
                yield reply
        except Exception as error:
            calls.count(_status(error))
            refuse(context, error)

    streaming = exchange if method.client_streaming else download
    return _HANDLERS[method.client_streaming, method.server_streaming](
        streaming if method.server_streaming else unary,
        request_type.FromString if method.client_streaming or method.server_streaming else None,
        reply_type.SerializeToString,
    )


def _status(error: Exception) -> str:
    return error.status if isinstance(error, Error) else Error.status


def refuse(context: Context, error: Exception) -> None:
    """Not by `abort`, whose exception keeps the request in memory until a garbage collection."""
    failure = wire.failure_of(explained(error))
    trailers = ((wire.RETRY_TRAILER, "1"),) if failure.retry else ()
    # A status travels in a header, which gRPC limits to 8 KB after escaping.
    context.set_details(failure.message[:600])
    context.set_code(grpc.StatusCode[failure.status])
    context.set_trailing_metadata(trailers)
