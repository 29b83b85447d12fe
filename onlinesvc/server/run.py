"""Starting a server, keeping it going, and stopping it cleanly."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from onlinesvc import addresses, wire
from onlinesvc.addresses import Address
from onlinesvc.core.warm import warm
from onlinesvc.engine.crews import WORKERS, Hosting
from onlinesvc.errors import InvalidInput, Unavailable
from onlinesvc.server import rpc
from onlinesvc.server.access import Access, Gate, Role
from onlinesvc.server.health import Health
from onlinesvc.server.ingestion import ingest
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.server.service import Service
from onlinesvc.server.web.guard import Guard
from onlinesvc.server.web.site import Site
from onlinesvc.store.urls import DEFAULT_URL, open_store

log = logging.getLogger(__name__)
_GRACE_SECONDS = 8.0  # under the ten that Docker allows
_OPTIONS = [
    *wire.SIZE_OPTIONS,
    *wire.SERVER_KEEPALIVE,
    ("grpc.so_reuseport", 0),  # or a second server would share the port without a word
    # These bound what one connection can make gRPC buffer before a call is admitted or shed.
    ("grpc.max_concurrent_streams", 128),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 20),
    ("grpc.http.overload_protection", 0),  # calls past that number wait, and are not refused
]


@dataclass(frozen=True, repr=False)  # it holds secrets
class Options:
    store: str = DEFAULT_URL
    listen: str = addresses.DEFAULT
    http: str = "off"
    http_names: str = ""
    read_token: str = ""
    predict_token: str = ""
    admin_token: str = ""
    allow_open: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    remote_hosts: str = ""
    expert_memory: int = 2048  # MB
    expert_workers: int = WORKERS


class Addresses(NamedTuple):
    grpc: str
    http: str | None  # a URL


@asynccontextmanager
async def serving(options: Options) -> AsyncIterator[Addresses]:
    """Serve until the block ends, then finish the calls under way."""
    tokens = (options.read_token, options.predict_token, options.admin_token)
    access = Access(dict(zip(Role, tokens, strict=True)), options.allow_open)
    listen, tls = Address.parse(options.listen), _tls(options)
    http = None if options.http == "off" else Address.parse(options.http)
    for address in filter(None, (listen, http)):
        access.check_listening(address)
    hosting = Hosting.of(options.remote_hosts, options.expert_memory, options.expert_workers)
    async with AsyncExitStack() as stack:
        store = await asyncio.to_thread(open_store, options.store)
        stack.callback(store.close)
        log.info("store opened", extra={"facts": store.describe()})
        await asyncio.to_thread(warm)  # before any request can wait for it
        pools, meter = Pools(store, hosting), Meter()
        stack.push_async_callback(pools.close)
        await pools.start_experts()
        service = Service(pools, meter)

        server = grpc.aio.server(
            handlers=[rpc.handlers(service, meter)],
            interceptors=[Gate(access, meter)] if access.required else None,
            options=_OPTIONS,
        )
        checks = Health(pools, meter)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        names = [wire.SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server)
        try:
            if tls and options.tls_key and options.tls_cert:
                pair = options.tls_key.read_bytes(), options.tls_cert.read_bytes()
                port = server.add_secure_port(str(listen), grpc.ssl_server_credentials([pair]))
            else:
                port = server.add_insecure_port(str(listen))
        except RuntimeError:
            raise Unavailable(
                f"cannot listen on {options.listen}: the port is in use, or the address is wrong"
            ) from None
        await checks.survey()  # so that the first check is true, and the first page has every pool
        # HTTP closes last, so that a proxy's check passes while the calls under way finish.
        last = await stack.enter_async_context(AsyncExitStack())
        await server.start()
        stack.push_async_callback(server.stop, _GRACE_SECONDS)
        stack.push_async_callback(checks.enter_graceful_shutdown)
        stack.callback(pools.stopping.set)
        url = None
        if http:
            site = Site(service, meter, Guard(access, options.http_names.split(",")))
            url = await last.enter_async_context(site.listening(http, tls))

        stack.push_async_callback(_cancel, asyncio.create_task(checks.follow()))
        if pools.inbox:
            draining = asyncio.create_task(ingest(pools, pools.inbox, meter))
            stack.push_async_callback(_cancel, draining)
        bound = Addresses(str(listen._replace(port=port)), url)
        facts = bound._asdict() | {"tls": bool(tls), "tokens": access.required}
        log.info("serving", extra={"facts": facts})
        stack.callback(log.info, "stopping")
        yield bound


def _tls(options: Options) -> ssl.SSLContext | None:
    if not options.tls_cert and not options.tls_key:
        return None
    if not options.tls_cert or not options.tls_key:
        raise InvalidInput("TLS needs both --tls-cert and --tls-key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
    except OSError as error:
        raise InvalidInput(
            f"cannot use {options.tls_cert} with {options.tls_key}: {error}"
        ) from None
    return context


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
