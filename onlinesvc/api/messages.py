"""Protobufs to and from the engine's values, whose fields have the same names."""

from typing import Any, TypeVar

import msgspec
import numpy as np
from google.protobuf.message import Message

from onlinesvc import wire
from onlinesvc.engine.features import KINDS, Featured, Features
from onlinesvc.engine.requests import Outcomes, Request
from onlinesvc.v1 import service_pb2 as pb

T = TypeVar("T")
_NUMERIC = {
    field.name
    for field in pb.PredictRequest.DESCRIPTOR.fields
    if field.type not in (field.TYPE_STRING, field.TYPE_BYTES)
}


def read(message: Message, kind: type[T]) -> T:
    """Settings, or a change to them."""
    return msgspec.convert(wire.plain(message), kind)


def request(message: pb.PredictRequest) -> Request:
    """Numbers stay in the message, from which NumPy reads them at once."""
    fields: dict[str, Any] = {"ids": []}
    for field, values in message.ListFields():
        if (name := field.name) != "pool":
            fields[name] = values if name in _NUMERIC else values[:]
    return Request(**fields)


def outcomes(message: pb.FeedbackRequest | pb.ObserveRequest) -> Outcomes:
    return Outcomes(message.values, message.labels[:])


def write(message: wire.M, value: Any) -> wire.M:
    """Fill a message from a named tuple or a struct. None leaves a field unset."""
    if isinstance(value, Featured):
        wire.fill(message, "ids", np.array(value.ids, object))
        value = value.features
    if isinstance(value, Features):
        for kind, names, values in value.blocks:
            getattr(message, KINDS[kind][0]).extend(names)
            wire.fill(message, kind, values)
        return message
    fields = message.DESCRIPTOR.fields_by_name
    for name in getattr(value, "_fields", None) or value.__struct_fields__:
        if (part := getattr(value, name)) is None:
            continue
        if isinstance(part, np.ndarray):
            wire.fill(message, name, part)
        elif isinstance(part, dict):
            getattr(message, name).update(part)
        elif fields[name].message_type and fields[name].is_repeated:
            for item in part:
                write(getattr(message, name).add(), item)
        elif fields[name].message_type:
            write(getattr(message, name), part).SetInParent()
        elif fields[name].is_repeated:
            getattr(message, name).extend(part)
        else:
            setattr(message, name, part)
    return message
