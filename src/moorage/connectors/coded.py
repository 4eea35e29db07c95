"""Connectors written in Python, and found in the entry point group `moorage.connectors`."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from moorage.core.connector import Connector, ConnectorReply, ConnectorTool, RefusedError
from moorage.core.text import inert_line

if TYPE_CHECKING:
    from moorage.connectors.credentials import Credentials
    from moorage.connectors.declaration import Coded
    from moorage.connectors.service import Service

_GROUP = "moorage.connectors"


class Context:
    """What a coded connector is made with. `options` are those of its declaration."""

    def __init__(
        self, declaration: "Coded", credentials: "Credentials", service: "Service | None"
    ) -> None:
        self.name = declaration.name
        self.options: Mapping[str, Any] = declaration.options
        self._declaration = declaration
        self._credentials = credentials
        self._service = service

    async def secret(self, name: str) -> str:
        """One that the declaration names. It is scrubbed from all that the connector gives back."""
        return await self._credentials.get(name)

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
    ) -> ConnectorReply:
        """Call the declared `base_url` with its auth, guard and limits. `body` is sent as JSON.

        Percent-encode any argument that goes into `path`.
        """
        from moorage.connectors.checks import has_dot_segment
        from moorage.connectors.requests import Request

        if self._service is None or self._declaration.base_url is None:
            raise RefusedError(f"The declaration of {self.name} has no base_url.")
        if not path.startswith("/") or has_dot_segment(path):
            raise RefusedError("A path begins with /, and has no . or .. as a segment.")
        url = self._declaration.base_url.rstrip("/") + path
        url += f"?{urlencode(query, doseq=True)}" if query else ""
        headers = {name.lower(): value for name, value in self._declaration.headers.items()}
        content = b"" if body is None else json.dumps(body).encode()
        if content:
            headers.setdefault("content-type", "application/json")
        writes = method.upper() not in ("GET", "HEAD", "OPTIONS")
        return await self._service.send(Request(method, url, headers, content), writes=writes)


class CodedConnector:
    """A base with everything but `tools` and `call`. Any class that is a `Connector` will do."""

    def __init__(self, context: Context) -> None:
        self.context = context

    async def tools(self) -> Sequence[ConnectorTool]:
        raise NotImplementedError

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ConnectorReply:
        raise NotImplementedError

    def describe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        from moorage.connectors.requests import json_text

        return f"{self.context.name} {tool}\n\n{json_text(arguments)}"

    async def verify(self) -> None:
        raise RefusedError(f"{self.context.name} has no way to verify its credentials.")

    async def aclose(self) -> None:
        pass


def open_coded(entry_point: str, context: Context) -> Connector:
    from importlib.metadata import entry_points

    installed = entry_points(group=_GROUP)
    if entry_point not in installed.names:
        raise RefusedError(
            f"No installed package has the connector {inert_line(entry_point)}.",
            f"Install the one that names it in the entry point group {_GROUP}.",
        )
    try:
        connector: Connector = installed[entry_point].load()(context)
    except Exception as error:
        raise RefusedError(f"The connector {entry_point} did not load: {error!r}.") from None
    return connector
