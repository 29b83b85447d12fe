import lzma
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onlinesvc.engine import keys, ranking, statistics
from onlinesvc.engine.transactions import Transactions
from onlinesvc.store.archive import Archive
from onlinesvc.store.urls import open_store


def searched(pool, find=""):
    search, rows, start = ranking.Search(pool), [], None
    while start != 0:
        found = search.run(pool.records, find, start or 0, by_change=False)
        assert [row.name for row in found.rows if row.events] == [
            row.name for row in sorted((r for r in found.rows if r.events), key=lambda r: -r.loss)
        ]
        rows, start = rows + found.rows, found.next
    return rows


def check_against_statistics(pool):
    rows = searched(pool)
    assert len({row.name for row in rows}) == len(rows) == pool.counts.keys
    for row in rows:
        stats = statistics.stats(pool, row.name)
        change = stats.loss / stats.mean_loss - 1
        assert (row.loss, row.change) == pytest.approx((stats.loss, change), nan_ok=True)
    return rows


@given(
    st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1, max_size=4), st.integers(0, 9)
)
def test_every_key_is_found_once_however_the_search_is_cut(svc, shared_store, batches, digit):
    pool = svc.create_pool("ranked", experts=["a", "b"], rule="hedge")
    with (
        patch.object(keys, "_CHUNK", 4),
        patch.multiple(ranking, _STATES=3, _NAMES=7),
        closing(open_store(shared_store)) as store,
    ):
        for batch in batches:
            advice = np.c_[batch, np.ones(len(batch))]
            pool.observe(None, advice, np.zeros(len(batch)), keys=[f"Köln {n}" for n in batch])
        run = Transactions(store, "ranked").run
        everything = {row.name for row in run(check_against_statistics, writes=False)}
        some = run(lambda pool: searched(pool, f"KÖLN {digit}"), writes=False)
    svc.delete_pool("ranked")
    assert everything == {f"Köln {n}" for batch in batches for n in batch}
    assert {row.name for row in some} == {key for key in everything if f" {digit}" in key}


def test_the_keys_that_release_0_1_0_stored_are_listed(tmp_path):
    backup = Path(__file__).parents[1] / "format/v1/backup.xz"
    (tmp_path / "backup").write_bytes(lzma.decompress(backup.read_bytes()))
    with (tmp_path / "backup").open("rb") as stream, closing(open_store("memory://")) as store:
        Archive(stream).restore(store)
        names = [space[5:] for space in store.spaces() if space.startswith("pool:")]
        runs = [Transactions(store, name).run for name in names]
        assert sum(len(run(check_against_statistics, writes=False)) for run in runs) > 3
