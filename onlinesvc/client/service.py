"""Connecting to the service, and the calls that are not about one pool's events."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from onlinesvc import addresses, limits, names
from onlinesvc.client.channel import Target, Tls
from onlinesvc.client.distribution import require_full
from onlinesvc.client.fallback import Fallback
from onlinesvc.client.link import Link
from onlinesvc.client.modes import Awaiting, Blocking, Mode, Tasks, Threads, operation
from onlinesvc.client.pool import AsyncPool, BasePool, Pool, Seconds, seconds
from onlinesvc.client.reports import Model, read
from onlinesvc.client.rows import message
from onlinesvc.client.standby import OUTAGES, Standby
from onlinesvc.client.values import by_name, labelled, text, texts
from onlinesvc.errors import InvalidInput
from onlinesvc.v1 import service_pb2 as pb

P = TypeVar("P", bound=BasePool[Any])


class BaseClient(Generic[P]):
    _pool: ClassVar[type[Any]]
    _mode: ClassVar[type[Mode]]

    def __init__(
        self,
        address: str | Sequence[str] = addresses.DEFAULT,
        *,
        timeout: float = 20.0,
        token: str | None = None,
        tls: Tls = False,
        allow_plaintext: bool = False,
    ) -> None:
        """Nothing is opened until the first call. Calls go round several addresses in turn.

        `tls` is True for the usual authorities, or a PEM file of those to trust. Without it a
        token goes only to loopback, unless `allow_plaintext`.
        """
        self._link = Link(Target(address, token, tls, allow_plaintext), self._mode(), timeout)

    @operation
    async def create_pool(
        self,
        name: str,
        *,
        experts: Iterable[str] | Mapping[str, Model | str | None] = (),
        detectors: Iterable[str] = (),
        classes: Iterable[str | int] = (),
        arms: Iterable[str] = (),
        rule: str = "auto",
        params: Mapping[str, float] | None = None,
        loss: str | None = None,
        prior: Mapping[str, float] | Sequence[float] | None = None,
        wait: Seconds | None = None,
        unanswered: str | float | None = None,
        reward_range: tuple[float, float] | None = None,
        max_pending: int | None = None,
        memory: int | None = None,
        seed: int | None = None,
        deadline: Seconds | None = None,
        confidence: float | None = None,
        label_budget: float | None = None,
        quantiles: Iterable[float] = (),
        intervals: Iterable[float] = (),
        score_when_full: bool = False,
        caps: Mapping[str, float] | None = None,
        costs: Mapping[Any, float] | None = None,
        threshold: float | None = None,
        follow: float | None = None,
        fallback: Fallback = None,
    ) -> P:
        """Create a pool, or get it if it exists with the same settings.

        As a dict, `experts` gives the model of each that is hosted, and None for the others.
        `detectors` are experts whose advice you send as scores on any scale.
        `fallback` is for this handle's calls. With one, you get a handle even in an outage.
        """
        labels, members = (
            texts("classes", classes),
            _experts(experts, texts("detectors", detectors)),
        )
        request = message(
            pb.Pool,
            name=name,
            experts=_capped(_weighed(members, prior), caps),
            classes=labels,
            arms=[pb.Arm(name=arm) for arm in texts("arms", arms)],
            rule=rule,
            params=params,
            loss=loss,
            wait=seconds(wait),
            reward_range=reward_range,
            max_pending=max_pending,
            memory=memory,
            seed=seed,
            deadline=seconds(deadline),
            confidence=confidence,
            label_budget=label_budget,
            quantiles=quantiles,
            intervals=intervals,
            score_when_full=score_when_full,
            costs=by_name("costs", costs, labels),
            threshold=threshold,
            follow=follow,
            **_silence(unanswered, labels),
        )
        return await self._handle(request, fallback)

    @operation
    async def pool(self, name: str, *, fallback: Fallback = None) -> P:
        """`fallback` is for this handle's calls. With one, you get a handle even in an outage."""
        return await self._handle(message(pb.PoolName, pool=name), fallback)

    async def _handle(self, request: pb.Pool | pb.PoolName, fallback: Fallback) -> P:
        declared = request if isinstance(request, pb.Pool) else None
        link, method = self._link, "CreatePool" if declared else "GetPool"
        hurried = fallback is not None and fallback is not False and isinstance(link, Link)
        try:
            settings = await link.call(method, request, link.hurry(None) if hurried else None)
        except OUTAGES as error:
            if not hurried:
                raise
            name = request.name if isinstance(request, pb.Pool) else request.pool
            standby = link.standbys.setdefault(name, Standby(name))
            standby.undeclared, standby.unmet = declared or standby.undeclared, True
            link.wake()
            standby.warn(error)
            known = standby.settings or standby.undeclared or pb.Pool(name=name)
            pool: P = self._pool(link, known, declared, fallback, provisional=True)
        else:
            pool = self._pool(link, settings, declared, fallback)
        return pool

    @operation
    async def list_pools(self) -> list[str]:
        return list((await self._link.call("ListPools", pb.Empty())).pools)

    @operation
    async def delete_pool(self, name: str) -> None:
        await self._link.call("DeletePool", message(pb.PoolName, pool=name))
        if isinstance(self._link, Link) and name in self._link.standbys:
            self._link.standbys[name].forget()

    @operation
    async def push_model(
        self,
        model: Any,
        name: str | None = None,
        *,
        classes: Iterable[str | int] | None = None,
        categories: Mapping[str, Iterable[Any]] | Iterable[str] | None = None,
        missing: float | None = None,
        timeout: float = 300.0,
    ) -> Model:
        """Store a file, a spec, or a fitted LightGBM, XGBoost or scikit-learn object.

        State what its library does not record: the `classes` that its labels 0, 1, ... stand for,
        its pandas `categories`, or the number that XGBoost was told is `missing`.
        """
        require_full("push_model")
        import experts

        labels = None if classes is None else texts("classes", classes)
        try:
            data = experts.dump(model, categories, classes=labels, missing=missing)
        except experts.ModelError as error:
            raise InvalidInput(str(error)) from None
        starts = range(0, len(data) or 1, limits.CHUNK)
        chunks = [pb.ModelChunk(data=data[at : at + limits.CHUNK]) for at in starts]
        chunks[0].name = name or _name_of(model)
        return read(Model, await self._link.call("PushModel", chunks, timeout))

    @operation
    async def list_models(self) -> list[Model]:
        return [
            read(Model, one) for one in (await self._link.call("ListModels", pb.Empty())).models
        ]

    @operation
    async def download_model(self, model: Model | str, *, timeout: float = 300.0) -> bytes:
        chunks = await self._link.call("DownloadModel", pb.ModelName(model=str(model)), timeout)
        return b"".join(chunk.data for chunk in chunks)

    @operation
    async def delete_model(self, model: Model | str) -> None:
        await self._link.call("DeleteModel", pb.ModelName(model=str(model)))

    @operation
    async def close(self) -> None:
        """Flush any writers, and hang up."""
        await self._link.close()


