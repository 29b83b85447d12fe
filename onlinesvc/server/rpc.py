"""Binding the service to gRPC, from the proto's own description of it."""

import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from onlinesvc import wire
from onlinesvc.errors import Error
from onlinesvc.server.service import Service

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def handlers(service: Service) -> grpc.GenericRpcHandler:
    bound = {m.name: _bind(m, getattr(service, m.name)) for m in wire.SERVICE.methods}
    return grpc.method_handlers_generic_handler(wire.SERVICE.full_name, bound)


def _bind(method: MethodDescriptor, serve: Callable[[Any], Any]) -> Any:
    async def unary(request: Any, context: Context) -> Any:
        try:
            return await serve(request)
        except Exception as error:
            await refuse(context, error)

    async def streaming(request: Any, context: Context) -> AsyncIterator[Any]:
        try:
            async for reply in serve(request):
                yield reply
        except Exception as error:
            await refuse(context, error)

    return _HANDLERS[method.client_streaming, method.server_streaming](
        streaming if method.server_streaming else unary,
        GetMessageClass(method.input_type).FromString,
        GetMessageClass(method.output_type).SerializeToString,
    )


async def refuse(context: Context, error: Exception) -> NoReturn:
    if not isinstance(error, Error):
        log.error("a call failed unexpectedly", exc_info=error)
        error = Error("the server failed unexpectedly; its log has the details")
    failure = wire.failure_of(error)
    trailers = ((wire.RETRY_TRAILER, "1"),) if failure.retry else ()
    # A status travels in a header, which gRPC limits to 8 KB after escaping.
    await context.abort(grpc.StatusCode[failure.status], failure.message[:600], trailers)
