"""Ways of writing to a space and reading it back, shared by the store tests."""

import pytest

from onlinesvc.store.contract import Changes, Conflict

# For a test that opens its store by URL again, as a command or another process does.
durable = pytest.mark.parametrize(
    "url", ["sqlite", "redis", "cluster", "moving slot"], indirect=True
)


def write(store, space="p", **changes):
    """Commit on top of whatever is there."""
    return store.commit(space, store.read(space).version, Changes(**changes)).version


def gather(pieces):
    records, ids = {}, {}
    for piece in pieces:
        for whole, part in ((records, piece.records), (ids, piece.ids)):
            assert all(whole[name] == part[name] for name in whole.keys() & part.keys())
            whole.update(part)
    return records, ids


def numbered(count, prefix="e"):
    return {f"{prefix}{n}": n + 1 for n in range(count)}


def increment(store, space="p", think=lambda: None):
    """Add one to a counter as a server does, taking a turn after two conflicts."""

    def attempt():
        version, _, [count], _ = store.read(space, ["count"])
        think()
        count = int(count or 0) + 1
        try:
            store.commit(
                space, version, Changes({"count": b"%d" % count}, (), {f"e{count}": count})
            )
        except Conflict:
            return False
        return True

    done = attempt() or attempt()
    while not done:
        with store.turn(space):
            done = attempt()
