"""What any release stored opens whole. Never rewrite a fixture to make this pass."""

import json
import lzma
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import onlinesvc
from experts.loading import KINDS
from onlinesvc import limits
from onlinesvc.engine.plan import FORMAT
from onlinesvc.store.archive import Archive
from onlinesvc.store.urls import open_store
from tests.format.script import carry_on
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("file", ["pools.db", "dump.rdb", "backup"])
def test_stored_pools_carry_on_as_they_did(version, file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_SECONDS", 1e10)  # the waiting outcomes are old by now
    folder = Path(__file__).parent / f"v{version}"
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
    assert kinds == {"lightgbm", "xgboost", "sklearn", "boosted", "river", "faces"} <= KINDS.keys()
    expected = json.loads((folder / "answers.json").read_text())
    assert answers == {name: pytest.approx(found, abs=1e-6) for name, found in expected.items()}
