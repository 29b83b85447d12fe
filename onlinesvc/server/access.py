"""Who may do what: bearer tokens, each with one of three roles, in all pools or some."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import grpc
from grpc_health.v1 import health

from onlinesvc import wire
from onlinesvc.addresses import Address, is_loopback
from onlinesvc.errors import Error, InvalidInput, Refused, Unauthenticated
from onlinesvc.server.grants import EVERYTHING, Grant, caller, role_for
from onlinesvc.server.grants import Role as Role
from onlinesvc.server.metrics import Meter
from onlinesvc.server.rpc import Context, refuse

_TOKEN = re.compile(r"[!-~]{16,}")


class Access:
    def __init__(self, tokens: Mapping[Role, str], allow_open: bool = False) -> None:
        """Each role's text has entries with commas between: `TOKEN`, or `TOKEN for NAME ...`."""
        self._allow_open = allow_open
        self._grants: dict[bytes, Grant] = {}
        for role, listed in tokens.items():
            limited = False
            for entry in listed.split(",") if listed else ():
                token, grant = _read(role, entry)
                if limited and not grant.patterns:  # or a pool's name would become a token
                    raise InvalidInput(
                        f"put spaces between the pools of a {role.name.lower()} token, not commas; "
                        "and list the tokens for all pools first"
                    )
                limited = bool(grant.patterns)
                if self._grants.setdefault(_digest(token), grant) != grant:
                    raise InvalidInput(
                        "one token is given for two roles, or two lists of pools; use one for each"
                    )

    @property
    def required(self) -> bool:
        return bool(self._grants)

    def check_listening(self, address: Address) -> None:
        if not (self.required or self._allow_open or is_loopback(address.host)):
            raise Refused(
                f"anyone who can reach {address} could use it. Set "
                "ONLINESVC_ADMIN_TOKEN, or say that this is meant with --allow-open"
            )

    def grant(self, token: str | None) -> Grant:
        if not self.required:
            return EVERYTHING
        if (grant := self._grants.get(_digest(token or ""))) is None:
            raise Unauthenticated(
                "the token is wrong"
                if token
                else "this server needs a token; give it as token= or in ONLINESVC_TOKEN"
            )
        return grant


def _read(role: Role, entry: str) -> tuple[str, Grant]:
    """No message quotes the entry, since any word of it could be a token."""
    token, *scope = entry.split() or [""]
    if not _TOKEN.fullmatch(token):
        raise InvalidInput(
            f"a {role.name.lower()} token needs 16 or more visible ASCII characters; "
            "`openssl rand -hex 24` makes one"
        )
    if scope and (scope[0] != "for" or len(scope) == 1):
        raise InvalidInput(
            f"put commas between {role.name.lower()} tokens, and limit one to some pools like "
            "this: TOKEN for load ads-*"
        )
    return token, Grant(role, tuple(scope[1:]))


def bearer(authorization: str) -> str | None:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _digest(token: str) -> bytes:
    """Digests are compared, so that the time taken tells nothing of a token."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Gate(grpc.aio.ServerInterceptor):
    """Turns a call away before its request is read. Only health is open."""

    def __init__(self, access: Access, meter: Meter) -> None:
        self._access, self._meter = access, meter

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        service, _, method = handler_call_details.method.removeprefix("/").partition("/")
        if service != health.SERVICE_NAME:
            calls = self._meter.calls.get(method) if service == wire.SERVICE.full_name else None
            # The rest is reflection, or does not exist: grpcurl tries an older version of
            # reflection only when it is told UNIMPLEMENTED.
            needed = role_for(method) if calls else Role.READ
            header = dict(handler_call_details.invocation_metadata).get("authorization", "")
            try:
                grant = self._access.grant(bearer(str(header)))
                grant.check_role(needed)
                caller.set(grant)
            except Error as error:
                if calls:
                    calls.count(error.status)
                return _turned_away(error)
        return await continuation(handler_call_details)


def _turned_away(error: Error) -> Any:
    async def handler(_: object, context: Context) -> None:
        refuse(context, error)

    return grpc.stream_stream_rpc_method_handler(handler)
