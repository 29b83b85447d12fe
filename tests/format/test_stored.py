"""What any release stored opens whole. Never rewrite a fixture to make this pass."""

import json
import lzma
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

import onlinesvc
from experts.loading import KINDS
from onlinesvc import limits
from onlinesvc.store.archive import Archive
from onlinesvc.store.urls import open_store
from tests.format.script import carry_on, events
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer

# Pools under `auto` for numbers, and under self-tuned Hedge, which tunes at each event.
CHANGED_SINCE_V1 = {"numbers-auto", "absolute", "percentage", "pinball:0.9", "held"}
CHANGED_SINCE_V1 |= {"numbers-hedge", "classes-hedge"}


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("v*")), ids=lambda f: f.name)
@pytest.mark.parametrize("file", ["pools.db", "dump.rdb", "backup"])
def test_stored_pools_carry_on_as_they_did(folder, file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_SECONDS", 1e10)  # the waiting outcomes are old by now
    (tmp_path / file).write_bytes(lzma.decompress((folder / f"{file}.xz").read_bytes()))
    url = f"sqlite:///{tmp_path}/pools.db"
    with ExitStack() as stack:
        if file == "dump.rdb":
            url = stack.enter_context(RedisServer(tmp_path, "--appendonly", "no")).url
        if file == "backup":
            with (tmp_path / file).open("rb") as stream, closing(open_store(url)) as store:
                Archive(stream).restore(store)
        svc = stack.enter_context(onlinesvc.connect(stack.enter_context(ThreadServer(url)).address))
        kinds, answers = {model.kind for model in svc.list_models()}, carry_on(svc)
        # A program's start-up call still finds its pool, though a default has changed.
        svc.create_pool("source", experts=["a", "b"])
        pools = {name: svc.pool(name) for name in answers}
    assert kinds == {"lightgbm", "xgboost", "sklearn", "boosted", "river", "faces"} <= KINDS.keys()
    expected = json.loads((folder / "answers.json").read_text())
    assert answers.keys() == expected.keys()
    for name, found in expected.items():
        if folder.name == "v1" and name in CHANGED_SINCE_V1:
            # Retries, receipts and counts are exact. New predictions are as good as they were.
            exact = [*range(7), 11, 12]
            assert np.take(answers[name], exact) == pytest.approx(np.take(found, exact), abs=1e-12)
            _, outcomes = events(pools[name], range(30, 34))
            truth = outcomes == "yes" if outcomes.dtype.kind == "U" else outcomes
            new, old = (np.abs(one[7:11] - truth).mean() for one in (answers[name], found))
            assert new < old + 0.05, name
        else:
            assert answers[name] == pytest.approx(found, abs=1e-6), name
