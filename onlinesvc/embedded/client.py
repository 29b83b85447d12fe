"""`onlinesvc.local()`."""

import os

from onlinesvc.client.service import Client
from onlinesvc.embedded.link import LocalLink
from onlinesvc.engine.crews import Hosting


class LocalClient(Client):
    """The methods of `connect()`, on pools in this process. It is safe to share between threads.

    `store` is a URL, such as "sqlite:///pools.db". The default keeps nothing once it is closed.
    `remote_hosts` and `expert_memory` are as the options of `onlinesvc serve`.

    >>> pool = local().create_pool("load", experts=["gam", "gbm"])
    >>> pool.predict("monday", {"gam": 61, "gbm": 63}).value
    62.0
    """

    def __init__(
        self,
        store: str = "memory://",
        *,
        remote_hosts: str | None = None,
        expert_memory: int = 2048,
    ) -> None:
        if remote_hosts is None:
            remote_hosts = os.environ.get("ONLINESVC_REMOTE_HOSTS", "")
        link = LocalLink(store, Hosting.of(remote_hosts, expert_memory))
        self._link = link  # type: ignore[assignment]


local = LocalClient
