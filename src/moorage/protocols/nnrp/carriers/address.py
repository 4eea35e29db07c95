"""Where a carrier connects or listens."""

import ipaddress
from typing import Self
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from moorage.core.errors import UsageError
from moorage.core.text import inert_line
from moorage.protocols.nnrp.wire import Transport

_TRANSPORTS = {
    "tcp": Transport.TCP,
    "tls": Transport.TCP,
    "quic": Transport.QUIC,
    "unix": Transport.IPC,
    "ipc": Transport.IPC,
    "ws": Transport.WEBSOCKET,
    "wss": Transport.WEBSOCKET,
}
_WEB_PORTS = {"ws": 80, "wss": 443}
_FORMS = "Use tcp://HOST:PORT (or tls://, quic://, ws://, wss://) or unix:///PATH."


class Address(Struct, frozen=True):
    scheme: str
    host: str = ""
    port: int = 0
    path: str = ""
    has_alpn: bool = True
    """False for `quic://…?alpn=none`, which the makers' carrier needs."""

    @classmethod
    def parse(cls, url: str) -> Self:
        scheme, separator, rest = url.strip().partition("://")
        scheme = scheme.lower()
        refusal = UsageError(f"'{inert_line(url)}' is not an NNRP address.", _FORMS)
        if not separator or not rest or scheme not in _TRANSPORTS or "\0" in unquote(rest):
            raise refusal
        if _TRANSPORTS[scheme] is Transport.IPC:
            return cls("unix", path=rest)
        try:
            parts = urlsplit(f"//{rest}")
            port = _WEB_PORTS.get(scheme) if parts.port is None else parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise refusal from None
        if not parts.hostname or port is None or parts.username is not None:
            raise refusal
        if scheme in _WEB_PORTS:
            return cls(
                scheme, parts.hostname, port, parts.path + "?" * bool(parts.query) + parts.query
            )
        if parts.path.strip("/") or parts.query not in ("", "alpn=none" * (scheme == "quic")):
            raise refusal
        return cls(scheme, parts.hostname, port, has_alpn=not parts.query)

    def __str__(self) -> str:
        if self.scheme == "unix":
            return f"unix://{self.path}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (
            f"{self.scheme}://{host}:{self.port}{self.path}{'' if self.has_alpn else '?alpn=none'}"
        )

    @property
    def transport(self) -> Transport:
        return _TRANSPORTS[self.scheme]

    @property
    def is_encrypted(self) -> bool:
        return self.scheme in ("tls", "quic", "wss")

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.scheme == "unix" or self.host == "localhost"
