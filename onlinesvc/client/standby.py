"""What a client keeps of a pool for an outage, and what it owes the pool afterwards."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from onlinesvc.client.corrections import template
from onlinesvc.errors import Error, Exhausted, NotFound, Timeout, Unavailable
from onlinesvc.names import quoted
from onlinesvc.v1 import service_pb2 as pb

OUTAGES = (Unavailable, Timeout, Exhausted)
Call = Callable[[str, Any], Awaitable[Any]]

log = logging.getLogger("onlinesvc")
_BATCH = 10_000  # retractions in a request
_KEPT = 100_000  # ids that are kept: of those to retract, and of those retracted
_QUIET = 10.0  # seconds between warnings
_RETRY = 0.25  # seconds after a failure
_FRESH, _STALE = 1.0, 30.0  # the least and the most seconds between readings of the weights


class Standby:
    """All of a client's handles of one pool share it. It needs no lock, so it survives a fork."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.settings: pb.Pool | None = None  # as the server last gave them
        self.weights: dict[str, float] = {}
        self.unmet = False  # a handle was made while the server was down
        self.undeclared: pb.Pool | None = None  # its `create_pool`, if that made it
        self.owed: dict[str, float] = {}  # choices to retract, with when each fell back
        self.in_doubt = False  # the pool may have drawn for some of them
        self.retracted: dict[str, None] = {}  # the latest that have been
        self.watched = False  # a caller would fall back on the weights
        self.stale = False
        self._retry_at = self._refresh_at = self._quiet_until = -math.inf

    @property
    def has_work(self) -> bool:
        return self.due < math.inf

    @property
    def due(self) -> float:
        """When it next needs the server."""
        if self.owed or self.unmet:
            return self._retry_at
        return max(self._retry_at, self._refresh_at) if self.stale else math.inf

    def hear(self, stats: pb.Stats) -> None:
        arms = {arm.name: arm.share for arm in stats.arms if not arm.retired}
        self.weights = arms or {one.name: one.weight for one in stats.experts if not one.retired}

    def forget(self) -> None:
        """The pool was deleted."""
        self.settings = self.undeclared = None
        self.weights, self.owed = {}, {}
        self.stale = self.unmet = False

    def warn(self, error: Error) -> None:
        if (now := time.monotonic()) > self._quiet_until:
            self._quiet_until = now + _QUIET
            log.warning("pool %s is answered by its fallback: %s", quoted(self.name), error)

    def owe(self, ids: Iterable[str], begun: float, sent: bool) -> None:
        """Choices fell back. If their request was `sent`, the pool may have drawn for them too.

        Others matter only if their ids come again, which would join a reward to the wrong arm.
        """
        for id_ in ids if sent else islice(ids, max(_KEPT - len(self.owed), 0)):
            self.owed.setdefault(id_, begun)
        self.in_doubt |= sent

    async def introduce(self, call: Call) -> pb.Pool:
        """Do what making the handle would have done."""
        if declared := self.undeclared:
            self.settings, self.undeclared = await call("CreatePool", declared), None
        elif not self.settings:
            self.settings = await call("GetPool", pb.PoolName(pool=self.name))
        self.unmet = False
        return self.settings

    async def retract(self, call: Call) -> None:
        while owed := dict(islice(self.owed.copy().items(), _BATCH)):
            # The pool spares an event that it learned before the fallback. Time on the way makes
            # the fallback seem later, so those go again, aged by the time that the first try took.
            try:
                sent = time.monotonic()
                statuses = await self._retract(call, owed, sent)
                spared = [id_ for id_, it in zip(owed, statuses, strict=True) if it == pb.LATE]
                if spared:
                    later = 2 * time.monotonic() - sent
                    await self._retract(call, {id_: owed[id_] for id_ in spared}, later)
            except NotFound:  # the pool is gone, and its draws with it
                pass
            self.retracted = dict.fromkeys([*self.retracted, *owed][-_KEPT:])
            for id_ in owed:
                self.owed.pop(id_, None)
        self.in_doubt = bool(self.owed) and self.in_doubt

    async def _retract(self, call: Call, owed: dict[str, float], now: float) -> Sequence[int]:
        request = template(self.name, revise=True, retract=True)
        request.fallback = True
        request.ids.extend(owed)
        request.ages.extend(now - begun for begun in owed.values())
        statuses: Sequence[int] = (await call("Feedback", request)).statuses
        return statuses

    async def attend(self, call: Call, refresh: bool) -> None:
        """The work that no caller waits for."""
        try:
            if self.unmet:
                await self.introduce(call)
            await self.retract(call)
            if refresh and self.stale:
                await self._refresh(call)
        except Error as error:
            passing = isinstance(error, OUTAGES)
            self._retry_at = time.monotonic() + (_RETRY if passing else _STALE)
            self.stale |= passing and self.watched
            if not passing:
                self.unmet = False  # the handle's next call will raise it
                log.warning(
                    "pool %s: the work of its fallback failed: %s", quoted(self.name), error
                )

    async def leave(self, call: Call) -> None:
        try:
            await self.retract(call)
        except Error as error:
            log.error(
                "pool %s may have drawn for %d choices that fell back; retract them: %s (%s)",
                quoted(self.name),
                len(self.owed),
                ", ".join(map(quoted, list(self.owed)[:100])),
                error,
            )

    async def _refresh(self, call: Call) -> None:
        """The longer a reading takes, the rarer they are, so that they never load the server."""
        self.stale = False
        self.settings = await call("GetPool", pb.PoolName(pool=self.name))
        begun = time.monotonic()
        self.hear(await call("GetStats", pb.StatsRequest(pool=self.name)))
        self._refresh_at = begun + min(max(100 * (time.monotonic() - begun), _FRESH), _STALE)
