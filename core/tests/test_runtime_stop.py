import asyncio

from tallyworks.core import runtime


async def test_a_task_that_misses_its_cancellation_is_still_stopped(stack, monkeypatch):
    monkeypatch.setattr(runtime, "CANCEL_AGAIN_S", 0.01)
    service = runtime.Runtime("test", stack.settings)
    answer = asyncio.Future()

    async def work():
        await asyncio.wait_for(answer, 60)
        await asyncio.sleep(60)

    task = service.spawn(work())
    await asyncio.sleep(0)
    answer.set_result(None)
    async with asyncio.timeout(5):
        await service.stop_tasks()
    assert task.cancelled()
