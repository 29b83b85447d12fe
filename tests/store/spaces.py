"""Ways of writing to a space and reading it back, shared by the store tests."""

import pytest

from onlinesvc.store.contract import Changes, Conflict

# A large commit takes another way into Redis.
SMALL, LARGE = {}, {"ballast": bytes(70_000)}
either_size = pytest.mark.parametrize("ballast", [SMALL, LARGE], ids=["small", "large"])

# For a test that opens its store by URL again, as a command or another process does.
durable = pytest.mark.parametrize(
    "url", ["sqlite", "redis", "cluster", "moving slot"], indirect=True
)


def write(store, space="p", **changes):
    """Commit on top of whatever is there."""
    return store.commit(space, store.read(space).version, Changes(**changes)).version


def gather(pieces):
    records = {}
    for piece in pieces:
        assert all(records.setdefault(name, data) == data for name, data in piece.records.items())
    return records


def numbered(count, prefix="e"):
    return {f"{prefix}{n}": b"%d" % n for n in range(count)}


def increment(store, space="p", think=lambda: None, ballast=SMALL):
    """Add one to a counter as a server does, taking a turn after two conflicts."""

    def attempt():
        version, _, [count] = store.read(space, ["count"])
        think()
        count = int(count or 0)
        try:
            store.commit(
                space,
                version,
                Changes({"count": b"%d" % (count + 1), f"e{count}": b"%d" % count} | ballast),
            )
        except Conflict:
            return False
        return True

    done = attempt() or attempt()
    while not done:
        with store.turn(space, once=True):
            done = attempt()
