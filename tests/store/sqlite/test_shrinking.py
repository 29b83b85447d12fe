import sqlite3
from contextlib import closing

from onlinesvc.store.contract import Changes
from onlinesvc.store.urls import open_store


def test_records_that_shrink_give_their_room_back_in_sqlite(tmp_path):
    with closing(open_store(f"sqlite:///{tmp_path}/x.db")) as store:
        version = store.commit("p", None, Changes()).version
        for batch in range(20):
            names = [f"{batch}.{number}" for number in range(20)]
            whole = Changes(dict.fromkeys(names, bytes(14_000)), new_ids={"e": 1})
            shrunk = Changes(dict.fromkeys(names, bytes(300)), dropped_ids=["e"])
            for changes in (whole, shrunk):
                version = store.commit("p", version, changes).version
        assert store.read("p", ["0.0"]).records == [bytes(300)]
    with closing(sqlite3.connect(tmp_path / "x.db")) as db:
        [(used,)] = db.execute(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
    assert used < 400 * 3_000
