"""A pool as a value, which can be copied and pickled, and asked without being changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onlinesvc.client.pool import Pool
from onlinesvc.embedded.client import LocalClient
from onlinesvc.engine.pool import SPACE
from onlinesvc.store.contract import Changes

_NAME = "estimator"


class SavedPool:
    """It holds a pool's stored form, and opens that in a new store in memory for each use."""

    def __init__(self, **settings: Any) -> None:
        with LocalClient() as client:
            client.create_pool(_NAME, memory=1, seed=0, **settings)
            self._save(client)

    @contextmanager
    def opened(self, keep: bool = False) -> Iterator[Pool]:
        """What the block does is thrown away, unless it is to `keep` it and raises nothing."""
        with LocalClient() as client:
            client._store.load(SPACE + _NAME, [Changes(self._records, ids=self._ids)], False)
            yield client.pool(_NAME)
            if keep:
                self._save(client)

    def _save(self, client: LocalClient) -> None:
        client._transact(_NAME, lambda pool: pool.limit_past(0))  # an estimator is never corrected
        pieces = list(client._store.dump(SPACE + _NAME))
        self._ids = {id_: place for piece in pieces for id_, place in piece.ids.items()}
        # An estimator's ids never repeat, so the hashes that guard against that would only pile up.
        self._records = {
            name: record
            for piece in pieces
            for name, record in piece.records.items()
            if not name.startswith("observed:")
        }
