import pytest

import onlinesvc
from onlinesvc.store.contract import Changes
from onlinesvc.store.urls import open_store
from onlinesvc.v1.stored_pb2 import Config


def test_creating_again_succeeds_with_the_first_or_the_present_settings_only(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"])
    pool.observe([1], [[1, 2]], [1])
    pool.add("c")
    pool.retire("a")
    assert svc.create_pool(name, experts=["a", "b"], loss="square").experts == ["b", "c"]
    assert svc.create_pool(name, experts=["b", "c"]).stats().resolved == 1
    with pytest.raises(onlinesvc.AlreadyExists, match=r"other settings \(rule\)"):
        svc.create_pool(name, experts=["b", "c"], rule="boa")


def test_a_deleted_pool_is_gone_and_its_name_starts_afresh(svc, name):
    pool = svc.create_pool(name, experts=["a"])
    pool.predict("e", [1])
    svc.delete_pool(name)
    assert name not in svc.list_pools()
    for call in (lambda: pool.predict("e", [1]), pool.stats, lambda: svc.delete_pool(name)):
        with pytest.raises(onlinesvc.NotFound):
            call()
    assert svc.create_pool(name, experts=["a"]).predict("e", [2]).value == 2


def test_a_bad_change_changes_nothing(svc, name):
    pool = svc.create_pool(name, experts=["gbm"], unanswered=0, wait=10)
    for call, message in (
        (lambda: pool.retire("gbm"), "at least one"),
        (lambda: pool.retire("gmb"), "no expert"),
        (lambda: pool.add(""), "is empty"),
        (lambda: pool.update(wait=0), "wait"),
    ):
        with pytest.raises(onlinesvc.InvalidInput, match=message):
            call()
    assert svc.pool(name).settings == pool.settings


@pytest.mark.parametrize("odd", ["a}b{c", "'; DROP TABLE x; --", "<b>[red]", "电力 🔌", "*", ".."])
def test_names_ids_and_keys_stay_text(svc, odd):
    pool = svc.create_pool(odd, experts=[odd])
    pool.predict(odd, [1], key=odd)
    pool.feedback(odd, 1)
    assert odd in svc.list_pools()
    assert (pool.event(odd).key, pool.stats(odd).weights) == (odd, {odd: 1})


def test_a_pool_of_a_later_format_is_refused_untouched(svc, shared_store, name):
    store = open_store(shared_store)
    changes = Changes({"config": Config(format=999).SerializeToString(), "state": b"?"})
    version = store.commit(f"pool:{name}", None, changes).version
    for call in (lambda: svc.pool(name), lambda: svc.create_pool(name, experts=["a"])):
        with pytest.raises(onlinesvc.Refused, match="format version 999"):
            call()
    assert store.read(f"pool:{name}").version == version
    store.delete(f"pool:{name}")
    store.close()
