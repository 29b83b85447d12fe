"""What any release stored opens whole. Never rewrite a fixture to make this pass."""

import json
from contextlib import ExitStack, closing

import numpy as np
import pytest

import experts
import onlinesvc
from experts.hosts import Hosts
from onlinesvc import limits
from onlinesvc.store.urls import open_store
from tests.format.files import FOLDER, restore, unpacked
from tests.format.reports import report
from tests.format.script import REMOTE_HOST, carry_on, events
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer

# Pools under `auto` for numbers, and under self-tuned Hedge, which tunes at each event.
CHANGED_SINCE_V1 = {"numbers-auto", "absolute", "percentage", "pinball:0.9", "held"}
CHANGED_SINCE_V1 |= {"numbers-hedge", "classes-hedge"}
CLOSE = {"rel": 1e-6, "abs": 1e-6, "nan_ok": True}  # processors differ in the last digits


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("file", ["pools.db", "dump.rdb", "backup"])
def test_stored_pools_carry_on_as_they_did(version, file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_SECONDS", 1e10)  # the waiting outcomes are old by now
    (tmp_path / file).write_bytes(unpacked(f"{version}/{file}"))
    url = f"sqlite:///{tmp_path}/pools.db"
    with ExitStack() as stack:
        if file == "dump.rdb":
            url = stack.enter_context(RedisServer(tmp_path, "--appendonly", "no")).url
        store = stack.enter_context(closing(open_store(url)))
        if file == "backup":
            restore(f"{version}/backup", store)
        svc = stack.enter_context(onlinesvc.connect(stack.enter_context(ThreadServer(url)).address))
        answers = carry_on(svc)
        expected = json.loads((FOLDER / version / "answers.json").read_text())
        assert answers.keys() == expected.keys()
        for name in expected:
            if version == "v1" and name in CHANGED_SINCE_V1:
                check_as_good(svc.pool(name), answers[name], expected[name])
            else:
                assert answers[name] == pytest.approx(expected[name], **CLOSE), name
        if version == "v1":
            # A program's start-up call still finds its pool, though a default has changed.
            svc.create_pool("source", experts=["a", "b"])
        else:
            found, expected = report(svc, store), json.loads(unpacked(f"{version}/report.json"))
            for name, value in expected.items():
                assert found[name] == value or found[name] == pytest.approx(value, **CLOSE), name
            remote = experts.load(svc.download_model("remote"), hosts=Hosts.parse(REMOTE_HOST))
            assert list(remote.features) == ["x"]


def check_as_good(pool, answers, expected):
    """Retries, receipts and counts are exact. New predictions are as good as they were."""
    exact = [*range(7), 11, 12]
    assert np.take(answers, exact) == pytest.approx(np.take(expected, exact), abs=1e-12)
    _, outcomes = events(pool, range(30, 34))
    truth = outcomes == "yes" if pool.classes else outcomes
    new, old = (np.abs(one[7:11] - truth).mean() for one in (answers, expected))
    assert new < old + 0.05, pool.name
