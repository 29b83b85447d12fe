"""Who may do what: bearer tokens, each with one of three roles."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping
from enum import IntEnum
from typing import Any

import grpc
from grpc_health.v1 import health

from onlinesvc import wire
from onlinesvc.addresses import Address, is_loopback
from onlinesvc.errors import Error, InvalidInput, PermissionDenied, Refused, Unauthenticated
from onlinesvc.server.metrics import Meter
from onlinesvc.server.rpc import Context, refuse


class Role(IntEnum):
    """Each may do all that those before it may."""

    READ = 1
    PREDICT = 2
    ADMIN = 3


# Any other method of ours needs ADMIN.
_NEEDS = {
    method: role
    for role, methods in {
        Role.READ: "GetPool ListPools GetStats GetEvent ListEvents GetPosition ListModels Review",
        Role.PREDICT: "Predict Feedback Settle Observe StreamPredict StreamFeedback",
    }.items()
    for method in methods.split()
}
_TOKEN = re.compile(r"[!-~]{16,}")


class Access:
    def __init__(self, tokens: Mapping[Role, str], allow_open: bool = False) -> None:
        """Each role's text holds its tokens, with commas between, so that one can be replaced."""
        self._allow_open = allow_open
        self._roles: dict[bytes, Role] = {}
        for role, listed in tokens.items():
            for token in map(str.strip, listed.split(",") if listed else ()):
                if not _TOKEN.fullmatch(token):
                    raise InvalidInput(
                        f"a {role.name.lower()} token needs 16 or more visible ASCII characters; "
                        "`openssl rand -hex 24` makes one"
                    )
                if self._roles.setdefault(_digest(token), role) != role:
                    raise InvalidInput("one token is given for two roles; use one for each")

    @property
    def required(self) -> bool:
        return bool(self._roles)

    def check_listening(self, address: Address) -> None:
        if not (self.required or self._allow_open or is_loopback(address.host)):
            raise Refused(
                f"anyone who can reach {address} could use it. Set "
                "ONLINESVC_ADMIN_TOKEN, or say that this is meant with --allow-open"
            )

    def check(self, token: str | None, needed: Role) -> None:
        if not self.required:
            return
        role = self._roles.get(_digest(token or ""))
        if role is None:
            raise Unauthenticated(
                "the token is wrong"
                if token
                else "this server needs a token; give it as token= or in ONLINESVC_TOKEN"
            )
        if role < needed:
            raise PermissionDenied(
                f"this needs the role {needed.name.lower()}; the token has {role.name.lower()}"
            )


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
            needed = _NEEDS.get(method, Role.ADMIN) if calls else Role.READ
            header = dict(handler_call_details.invocation_metadata).get("authorization", "")
            try:
                self._access.check(bearer(str(header)), needed)
            except Error as error:
                if calls:
                    calls.count(error.status)
                return _turned_away(error)
        return await continuation(handler_call_details)


def _turned_away(error: Error) -> Any:
    async def handler(_: object, context: Context) -> None:
        refuse(context, error)

    return grpc.stream_stream_rpc_method_handler(handler)
