"""Small transactions of many pools, which share a round trip."""

import asyncio

from onlinesvc.engine import trimming
from onlinesvc.errors import InvalidInput, NotFound, Unavailable
from onlinesvc.v1 import service_pb2 as pb
from tests.server.test_lane import create, in_a_loop, pools, predict  # noqa: F401


async def warm(pools, count):  # noqa: F811
    for name in (names := [f"p{number}" for number in range(count)]):
        await create(pools, name)
    await asyncio.gather(*(predict(pools, name, "first") for name in names))
    return names


@in_a_loop
async def test_each_pool_of_a_group_fails_or_succeeds_by_itself(pools):  # noqa: F811
    sound, deleted, recreated, shared, wrong = names = await warm(pools, 5)
    for name in (deleted, recreated):
        pools.registry.delete(name)
    await create(pools, recreated)
    pools.registry.transactions(shared).run(lambda pool: setattr(pool.counts, "late", 1))
    calls = [predict(pools, name, "second", expert="b" if name == wrong else "a") for name in names]
    replies = await asyncio.gather(*calls, return_exceptions=True)
    fine = pb.PredictResponse
    assert all(map(isinstance, replies, (fine, NotFound, fine, fine, InvalidInput)))
    for name, predicted in {sound: 2, recreated: 1, shared: 2, wrong: 1}.items():
        assert await pools.read(name, lambda pool: pool.counts.predicted) == predicted


@in_a_loop
async def test_a_pool_keeps_its_index_when_its_records_are_trimmed_during_a_commit(pools):  # noqa: F811
    [name] = await warm(pools, 1)
    before = pools._lanes[name].transactions

    def trim(pool):
        before.cache.size += trimming.RECORDS_BYTES
        trimming.trim_caches([before])

    await pools.write(name, trim)
    await predict(pools, name, "second")
    assert pools._lanes[name].transactions.index is before.index


@in_a_loop
async def test_a_stopping_server_does_not_wait_for_a_silent_store_once_for_each_pool(pools):  # noqa: F811
    waits = []

    def silent(*_):
        waits.append(1)
        raise Unavailable("the store did not answer")

    pools.store.read = silent
    calls = [predict(pools, f"p{number}", "first") for number in range(100)]
    await pools.close()
    assert all(isinstance(call.exception(), Unavailable) for call in calls)
    assert len(waits) <= 16
