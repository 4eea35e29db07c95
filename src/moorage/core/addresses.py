"""The address guard: connecting out on behalf of untrusted code, but not into private networks."""

import asyncio
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Sequence

from moorage.core.errors import MoorageError
from moorage.core.text import inert_line

Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Older Pythons call the first two global. Azure answers its machines at the third.
_ALSO_PRIVATE = [
    ipaddress.ip_network(each) for each in ("192.0.0.0/24", "64:ff9b:1::/48", "168.63.129.16/32")
]
_SECONDS_FOR_EACH = 10


class PrivateAddressError(MoorageError):
    code = "private_address"


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet, and so is any IPv4 address inside it."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else None
        if inner := inner or ip.ipv4_mapped or ip.sixtofour:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    is_special = ip.is_multicast or ip.is_reserved or any(ip in net for net in _ALSO_PRIVATE)
    return ip.is_global and not is_special


def is_plainly_private(host: str) -> bool:
    """What can be told of a name or address without a lookup, which would itself send data out."""
    try:
        return not is_public(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


async def system_resolver(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def checked_addresses(
    host: str, port: int, *, allow_private: bool, resolve: Resolver = system_resolver
) -> Sequence[str]:
    """Dial these, and never the name: a second lookup could give another answer.

    Raises `PrivateAddressError`, or `OSError` if the name is unknown.
    """
    addresses = await resolve(host, port)
    if not allow_private and (private := [each for each in addresses if not is_public(each)]):
        raise PrivateAddressError(f"{inert_line(host)} is at the private address {private[0]}.")
    return addresses


async def connect(
    host: str, port: int, *, allow_private: bool, resolve: Resolver = system_resolver
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connect to the first of the checked addresses that answers, or raise `OSError`."""
    failure = OSError(f"{inert_line(host)} has no address")
    for address in await checked_addresses(
        host, port, allow_private=allow_private, resolve=resolve
    ):
        try:
            async with asyncio.timeout(_SECONDS_FOR_EACH):
                return await asyncio.open_connection(address, port)
        except OSError as error:
            failure = error
    raise failure
