import pytest

from moorage.core.addresses import PrivateAddressError, checked_addresses, connect, is_public
from moorage.core.hosts import Host, parse_pattern
from tests.support.web import serving

PRIVATE = [
    "127.0.0.1",
    "0.0.0.0",
    "10.1.2.3",
    "172.16.0.1",
    "192.168.1.1",
    "169.254.0.1",
    "100.64.0.1",
    "224.0.0.1",
    "192.0.0.8",
    "::1",
    "::",
    "fe80::1",
    "fe80::1%eth0",
    "fd00::1",
    "fec0::1",
    "ff02::1",
    "::ffff:10.0.0.1",
    "::10.0.0.1",
    "64:ff9b::a00:1",
    "2002:a00:1::",
]


def resolving_to(*answers):
    remaining = list(answers)

    async def resolve(host, port):
        return remaining.pop(0)

    return resolve


def test_which_addresses_are_public():
    assert [address for address in PRIVATE if is_public(address)] == []
    assert all(map(is_public, ["1.2.3.4", "2600::1", "::ffff:1.2.3.4", "64:ff9b::102:304"]))


async def test_one_private_answer_refuses_the_name():
    resolve = resolving_to(["1.2.3.4", "10.0.0.1"])
    with pytest.raises(PrivateAddressError, match=r"10\.0\.0\.1"):
        await checked_addresses("mixed.test", 80, allow_private=False, resolve=resolve)


async def test_the_checked_address_is_the_one_dialled(tmp_path):
    with serving(tmp_path) as server:
        resolve = resolving_to(["127.0.0.1"])
        _, writer = await connect("a.test", server.server_port, allow_private=True, resolve=resolve)
        assert writer.get_extra_info("peername") == server.server_address
        writer.close()


@pytest.mark.parametrize(
    ("pattern", "host", "matches"),
    [
        (" https://Example.ORG/ ", Host("example.org", 443), True),
        ("example.org", Host("example.org", 22), False),
        ("example.org:22", Host("example.org", 22), True),
        ("example.org", Host("www.example.org", 80), False),
        ("*.example.org", Host("a.b.example.org", 80), True),
        ("*.example.org", Host("badexample.org", 80), False),
        ("[::1]:8", Host("::1", 8), True),
    ],
)
def test_patterns(pattern, host, matches):
    assert host.is_among([pattern]) is matches


@pytest.mark.parametrize("text", ["", "*", "a b", "a/b", "a:0", "a:70000", "u@a", "a..b"])
def test_what_is_no_host(text):
    with pytest.raises(ValueError, match="not a host"):
        parse_pattern(text)
