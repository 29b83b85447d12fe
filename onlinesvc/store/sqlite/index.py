"""The index from ids to places."""

import json
from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Connection

SCHEMA = """
CREATE TABLE IF NOT EXISTS ids (
    space INTEGER, id TEXT, place INTEGER NOT NULL, PRIMARY KEY (space, id)
) WITHOUT ROWID"""


class Index:
    def forget(self) -> None:
        pass

    def get(self, db: Connection, space: int, ids: Sequence[str]) -> list[int]:
        if not ids:
            return []
        [found] = db.execute(
            "SELECT json_group_array(ifnull((SELECT place FROM ids WHERE space = ?1 AND id = value), 0))"
            " FROM (SELECT value FROM json_each(?2))",
            (space, json.dumps(ids)),
        ).fetchone()
        return json.loads(found)

    def put(self, db: Connection, space: int, places: Mapping[str, int]) -> None:
        """A place of 0 drops the id."""
        if places:
            args = space, json.dumps(places)
            db.execute(
                "INSERT OR REPLACE INTO ids SELECT ?, key, value FROM json_each(?) WHERE value",
                args,
            )
            db.execute(
                "DELETE FROM ids WHERE space = ? AND id IN (SELECT key FROM json_each(?) WHERE NOT value)",
                args,
            )

    fill = put

    def erase_some(self, db: Connection, space: int) -> bool:
        return db.execute("DELETE FROM ids WHERE space = ?", (space,)).rowcount > 0


def pieces(db: Connection, space: int) -> Iterator[dict[str, int]]:
    rows = db.execute("SELECT id, place FROM ids WHERE space = ?", (space,))
    while piece := rows.fetchmany(10000):
        yield dict(piece)
