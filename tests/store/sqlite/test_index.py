"""The journal and runs, with limits so low that they are merged and sealed all the time."""

import hashlib
import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from onlinesvc.store.contract import Taken
from onlinesvc.store.sqlite import filters, index, runs
from tests.store.spaces import gather, numbered, write


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "JOURNAL", 40)
    monkeypatch.setattr(runs, "SEALED", 24)
    return f"sqlite:///{tmp_path}/store.db"


def rows(url, table):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize("seed", range(3))
def test_two_servers_agree_with_a_dictionary(url, opened, seed):
    draw, servers = random.Random(seed), [opened(url), opened(url)]
    names = [f'é"{n}' if n % 2 else str(n) for n in range(200)]
    model = {space: {} for space in "abcde"}
    for step in range(1, 250):
        store, space = draw.choice(servers), draw.choice("aaaabcde")
        held, some = model[space], draw.sample(names, draw.choice([1, 5, 30]))
        action = draw.choices(["add", "set", "drop", "delete"], [20, 25, 20, 1])[0]
        if action == "delete":
            store.delete(space)
            held.clear()
        elif action == "drop":
            write(store, space, dropped_ids=some)
            model[space] = held = {name: held[name] for name in held.keys() - some}
        elif action == "add" and held.keys() & some:
            with pytest.raises(Taken):
                write(store, space, new_ids=dict.fromkeys(some, step))
        else:
            places = dict.fromkeys(some, step - 2**51)
            write(store, space, **{"ids" if action == "set" else "new_ids": places})
            held.update(places)
        assert draw.choice(servers).read(space, ids=names).places == [held.get(n, 0) for n in names]
    assert rows(url, "filters")
    assert {space: gather(opened(url).dump(space))[1] for space in model} == model


def test_stragglers_do_not_keep_their_runs_alive(store, url):
    for n in range(40):
        write(store, new_ids=numbered(40, f"{n}:"))
        write(store, dropped_ids=[*numbered(41, f"{n}:")][1:])
    assert gather(store.dump("p"))[1] == {f"{n}:0": 1 for n in range(40)}
    assert rows(url, "runs") <= 8


def test_the_journals_of_many_spaces_are_bounded_together(store, url):
    for n in range(300):
        write(store, f"s{n % 10}", new_ids={f"e{n}": 1})
    assert rows(url, "journal WHERE places IS NOT NULL") <= 80


def test_a_filter_holds_all_its_ids_and_few_others():
    held, others = list(numbered(130_000)), list(numbered(50_000, "other"))
    words = np.frombuffer(filters.build(held), filters.WORD)[None]
    assert filters.sift(words, held) == {0: held}
    assert len(filters.sift(words, others)[0]) < len(others) / 200


def test_the_hash_of_stored_filters_never_changes():
    assert hashlib.sha256(filters.build(["e1", "é"])).hexdigest()[:16] == "871520d631c6818a"
