"""Naming hosts, and matching them against the patterns in the settings."""

import re
from collections.abc import Iterable
from typing import NamedTuple

LOOPBACK = ("localhost", "127.0.0.1", "::1")

_WEB_PORTS = (80, 443)
_AUTHORITY = (
    r"(?:\[(?P<v6>[0-9a-f:.]{2,45})\]|(?P<name>(?:\*\.)?(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})\.?)"
    r"(?::(?P<port>[0-9]{1,5}))?"
)


class Host(NamedTuple):
    """In a pattern, `name` may begin with `*.`, and a port of 0 stands for both 80 and 443."""

    name: str
    port: int

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    @property
    def pattern(self) -> str:
        return str(Host(self.name, 0) if self.port in _WEB_PORTS else self)

    @property
    def is_loopback(self) -> bool:
        return self.name in LOOPBACK

    def is_among(self, patterns: Iterable[str], *, on_any_port: bool = False) -> bool:
        """With `on_any_port`, a pattern that names no port matches them all."""
        names = LOOPBACK if self.is_loopback else (self.name,)
        return any(
            (name in names or (name[0] == "*" and self.name.endswith(name[1:])))
            and (self.port == port or (not port and (on_any_port or self.port in _WEB_PORTS)))
            for name, port in map(parse_pattern, patterns)
        )


def parse_host(authority: str, default_port: int = 0) -> Host:
    match = re.fullmatch(_AUTHORITY, authority.lower()) if len(authority) < 270 else None
    if match is None or not (match["port"] is None or 0 < int(match["port"]) < 65536):
        raise ValueError(
            f"{authority[:80]!r} is not a host, such as example.org or example.org:8080"
        )
    return Host(match["v6"] or match["name"], int(match["port"] or default_port))


def parse_pattern(text: str) -> Host:
    """People paste addresses from a browser, so a scheme and a last slash are let pass."""
    return parse_host(re.sub(r"(?i)^https?://", "", text.strip()).removesuffix("/"))


def parse_ports(entry: int | str) -> tuple[int, int]:
    """The host's port and the sandbox's, from `3000` or `8080:3000`."""
    ports = [port.strip() for port in str(entry).split(":")]
    if len(ports) > 2 or not all(
        re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536 for port in ports
    ):
        raise ValueError(f"{str(entry)[:80]!r} is not a port, such as 3000 or 8080:3000")
    return int(ports[0]), int(ports[-1])
