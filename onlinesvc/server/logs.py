"""Log lines, as text or JSON. They hold no tokens, passwords, advice or features."""

import json
import logging
import traceback
from datetime import UTC, datetime

from onlinesvc.errors import Error


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name, value in vars(record).items() if name in ("pool", "expert")}
        fields |= vars(record).get("facts", {})
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote a caller's values; its type and place do not.
            fields["error"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            fields["at"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        level, message = record.levelname.lower(), _message(record)
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message} | fields)
        pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        return " ".join([time, level, json.dumps(message), *pairs])


def _message(record: logging.LogRecord) -> str:
    """Only our own errors are quoted. Below its first line, asyncio shows whole objects."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            type(arg).__name__ if isinstance(arg, Exception) and not isinstance(arg, Error) else arg
            for arg in record.args
        )
    return record.getMessage().partition("\n")[0]


def configure(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("onlinesvc").setLevel(logging.INFO)
