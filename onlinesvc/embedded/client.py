"""`onlinesvc.local()`."""

from onlinesvc.client.service import Client
from onlinesvc.embedded.link import LocalLink


class LocalClient(Client):
    """The methods of `connect()`, on pools in this process. It is safe to share between threads.

    `store` is a URL, such as "sqlite:///pools.db". The default keeps nothing once it is closed.

    >>> pool = local().create_pool("load", experts=["gam", "gbm"])
    >>> pool.predict("monday", {"gam": 61, "gbm": 63}).value
    62.0
    """

    def __init__(self, store: str = "memory://") -> None:
        link = LocalLink(store)
        self._store, self._transact = link._registry.store, link._run
        self._link = link  # type: ignore[assignment]


local = LocalClient
