import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from tallyworks.core.cache import Cache
from tallyworks.core.errors import Refusal
from tallyworks.core.money import format_usd, parse_usd
from tallyworks.core.names import new_id, path_name
from tallyworks.core.sealing import Vault
from tallyworks.core.settings import Settings

URL = "https://models.example/v1"


@given(st.integers(0, 10**15))
def test_money_survives_being_written_and_read(micros):
    assert parse_usd(format_usd(micros)) == micros


@pytest.mark.parametrize(
    ("text", "micros"), [("2", 2_000_000), ("$0.50", 500_000), (" .000001 ", 1), ("0", 0)]
)
def test_amounts_are_read_as_people_type_them(text, micros):
    assert parse_usd(text) == micros


@pytest.mark.parametrize("text", ["", "-1", "1,50", "1e3", "NaN", "0.0000001", "9" * 19, "٢"])
def test_an_unclear_amount_is_refused(text):
    with pytest.raises(ValueError, match=r"amount|decimal places"):
        parse_usd(text)


@given(st.text())
def test_any_title_makes_a_safe_path_segment(title):
    assert re.fullmatch(r"([a-z0-9]+-)*[a-f0-9]{8}", path_name(title, new_id()))


def vault(master_key, previous=None):
    previous = previous and SecretStr(previous)
    return Vault(Settings.model_construct(master_key=SecretStr(master_key), previous_master_key=previous))


def test_a_secret_opens_only_for_its_own_url():
    sealed = vault("a").seal("sk-secret", URL)
    assert b"sk-secret" not in sealed.SerializeToString()
    assert vault("a").open(sealed, URL) == "sk-secret"
    with pytest.raises(Refusal, match="another URL"):
        vault("a").open(sealed, "https://elsewhere.example/v1")


def test_the_master_key_rotates():
    sealed = vault("old").seal("sk-secret", URL)
    with pytest.raises(Refusal, match="PREVIOUS_MASTER_KEY"):
        vault("new").open(sealed, URL)
    assert vault("new", "old").open(sealed, URL) == "sk-secret"
    assert vault("new").open(vault("new", "old").rewrap(sealed), URL) == "sk-secret"


async def test_a_cache_shares_loads_and_forgets_failures():
    cache = Cache()
    answers = iter([LookupError(), "first", "second"])

    async def load():
        answer = next(answers)
        if isinstance(answer, Exception):
            raise answer
        return answer

    with pytest.raises(LookupError):
        await cache.get("key", load)
    assert await asyncio.gather(cache.get("key", load), cache.get("key", load)) == ["first", "first"]
    cache.clear()
    assert await cache.get("key", load) == "second"
