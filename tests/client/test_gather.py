"""Single calls from many threads or tasks, gathered into batches."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import onlinesvc
from onlinesvc.client.gather import Gatherer
from onlinesvc.client.modes import Tasks
from onlinesvc.client.results import Predictions
from onlinesvc.v1 import service_pb2 as pb

CALLERS = 256


def advice(caller):
    """Of several layouts, and refused for some callers; the rest blend to their own number."""
    if caller % 50 == 7:
        return {"a": float("inf"), "b": 0}
    if caller % 50 == 8:
        return {"stranger": 1}
    return [{"a": caller, "b": caller}, {"b": caller}, {"a": None, "b": caller}][caller % 3]


def check(results):
    for caller, result in enumerate(results):
        if caller % 50 in (7, 8):
            assert isinstance(result, onlinesvc.InvalidInput)
        else:
            assert (result.id, result.value) == (str(caller), pytest.approx(caller))
            assert result.asleep == (("a",) if caller % 3 else ())


def test_each_thread_gets_its_own_answer_or_error(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], rule="hedge")
    with ThreadPoolExecutor(32) as threads:
        calls = [threads.submit(pool.predict, n, advice(n)) for n in range(CALLERS)]
    check([call.exception() or call.result() for call in calls])


def test_each_task_gets_its_own_answer_receipt_or_error(svc, name):
    async def test():
        async with onlinesvc.connect_async(svc.address) as client:
            pool = await client.create_pool(name, experts=["a", "b"], rule="hedge")
            calls = [pool.predict(n, advice(n)) for n in range(CALLERS)]
            check(await asyncio.gather(*calls, return_exceptions=True))
            outcomes = [(0, 1.0), (1, 1.0), (1, 1.0), (1, 2.0), (2, float("nan")), ("x", 1.0)]
            calls = [pool.feedback(*outcome) for outcome in outcomes]
            return await asyncio.gather(*calls, return_exceptions=True)

    *results, invalid, waiting = asyncio.run(test())
    assert [r.status.name for r in results] == ["APPLIED", "APPLIED", "DUPLICATE", "CONFLICT"]
    assert isinstance(invalid, onlinesvc.InvalidInput)
    assert (waiting.id, waiting.status.name) == ("x", "WAITING")


def test_callers_that_repeat_one_id_at_once_all_get_its_answer(svc, name):
    async def test():
        async with onlinesvc.connect_async(svc.address) as client:
            pool = await client.create_pool(name, experts=["a"])
            return await asyncio.gather(*(pool.predict("e", [3]) for _ in range(10)))

    assert [result.value for result in asyncio.run(test())] == [3] * 10
    assert svc.pool(name).stats().predicted == 1


class Held:
    """A gatherer whose requests get no reply until `open` is set."""

    def __init__(self):
        self.sent, self.open, self.error = [], asyncio.Event(), None
        self._gatherer = Gatherer(Tasks(), self._send, Predictions)

    async def _send(self, request, _):
        self.sent.append(request.ids[:])
        await self.open.wait()
        if self.error:
            raise self.error
        return pb.PredictResponse(values=[1.0] * len(request.ids))

    async def calls(self, ids, deadline=1e9):
        requests = [pb.PredictRequest(ids=[id_]) for id_ in ids]
        tasks = [asyncio.create_task(self._gatherer.call(one, deadline)) for one in requests]
        await asyncio.sleep(0)
        return tasks


def test_a_lone_call_goes_at_once_and_those_behind_it_go_together():
    async def test():
        held = Held()
        tasks = await held.calls("abcd")
        assert held.sent == [["a"]]
        held.open.set()
        await asyncio.gather(*tasks)
        assert held.sent == [["a"], ["b", "c", "d"]]

    asyncio.run(test())


def test_callers_that_are_cancelled_or_run_out_of_time_harm_no_other():
    async def test():
        held = Held()
        leader, waiting, under_way, last = await held.calls("abcd")
        [hasty] = await held.calls("e", deadline=0)
        with pytest.raises(onlinesvc.Timeout):
            await hasty
        waiting.cancel()
        leader.cancel()
        await asyncio.sleep(0.01)
        under_way.cancel()
        held.open.set()
        assert (await last).id == "d"
        assert held.sent == [["a"], ["c", "d"]]

    asyncio.run(test())


def test_an_outage_is_not_searched_for_a_culprit_and_leaves_the_gatherer_working():
    async def test():
        held = Held()
        tasks = await held.calls("abcd")
        held.error = onlinesvc.Unavailable("down")
        held.open.set()
        assert await asyncio.gather(*tasks, return_exceptions=True) == [held.error] * 4
        assert len(held.sent) == 2
        held.error = None
        [after] = await held.calls("e")
        assert (await after).id == "e"

    asyncio.run(test())


def test_a_loop_that_ends_on_an_invalid_call_leaves_the_client_working(svc, name):
    async def five():
        await asyncio.gather(*(pool.predict(None, [n]) for n in (1, 2, float("inf"), 4, 5)))

    svc.create_pool(name, experts=["a"])
    client = onlinesvc.connect_async(svc.address)
    pool = asyncio.run(client.pool(name))
    with pytest.raises(onlinesvc.InvalidInput):
        asyncio.run(five())
    assert asyncio.run(pool.predict(None, [3])).value == 3
    asyncio.run(client.close())


@pytest.mark.parametrize("steps", range(5))
def test_cancelling_every_task_at_any_moment_leaves_the_gatherer_working(steps):
    async def test():
        held = Held()
        [leader, *_] = await held.calls("abc")
        leader.cancel()
        for _ in range(steps):
            await asyncio.sleep(0)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        held.open.set()
        [after] = await held.calls("d")
        assert (await asyncio.wait_for(after, 30)).id == "d"

    asyncio.run(test())


def test_threads_with_loops_of_their_own_share_a_client(svc, name):
    async def some(start):
        served = await asyncio.gather(*(pool.predict(None, [start + n]) for n in range(5)))
        return [one.value for one in served]

    svc.create_pool(name, experts=["a"], rule="hedge")
    client = onlinesvc.connect_async(svc.address)
    pool = asyncio.run(client.pool(name))
    with ThreadPoolExecutor(4) as threads:
        values = threads.map(lambda start: asyncio.run(some(start)), range(0, 100, 5))
        assert [value for five in values for value in five] == list(range(100))
    asyncio.run(client.close())
