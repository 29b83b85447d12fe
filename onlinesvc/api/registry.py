"""The calls about a store's pools and models as a whole."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from onlinesvc import names
from onlinesvc.api.library import Library
from onlinesvc.api.messages import read, write
from onlinesvc.engine import changing, configuring, relearning
from onlinesvc.engine.crews import Hosting
from onlinesvc.engine.plan import Plan, plan_of
from onlinesvc.engine.pool import SPACE, VERSION, NoPool, Pool, creation
from onlinesvc.engine.runner import Runner
from onlinesvc.engine.settings import Settings, Update
from onlinesvc.engine.transactions import Transactions
from onlinesvc.errors import Refused
from onlinesvc.store.contract import MODELS, Conflict, Store
from onlinesvc.v1 import service_pb2 as pb

Commit = Callable[[str, Callable[[Pool], Any]], Any]  # runs work on the named pool


class Registry:
    def __init__(self, store: Store, hosting: Hosting | None = None) -> None:
        hosting = hosting or Hosting()
        self.store, self.library, self.inbox = store, Library(store, hosting), store.inbox()
        self.runner = Runner(
            self.library.fetch, lambda pool, records: store.read(SPACE + pool, records), hosting
        )

    def transactions(self, name: str) -> Transactions:
        names.check("pool", [name])
        return Transactions(self.store, name, self.runner)

    def plan(self, name: str) -> Plan:
        return self.transactions(name).run(lambda pool: pool.plan, writes=False)

    def due_times(self) -> dict[str, float | None]:
        """Every pool's name, and when it is due."""
        spaces = self.store.spaces().items()
        return {space.removeprefix(SPACE): due for space, due in spaces if space.startswith(SPACE)}

    def hosting_plans(self) -> list[Plan]:
        """Of the pools that host models, and can be read. None is migrated for this."""
        plans = []
        for name in self.due_times() if self.library.references() else ():
            version, settings = self.store.read(SPACE + name, ["config", "settings"]).records
            if version == VERSION and settings:
                with suppress(Exception):  # a damaged pool fails its own calls, and no others
                    plans.append(plan_of(settings))
        return [plan for plan in plans if plan.hosted]

    def create(self, request: pb.Pool, permit: Callable[[], None] = lambda: None) -> pb.Pool:
        """`permit` raises if the caller may only confirm a pool that exists."""
        asked = read(request, Settings)
        unpinned = asked.experts
        if any(expert.model for expert in unpinned):
            with suppress(NoPool):
                unpinned = configuring.pin_as_before(asked, self.plan(asked.name).config)
        if any(expert.model for expert in unpinned):
            permit()
        with self.library.enlisting(unpinned, asked, self.runner):
            config = configuring.configure(asked)
            while True:
                with suppress(NoPool):
                    existing = self.plan(asked.name).config
                    configuring.check_same(existing, config.settings, asked.max_pending is None)
                    return write(pb.Pool(), existing.shown())
                permit()
                with suppress(Conflict):
                    self.store.commit(SPACE + asked.name, None, creation(config))
                    return write(pb.Pool(), config.settings)

    def update(self, request: pb.UpdatePoolRequest, commit: Commit) -> pb.Pool:
        changes = read(request, Update)
        with self.library.enlisting(
            changes.add_experts, self.plan(request.pool).settings, self.runner
        ):
            return write(pb.Pool(), commit(request.pool, lambda p: changing.update(p, changes)))

    def preview(
        self, request: pb.UpdatePoolRequest, pause: Callable[[], None] = lambda: None
    ) -> pb.PreviewResponse:
        source, changes = relearning.reader(self.store, request.pool, pause), read(request, Update)
        plan, found, events = relearning.preview(source, self.plan(request.pool), changes)
        weights = dict(zip(plan.column_names, found.weights.tolist(), strict=True))
        return pb.PreviewResponse(
            events=events, loss=found.loss, regret=found.regret, weights=weights
        )

    def delete(self, name: str) -> None:
        names.check("pool", [name])
        if not self.store.delete(SPACE + name):
            raise NoPool(name)
        self.runner.soon(partial(self.runner.forget, name))

    def delete_model(self, reference: str) -> None:
        reference = self.library.only_version(reference)
        with self.store.turn(MODELS + reference):
            for name in self.due_times():
                with suppress(NoPool):
                    if reference in self.plan(name).models:
                        raise Refused(
                            f"model {names.quoted(reference)} is in use in pool "
                            f"{names.quoted(name)}; retire that expert first"
                        )
            self.store.delete(MODELS + reference)
