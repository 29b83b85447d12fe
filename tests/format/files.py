"""Reading the stored files, and what a store holds."""

import io
import lzma
from contextlib import closing
from pathlib import Path

from onlinesvc.store.archive import Archive
from onlinesvc.store.urls import open_store

FOLDER = Path(__file__).parent


def unpacked(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes())


def restore(backup, store):
    Archive(io.BytesIO(unpacked(backup))).restore(store)


def spaces_in(backup):
    """Each one's pieces, as `Store.load` takes them."""
    with closing(open_store("memory://")) as store:
        restore(backup, store)
        return {space: list(store.dump(space)) for space in store.spaces()}


def contents(store, space):
    return {name: data for piece in store.dump(space) for name, data in piece.records.items()}


class Crashing:
    """A store whose process is interrupted after so many commits."""

    def __init__(self, store, commits):
        self._store, self.commits = store, commits

    def __getattr__(self, name):
        return getattr(self._store, name)

    def commit(self, *arguments):
        self.commits -= 1
        committed = self._store.commit(*arguments)
        if not self.commits:
            raise KeyboardInterrupt
        return committed
