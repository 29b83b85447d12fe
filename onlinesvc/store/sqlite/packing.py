"""JSON, in which many ids cross into SQLite and back as one value."""

from sqlite3 import Connection
from typing import Any

import orjson


def pack(value: object) -> str:
    return orjson.dumps(value).decode()


def unpacked(db: Connection, query: str, *parameters: object) -> Any:
    """The result of a query that gives one JSON value."""
    return orjson.loads(db.execute(query, parameters).fetchone()[0])
