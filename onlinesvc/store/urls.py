"""Which store a URL names."""

from pkgutil import resolve_name

from onlinesvc.errors import InvalidInput
from onlinesvc.store.contract import Store

DEFAULT_URL = "sqlite:///onlinesvc.db"

# Named as text, so that only the store in use is imported.
_STORES = {
    "memory": "onlinesvc.store.memory:MemoryStore",
    "sqlite": "onlinesvc.store.sqlite.store:SqliteStore",
    "redis": "onlinesvc.store.redis.store:RedisStore",
    "rediss": "onlinesvc.store.redis.store:RedisStore",
    "redis+cluster": "onlinesvc.store.redis.store:RedisStore",
    "rediss+cluster": "onlinesvc.store.redis.store:RedisStore",
}


def open_store(url: str, *, create: bool = True) -> Store:
    """Open a store and check that it is fit to keep data.

    Without `create` it is only to be read: it must exist already, and need not be durable.
    """
    scheme = url.partition("://")[0]
    if scheme not in _STORES:
        # The URL may hold a password, so no message repeats it.
        schemes = ", ".join(f"{name}://" for name in _STORES)
        raise InvalidInput(f"a store URL starts with one of {schemes}; for example {DEFAULT_URL}")
    store: Store = resolve_name(_STORES[scheme])(url, create=create)
    return store
