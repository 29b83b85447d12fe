"""The fixtures of the present format have some of everything that it can hold."""

import re
from collections import defaultdict
from contextlib import closing

import numpy as np
import pytest

import onlinesvc
from experts.loading import KINDS
from onlinesvc.core.catalog import rule_names
from onlinesvc.engine.codec import decode
from onlinesvc.engine.head import Head
from onlinesvc.engine.layouts import TicketLayout, record_name
from onlinesvc.engine.ledger import Stage, entries
from onlinesvc.engine.pages import HEADER
from onlinesvc.engine.plan import plan_of
from onlinesvc.engine.pool import FORMAT
from onlinesvc.store.urls import open_store
from tests.format.files import FOLDER, contents, restore

PAGE = (FOLDER.parent.parent / "docs/format.md").read_text()
KIND = r"[A-Za-z]+:?"  # the start of a record's name
RECORDS = {
    *("config", "settings", "head", "learner", "learner:", "layout:", "migration", "commits"),
    *("vocabulary", "pauses", "calibration", "dropped", "dropped:", "point:"),
    *("key:", "keys:", "at:", "source:", "observed:", "r", "q", "d"),
    *("L", "t", "i", "k", "a", "v", "p", "b", "features:"),
    *("checkpoint:", "undo:", "revision:", "journal:", "lesson:", "e"),
    *("x", "runs", "run:", "filter:"),
}


def documented(heading):
    """The names in the first column of the page's tables that have this heading."""
    tables = "".join(re.findall(rf"^\| {heading} \|.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE))
    cells = re.findall(r"^\|([^|]*)", tables, re.MULTILINE)
    return set(re.findall(r"`([A-Za-z_]+:?)`", "".join(cells)))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('coverage')}/pools.db"
    with closing(open_store(url)) as store:
        restore(f"v{FORMAT}/backup", store)
    return url


@pytest.fixture(scope="module")
def pools(url):
    """The records of each."""
    with closing(open_store(url)) as store:
        return [contents(store, space) for space in store.spaces() if space.startswith("pool:")]


@pytest.fixture(scope="module")
def records(pools):
    """By kind, but for the pool that is half migrated."""
    found = defaultdict(list, migration=[one["migration"] for one in pools if "migration" in one])
    for pool in pools:
        for name, data in pool.items() if "settings" in pool else ():
            found[re.match(KIND, name)[0]].append(data)
    return found


def test_every_kind_of_record(records):
    assert {kind for kind in records if records[kind]} == RECORDS
    assert {"head", "L"} < documented("Record") <= RECORDS


def test_every_stage_of_an_event_and_field_of_a_ticket(pools, records):
    ledger = np.frombuffer(b"".join(records["L"]), entries(0, Stage.PENDING, 0).dtype)
    assert set(ledger["stage"].tolist()) == set(Stage)
    layouts = [
        decode(pool[record_name(HEADER.unpack_from(data)[1])], TicketLayout)
        for pool in pools
        for name, data in pool.items()
        if re.fullmatch(r"t\d+", name) and "settings" in pool
    ]
    fields = {name for one in layouts for name, _, shape in one.fields if 0 not in shape}
    assert {"fingerprint"} < documented("Field") <= fields


def test_every_task_and_rule(records):
    plans = list(map(plan_of, records["settings"]))
    stored = {(plan.task.name, plan.settings.rule) for plan in plans}
    tasks = "regression", "classification", "quantiles", "bandit"
    assert stored == {(task, rule) for task in tasks for rule in rule_names(task)}
    for setting in ("intervals", "label_budget", "costs", "follow"):
        assert any(getattr(plan.settings, setting) for plan in plans), setting
    for part in ("wanted", "slots", "verbatim_ids", "verbatim_keys"):
        assert any(getattr(plan.config, part) for plan in plans), part
    assert any(decode(head, Head).past.stale for head in records["head"])


def test_every_kind_of_model(url):
    with onlinesvc.local(url) as svc:
        assert {model.kind for model in svc.list_models()} == KINDS.keys()
