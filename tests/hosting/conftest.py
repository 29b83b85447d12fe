import pytest

import onlinesvc
from tests import troubled


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    troubled.install(tmp_path, monkeypatch)


@pytest.fixture
def svc(address):
    with onlinesvc.connect(address) as client:
        yield client


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"
