"""The bodies of a remote model's requests and replies. A gap is sent as null."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from experts.columns import numbers
from experts.protocol import Column, Features


class OpenInference:
    """Version 2 of the protocol of KServe, MLServer and Triton, over REST."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._by_name, self._datatype = bool(spec["by_name"]), spec["datatype"]
        self._input, self._result = spec["input"] or "input-0", spec["result"]
        self.place = f'in the output "{self._result}"' if self._result else "in the only output"

    def request(self, columns: Features) -> dict[str, Any]:
        body: dict[str, Any] = {"outputs": [{"name": self._result}]} if self._result else {}
        if self._by_name:
            inputs = [self._tensor(name, column[:, None]) for name, column in columns.items()]
            return body | {"inputs": inputs, "parameters": {"content_type": "pd"}}
        matrix = np.column_stack([numbers(*named) for named in columns.items()])
        return body | {"inputs": [self._tensor(self._input, matrix)]}

    def numbers(self, reply: Any) -> Any:
        (output,) = (one for one in reply["outputs"] if self._result in ("", one["name"]))
        return np.reshape(output["data"], output["shape"])

    def _tensor(self, name: str, values: Column) -> dict[str, Any]:
        tensor = {"name": name, "shape": values.shape}
        if values.dtype != object:
            return tensor | {"datatype": self._datatype, "data": values.astype(float).ravel()}
        text = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
        return tensor | text | {"data": values.ravel().tolist()}


class Json:
    """A list of rows under one key, and a list of predictions under another."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._by_name = spec["by_name"] is not False
        self._input, self._result = spec["input"] or "instances", spec["result"] or "predictions"
        self.place = f'under "{self._result}"'

    def request(self, columns: Features) -> dict[str, Any]:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        if self._by_name:
            return {self._input: [dict(zip(columns, row, strict=True)) for row in rows]}
        return {self._input: list(rows)}

    def numbers(self, reply: Any) -> Any:
        return reply if isinstance(reply, list) else reply[self._result]


PROTOCOLS: dict[str, type[OpenInference | Json]] = {"open-inference": OpenInference, "json": Json}
