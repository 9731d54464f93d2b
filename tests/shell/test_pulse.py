import asyncio
import time

import pytest

from moorage.live.loop import run_loop
from moorage.live.pulse import Deadlines, Pulse


def test_a_deadline_does_not_count_the_time_for_which_the_loop_was_held_up():
    async def main():
        beating = asyncio.create_task(Pulse().beat())
        await asyncio.sleep(0)
        answered = asyncio.Event()

        async def work():
            time.sleep(1.1)
            for _ in range(2):
                await asyncio.sleep(0.01)
            answered.set()
            await asyncio.sleep(60)

        with pytest.raises(TimeoutError):
            await Deadlines(1).limit(work())
        assert answered.is_set()
        beating.cancel()

    run_loop(main())


def test_each_wait_has_its_own_deadline_though_they_share_an_alarm(monkeypatch):
    now = [0]
    monkeypatch.setattr("moorage.live.pulse.attentive_time", lambda: now[0])

    async def main():
        deadlines, waits = Deadlines(0.01), []
        assert await deadlines.limit(asyncio.sleep(0, "quick")) == "quick"
        for now[0] in (0.005, 0.01, 0.015):
            waits.append(asyncio.create_task(deadlines.limit(asyncio.Event().wait())))
            await asyncio.sleep(0)
        await asyncio.wait(waits[:1])
        assert [wait.done() for wait in waits] == [True, False, False]
        now[0] = 0.02
        await asyncio.wait(waits[:2])
        assert not waits[2].done()
        deadlines.expire()
        errors = await asyncio.gather(*waits, deadlines.limit(asyncio.Event().wait()), return_exceptions=True)
        assert [type(error) for error in errors] == [TimeoutError] * 4

    run_loop(main())
