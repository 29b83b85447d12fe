"""The tables in which release 0.1.0 kept its index of ids. Only its own files have them."""

from sqlite3 import Connection

_ROWS = 10_000  # removed at a time


def erase_some(db: Connection, space: int) -> bool:
    """Remove as much of a space's index as is quick, and say whether there was any."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'journal'").fetchone():
        return False
    # The journal goes first and whole, or a server of 0.1.0 could still merge it into a run.
    if db.execute("DELETE FROM journal WHERE space = ?", (space,)).rowcount:
        return True
    run = db.execute("SELECT run FROM runs WHERE space = ?", (space,)).fetchone()
    some = f"SELECT id FROM ids WHERE run = ?1 LIMIT {_ROWS}"
    if run and not db.execute(f"DELETE FROM ids WHERE run = ?1 AND id IN ({some})", run).rowcount:
        db.execute("DELETE FROM filters WHERE run = ?", run)
        db.execute("DELETE FROM runs WHERE run = ?", run)
    return run is not None
