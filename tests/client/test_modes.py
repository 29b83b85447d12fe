import asyncio

from onlinesvc.client.modes import Tasks
from onlinesvc.errors import Timeout


def test_waits_that_share_a_timer_end_each_in_its_own_way():
    async def main():
        mode = Tasks()
        answered, cancelled, *late = futures = [mode.future() for _ in range(5)]
        seconds = [1.05, 1.05, 1.05, 1.05, 0]
        waits = [
            asyncio.create_task(mode.wait(*pair)) for pair in zip(futures, seconds, strict=True)
        ]
        await asyncio.sleep(0)
        answered.set_result("answer")
        cancelled.cancel()
        found = await asyncio.gather(*waits, return_exceptions=True)
        assert list(map(type, found)) == [str, asyncio.CancelledError, *[Timeout] * len(late)]
        assert not mode._timers

    asyncio.run(main())