def _name_of(model: Any) -> str:
    if isinstance(model, str | Path):
        return Path(model).stem.replace("@", "-")
    return str(model.get("kind", "spec") if isinstance(model, Mapping) else type(model).__name__)


def _experts(experts: Any, detectors: list[str]) -> list[pb.Expert]:
    listed = texts("experts", experts)
    models = (
        dict(zip(listed, experts.values(), strict=True)) if isinstance(experts, Mapping) else {}
    )
    listed += [name for name in detectors if name not in listed]
    return [
        pb.Expert(name=name, model=str(models.get(name) or ""), detector=name in detectors)
        for name in listed
    ]


def _weighed(
    experts: list[pb.Expert], prior: Mapping[str, float] | Sequence[float] | None
) -> list[pb.Expert]:
    if prior is None:
        return experts
    listed = [expert.name for expert in experts]
    if (named := labelled(prior)) is None:
        if len(prior) != len(experts):
            raise InvalidInput(f"prior: {len(prior)} weights for {len(experts)} experts")
        named = dict(zip(listed, prior, strict=True))
    for name in named.keys() - set(listed):
        raise InvalidInput(f"prior: {names.quoted(text(name))} is not one of the experts")
    for expert in experts:
        expert.MergeFrom(message(pb.Expert, prior=named.get(expert.name, 0)))
    return experts


def _capped(experts: list[pb.Expert], caps: Mapping[str, float] | None) -> list[pb.Expert]:
    listed = {expert.name: expert for expert in experts}
    for name, cap in by_name("caps", caps, listed).items():
        if name not in listed:
            raise InvalidInput(f"caps: {names.quoted(name)} is not one of the experts")
        listed[name].MergeFrom(message(pb.Expert, cap=cap))
    return experts


def _silence(unanswered: str | float | None, classes: list[str]) -> dict[str, Any]:
    if unanswered is None:
        return {}
    if unanswered == "ignore":
        if "ignore" in classes:
            raise InvalidInput('unanswered: "ignore" is also a class here; rename the class')
        return {"unanswered_ignore": True}
    if classes or isinstance(unanswered, str):
        return {"unanswered_label": text(unanswered)}
    return {"unanswered_value": unanswered}


class Client(BaseClient[Pool], Blocking):
    """Safe to share between threads, and to use after `fork`."""

    _pool, _mode = Pool, Threads

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient[AsyncPool], Awaiting):
    """The same methods, to be awaited in one event loop."""

    _pool, _mode = AsyncPool, Tasks

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


connect, connect_async = Client, AsyncClient
