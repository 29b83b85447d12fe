"""Try a model in a process of its own, so that a bad one cannot harm the process that asks."""

from typing import Any, NamedTuple

from experts.hosts import NO_HOSTS, Hosts
from experts.loading import recognise
from experts.protocol import ModelError, Output


class Description(NamedTuple):
    kind: str
    features: tuple[str, ...]  # empty if it takes whatever comes
    output: Output
    classes: tuple[str, ...]  # empty if it takes the pool's
    learns: bool


def inspect(
    data: bytes, *, seconds: float = 60, memory: int = 4 << 30, hosts: Hosts = NO_HOSTS
) -> Description:
    """Load and exercise a model within `seconds` and `memory` bytes, or raise ModelError."""
    import asyncio

    from experts import workers

    kind = recognise(data)

    async def examine() -> dict[str, Any]:
        worker = await workers.Worker.start(kind, memory)
        try:
            return dict(await worker.call(seconds, "examine", data, hosts.for_kind(kind)))
        finally:
            worker.stop()

    try:
        found = asyncio.run_coroutine_threadsafe(examine(), workers.background_loop()).result()
    except workers.Stopped as error:
        raise ModelError(f"this {kind} model could not be loaded and tried: {error}") from None
    except workers.Raised as error:
        raise ModelError(f"the model fails on trial rows ({error})") from None
    return Description(
        kind, tuple(found["features"]), found["output"], tuple(found["classes"]), found["learns"]
    )
