import asyncio
import gc

import pytest

from moorage.core.errors import StoreError
from moorage.core.tasks import shielded


async def test_the_caller_gets_the_result_or_the_failure():
    async def fail():
        raise StoreError("The disk is full.")

    assert await shielded(asyncio.sleep(0, "done")) == "done"
    with pytest.raises(StoreError):
        await shielded(fail())


@pytest.mark.parametrize(
    ("error", "tracebacks"),
    [(StoreError, 0), (ConnectionResetError, 0), (asyncio.CancelledError, 0), (TypeError, 1)],
)
async def test_work_outlasts_its_callers_and_only_a_bug_is_logged(caplog, error, tracebacks):
    may_end, steps = asyncio.Event(), []

    async def work():
        await may_end.wait()
        steps.append("ended")
        raise error("Too late.")

    task = asyncio.create_task(work())
    for _ in range(3):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(shielded(task), 0.001)
    may_end.set()
    await asyncio.wait([task])
    del task
    gc.collect()
    assert (steps, len(caplog.records)) == (["ended"], tracebacks)
