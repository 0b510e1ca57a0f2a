import pytest

from support.chats import HAND_OVER, IDEA
from support.workshop import start_services


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_services(stack, TALLYWORKS_CHAT_IDLE_S="0")


async def test_a_chat_that_only_waits_for_a_message_closes_and_an_offer_keeps_it_open(room):
    offering = await room.start(IDEA, HAND_OVER)
    await room.quiet()
    await room.start()
    assert (await room.quiet("CLOSED"))["reason"] == "Nobody wrote in it for a long time."
    assert (await room.shop.get("chat", "{ state }", chatId=offering["id"]))["state"] == "ACTIVE"
    assert len(room.requests) == 3
