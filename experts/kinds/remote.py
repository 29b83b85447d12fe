"""A model that another server runs, called over HTTP."""

import http.client
import ssl
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from experts import specs
from experts.classes import both_classes
from experts.columns import select
from experts.hosts import Hosts, Url
from experts.kinds.remote_protocols import PROTOCOLS
from experts.protocol import FeatureError, Features, Floats, ModelError, Outage

FIELDS: dict[str, Any] = {
    "url": "",
    "protocol": "open-inference",
    "features": [],
    "output": "number",
    "classes": [],
    "by_name": None,
    "input": "",
    "result": "",
    "datatype": "FP64",
}
MAX_REPLY = 64 << 20  # bytes
TIMEOUT = 600.0  # seconds; a pool stops the worker at its own deadline


class Remote:
    tried_on_push = False  # nothing but its own server knows what rows it takes

    def __init__(self, spec: Mapping[str, Any], hosts: Hosts) -> None:
        self._url = Url.parse(spec["url"])
        self._secrets = hosts.permit(self._url)
        self._protocol = PROTOCOLS[spec["protocol"]](spec)
        self.features, self.output = tuple(spec["features"]), spec["output"]
        self.classes = tuple(spec["classes"])
        address = self._url.host.strip("[]"), self._url.port
        self._connection = (
            http.client.HTTPSConnection(*address, context=ssl.create_default_context())
            if self._url.scheme == "https"
            else http.client.HTTPConnection(*address)
        )
        self._connection.timeout = TIMEOUT

    def advise(self, features: Features) -> Floats:
        columns = dict(zip(self.features, select(features, self.features), strict=True))
        for name, column in columns.items():
            if column.dtype == object and any(isinstance(value, bytes) for value in column):
                raise FeatureError(f'feature "{name}" is bytes, which JSON cannot carry')
        request = orjson.dumps(self._protocol.request(columns), option=orjson.OPT_SERIALIZE_NUMPY)
        reply = self._post(request)
        try:
            found = np.array(self._protocol.numbers(orjson.loads(reply)), np.float64)
        except (ValueError, TypeError, LookupError):
            raise self._fault(
                f"has no numbers {self._protocol.place} of its reply", reply
            ) from None
        return self._shaped(found, len(columns[self.features[0]]))

    def close(self) -> None:
        self._connection.close()

    def _shaped(self, found: Floats, rows: int) -> Floats:
        width = len(self.classes) or 1
        if width == 2 and found.shape in ((rows,), (rows, 1)):
            return both_classes(found.ravel())
        if found.shape not in ((rows * width,), (rows, width)):
            raise self._fault(f"gave the shape {found.shape}, where {(rows, width)} is needed")
        return found.reshape(rows, width) if self.classes else found.ravel()

    def _post(self, body: bytes) -> bytes:
        """It follows no redirect, and uses no proxy."""
        connection, url = self._connection, self._url
        headers = {"Content-Type": "application/json", **self._secrets}
        reused = connection.sock is not None
        try:
            connection.request("POST", url.path + url.query, body, headers)
            with connection.getresponse() as response:
                reply = response.read(MAX_REPLY + 1)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            if reused and isinstance(error, ConnectionError | ssl.SSLEOFError):
                return self._post(body)  # the server had closed an idle connection
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise self._fault(f"cannot be reached: {cause}") from None
        if len(reply) > MAX_REPLY:
            connection.close()
            raise self._fault(f"replied with over {MAX_REPLY >> 20} MB")
        if 300 <= response.status < 400:
            raise self._fault(f"redirects ({response.status}): give the final URL in the spec")
        if response.status != 200:
            kind = ModelError if response.status in (400, 422) else Outage
            raise self._fault(f"answered {response.status}", reply, kind)
        return reply

    def _fault(self, what: str, reply: bytes = b"", kind: type[ModelError] = Outage) -> ModelError:
        """A server that has been sent a credential may echo it, so its words are not kept."""
        quoted = (
            f": {reply[:150].decode(errors='replace')!r}" if reply and not self._secrets else ""
        )
        return kind(f"{self._url.origin} {what}{quoted}")


def load(data: bytes, classes: tuple[str, ...], hosts: Hosts) -> Remote:
    spec = specs.read(data, FIELDS)
    specs.require_known(spec["protocol"], PROTOCOLS, "a protocol")
    specs.require_known(spec["datatype"], ("FP64", "FP32"), "a datatype")
    if spec["classes"] and spec["output"] == "number":
        spec["output"] = "probabilities"
    specs.require_known(spec["output"], ("number", "probabilities", "score"), "an output")
    if not spec["features"]:
        raise ModelError('a remote model needs "features": those to send, in its own order')
    if (spec["output"] == "probabilities") != bool(spec["classes"]) or len(spec["classes"]) == 1:
        raise ModelError('a remote classifier, and no other, needs "classes", in its own order')
    if not isinstance(spec["by_name"], bool | None):
        raise ModelError('"by_name" must be true or false')
    return Remote(spec, hosts)
