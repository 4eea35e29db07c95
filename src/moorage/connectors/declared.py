"""The connector for an HTTP service whose tools are declared."""

from collections.abc import Mapping
from typing import Any

from moorage.connectors.declaration import HttpService, Tool
from moorage.connectors.requests import Request, build, parameters_schema
from moorage.connectors.service import Service
from moorage.core.connector import ConnectorError, ConnectorReply, ConnectorTool
from moorage.core.errors import UsageError


class DeclaredConnector:
    def __init__(self, declaration: HttpService, service: Service) -> None:
        self._declaration = declaration
        self._service = service
        self._tools = [
            ConnectorTool(name, tool.description, parameters_schema(tool), tool.is_write)
            for name, tool in declaration.tools.items()
        ]

    async def tools(self) -> list[ConnectorTool]:
        return self._tools

    def describe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        return self._request(self._declaration.tools[tool], arguments).text()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ConnectorReply:
        declared = self._declaration.tools[tool]
        request = self._request(declared, arguments)
        return await self._service.send(request, writes=declared.is_write)

    async def verify(self) -> None:
        if (verify := self._declaration.verify) is None:
            raise UsageError(
                f"{self._declaration.name} declares no call to verify it with.",
                "Add one, such as `verify: {method: GET, path: /me}`.",
            )
        request = self._request(Tool(verify.path, verify.method), {})
        reply = await self._service.send(request, writes=False)
        if not reply.ok:
            remedy = "Check its secret." if reply.status in (401, 403) else ""
            raise ConnectorError(reply.problem, remedy)

    async def aclose(self) -> None:
        await self._service.aclose()

    def _request(self, tool: Tool, arguments: Mapping[str, Any]) -> Request:
        return build(self._declaration.base_url, self._declaration.headers, tool, arguments)
