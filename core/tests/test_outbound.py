import pytest

from tallyworks.core.outbound import is_allowed
from tallyworks.core.settings import Settings


@pytest.mark.parametrize(
    ("address", "allowed"),
    [
        ("93.184.215.14", True),
        ("2a00:1450::1", True),
        ("64:ff9b::93.184.215.14", True),
        ("10.2.3.4", True),
        ("10.3.0.7", True),
        ("10.3.0.8", False),
        ("127.0.0.1", False),
        ("0.0.0.0", False),
        ("169.254.1.1", False),
        ("100.64.0.1", False),
        ("224.0.0.1", False),
        ("::1", False),
        ("fd00::1", False),
        ("::ffff:127.0.0.1", False),
        ("64:ff9b::192.168.0.1", False),
    ],
)
def test_only_public_addresses_and_the_operators_networks_are_allowed(stack, monkeypatch, address, allowed):
    monkeypatch.setenv("TALLYWORKS_ALLOWED_NETWORKS", "10.2.0.0/16, 10.3.0.7")
    shared = Settings(**stack.settings.model_dump(exclude={"local", "allowed_networks"}))
    assert is_allowed(shared, address) == allowed
    assert is_allowed(stack.settings, address)
