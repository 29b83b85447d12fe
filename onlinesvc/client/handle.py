"""What a handle knows of its pool, and how it keeps that up to date."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from onlinesvc import limits, names
from onlinesvc.client.link import Link
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows, message
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import canonical
from onlinesvc.v1 import service_pb2 as pb

T = TypeVar("T")


class Handle:
    def __init__(self, link: Link, settings: pb.Pool, declared: pb.Pool | None = None) -> None:
        self._link = link
        self.name = settings.name
        self._roster = Roster(declared or settings, settings)
        self._adopt(settings)

    def _adopt(self, settings: pb.Pool) -> None:
        self.settings = settings
        self._roster.hear(settings)
        self.experts = [expert.name for expert in settings.experts if not expert.retired]
        self.classes = settings.classes[:]
        self.arms = [arm.name for arm in settings.arms if not arm.retired]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    async def _pages(self, advice: bool) -> list[pb.EventPage]:
        request, pages = pb.ListEventsRequest(pool=self.name, advice=advice), list[pb.EventPage]()
        while not pages or request.cursor:
            pages.append(await self._link.call("ListEvents", request))
            request.cursor = pages[-1].next
        return pages

    async def _update(self, **changes: Any) -> None:
        request = message(pb.UpdatePoolRequest, pool=self.name, **changes)
        settings = await self._link.call("UpdatePool", request)
        self._roster.change(request)
        self._adopt(settings)

    async def _encoded(self, write: Callable[..., T], *given: Any) -> T:
        given = tuple(list(one) if hasattr(one, "__next__") else one for one in given)
        try:
            return write(self._roster, *given)
        except InvalidInput:  # the pool may have changed since this handle last heard
            self._adopt(await self._link.call("GetPool", pb.PoolName(pool=self.name)))
            return write(self._roster, *given)

    def _cuts(self, rows: Rows, rounds: Any = None) -> list[slice]:
        options = len(self.classes) + len(self.settings.arms) + len(self.settings.quantiles)
        # Half of the limit leaves room for experts added since this handle last heard.
        cuts = rows.cuts(
            limits.events_per_request(len(self.settings.experts), options) // 2, rounds
        )
        if len(cuts) > 1:
            names.check("ids", rows.ids, limits.ID)  # no one request might see a repeat
            if (spelled := canonical(rows.ids)) is not rows.ids:
                names.check("ids", spelled, sys.maxsize)
        return cuts
