import pytest

import onlinesvc


@pytest.fixture(scope="session")
def svc(shared_store):
    """Pools in this process, on each kind of store."""
    with onlinesvc.local(shared_store) as client:
        yield client
