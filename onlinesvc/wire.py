"""Columnar messages: filling them from arrays, joining them, and cutting them apart again."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from numpy.typing import NDArray

from onlinesvc import errors, limits
from onlinesvc.v1 import service_pb2 as pb

M = TypeVar("M", bound=Message)
Request = TypeVar("Request", pb.PredictRequest, pb.FeedbackRequest)

SERVICE = pb.DESCRIPTOR.services_by_name["OnlineService"]
RETRY_TRAILER = "onlinesvc-retry"
SIZE_OPTIONS = [
    ("grpc.max_send_message_length", limits.MESSAGE),
    ("grpc.max_receive_message_length", limits.MESSAGE),
]
# Without these, a server hangs up on a client that checks whether it is still there.
SERVER_KEEPALIVE = [
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 50),
]

# A text feature of no characters is a gap, so the empty text travels as this.
EMPTY_TEXT = "\0"
# The field with the values, the field with their names, and the type of their array.
FEATURE_KINDS = (
    ("numbers", "number_names", float),
    ("texts", "text_names", object),
    ("blobs", "blob_names", object),
)
# Fields that describe a batch. All others hold the same number of entries for each event.
_HEADINGS = frozenset({"pool", "experts", "options", "eligible", "classes", "levels", "failed"}) | {
    heading for _, heading, _ in FEATURE_KINDS
}
_HEADINGS |= {"number_dtypes"}
_ERRORS = {kind.status: kind for kind in errors.Error.__subclasses__()}
_PACKED = {
    FieldDescriptor.TYPE_DOUBLE: "<f8",
    FieldDescriptor.TYPE_FLOAT: "<f4",
    FieldDescriptor.TYPE_BOOL: "u1",
    FieldDescriptor.TYPE_ENUM: "u1",
}


def fill(message: Message, name: str, values: NDArray[Any]) -> None:
    """Append an array to a repeated field."""
    field = message.DESCRIPTOR.fields_by_name[name]
    if values.size < 32 or field.type not in _PACKED:
        getattr(message, name).extend(values.ravel().tolist())
        return
    # A packed field is a tag, a length and the array's own bytes: 15 times quicker than a list.
    data = values.astype(_PACKED[field.type], copy=False).tobytes()
    message.MergeFromString(_varint(field.number << 3 | 2) + _varint(len(data)) + data)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def plain(message: Message) -> dict[str, Any]:
    """The fields that are set, as Python's own values."""

    def convert(value: Any) -> Any:
        if isinstance(value, Message):
            return plain(value)
        if isinstance(value, Mapping):
            return {key: convert(item) for key, item in value.items()}
        return list(map(convert, value)) if hasattr(value, "extend") else value

    return {field.name: convert(value) for field, value in message.ListFields()}


def events(request: pb.PredictRequest | pb.FeedbackRequest) -> int:
    return len(request.ids or request.at)


def layout(request: Request) -> Hashable:
    """Requests with equal layouts can be joined."""
    alone = isinstance(request, pb.FeedbackRequest) and any(
        (request.revise, request.retract, request.revision, request.source, request.offset)
    )
    if alone or not (count := events(request)):
        return object()
    return tuple(
        (field.number, tuple(value) if field.name in _HEADINGS else len(value) / count)
        for field, value in request.ListFields()
    )


def join(requests: Sequence[Request]) -> Request:
    """One request with the events of all, which have the same layout."""
    if len(requests) == 1:
        return requests[0]
    joined = type(requests[0])()
    for request in requests:
        joined.MergeFrom(request)
    for field, value in requests[0].ListFields():
        if field.name in _HEADINGS and hasattr(value, "extend"):
            del getattr(joined, field.name)[len(value) :]
    return joined


def split(message: M, sizes: Sequence[int]) -> list[M]:
    """Cut a request or a reply into runs of so many events."""
    if len(sizes) == 1:
        return [message]
    events = sum(sizes)
    fields = [(field.name, value) for field, value in message.ListFields()]
    headings = {name: value[:] for name, value in fields if name in _HEADINGS}
    columns = [
        (name, value[:], len(value) // events) for name, value in fields if name not in _HEADINGS
    ]
    pieces, start = [], 0
    for size in sizes:
        end = start + size
        rows = {name: values[start * width : end * width] for name, values, width in columns}
        pieces.append(type(message)(**headings, **rows))
        start = end
    return pieces


def failure_of(error: errors.Error) -> pb.Failure:
    retry = isinstance(error, errors.Unavailable | errors.Overloaded)
    return pb.Failure(status=error.status, message=str(error), retry=retry)


def error_of(failure: pb.Failure) -> errors.Error:
    kind = _ERRORS.get(failure.status, errors.Error)
    if failure.retry and kind is errors.Exhausted:
        kind = errors.Overloaded
    return kind(failure.message)
