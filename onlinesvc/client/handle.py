"""What a handle knows of its pool, and how it keeps that up to date."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from onlinesvc import limits, names
from onlinesvc.client.fallback import Fallback
from onlinesvc.client.link import Link
from onlinesvc.client.outage import Hurry, Limit
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows, message
from onlinesvc.client.standby import OUTAGES, Standby
from onlinesvc.errors import Exhausted, InvalidInput
from onlinesvc.identity import canonical
from onlinesvc.v1 import service_pb2 as pb

T = TypeVar("T")


class Handle:
    def __init__(
        self,
        link: Link,
        settings: pb.Pool,
        declared: pb.Pool | None = None,
        fallback: Fallback = None,
        provisional: bool = False,
    ) -> None:
        """A `provisional` one was made in an outage, and its settings are only what was known."""
        self._link, self._declared = link, declared
        self._fallback, self._provisional = fallback, provisional
        self.name = settings.name
        self._remote = isinstance(link, Link)
        standbys = link.standbys if self._remote else {}
        self._standby = standbys.setdefault(self.name, Standby(self.name))
        self._roster = Roster(declared or settings, settings)
        self._adopt(settings)
        if fallback is True:
            self._touch(watch=True)

    def _touch(self, watch: bool = False) -> None:
        """The weights may have moved. If a caller would fall back on them, they are read again."""
        standby = self._standby
        standby.watched |= watch
        if standby.watched and self._remote:
            standby.stale = True
            self._link.wake()

    async def _catch_up(self, timeout: Limit) -> None:
        """Do what an outage has left undone. A retraction must come before its event's reward."""
        if self._provisional:
            settings = await self._standby.introduce(partial(self._link.call, timeout=timeout))
            self._roster, self._provisional = Roster(self._declared or settings, settings), False
            self._adopt(settings)
        if self._standby.owed and not isinstance(timeout, Hurry):
            with suppress(Exhausted):  # the call may be the one that frees room
                await self._standby.retract(partial(self._link.call, timeout=timeout))

    async def _call(self, method: str, request: Any, timeout: Limit = None) -> Any:
        await self._catch_up(timeout)
        return await self._link.call(method, request, timeout)

    def _adopt(self, settings: pb.Pool) -> None:
        self.settings = settings
        if not self._provisional:
            self._standby.settings = settings
        self._roster.hear(settings)
        self.experts = [expert.name for expert in settings.experts if not expert.retired]
        self.classes = settings.classes[:]
        self.arms = [arm.name for arm in settings.arms if not arm.retired]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    async def _update(self, **changes: Any) -> None:
        request = message(pb.UpdatePoolRequest, pool=self.name, **changes)
        settings = await self._call("UpdatePool", request)
        self._roster.change(request)
        self._adopt(settings)

    async def _encoded(self, timeout: Limit, write: Callable[..., T], *given: Any) -> T:
        given = tuple(list(one) if hasattr(one, "__next__") else one for one in given)
        if not isinstance(timeout, Hurry):
            await self._catch_up(timeout)
        try:
            return write(self._roster, *given)
        except InvalidInput:  # the pool may have changed since this handle last heard
            with suppress(*OUTAGES if isinstance(timeout, Hurry) else ()):
                self._adopt(await self._call("GetPool", pb.PoolName(pool=self.name), timeout))
            return write(self._roster, *given)

    def _cuts(self, rows: Rows, rounds: Any = None) -> list[slice]:
        # Half of the limit leaves room for experts added since this handle last heard.
        most = limits.events_per_request(len(self.settings.experts), self._roster.depth) // 2
        cuts = rows.cuts(most, rounds)
        if len(cuts) > 1:
            names.check("ids", rows.ids, limits.ID)  # no one request might see a repeat
            if (spelled := canonical(rows.ids)) is not rows.ids:
                names.check("ids", spelled, sys.maxsize)
        return cuts
