"""Adding connectors as the user would, and a coded one to install."""

import json
import os
from pathlib import Path

from moorage.connectors import CodedConnector, ConnectorReply, ConnectorTool
from moorage.connectors.declaration import audience_of, secrets_of
from moorage.connectors.documents import Document
from moorage.connectors.reading import read_declaration
from moorage.connectors.registry import Registry

SECRET = "s3cr/et+Zq9=7a&41e0b6d2"
BEARER = {"type": "bearer", "secret": "KEY"}
TOOLS = {
    "list_notes": {"path": "/notes", "params": {"limit": {"type": "integer"}}},
    "add_note": {"method": "POST", "path": "/notes", "params": {"text": {"required": True}}},
    "echo": {"path": "/echo"},
}


def add(declaration, *, secret=SECRET, allow_private=True, **allowed):
    registry = Registry(Path(os.environ["MOORAGE_HOME"]))
    read = read_declaration(Document("test", {"name": "svc"} | declaration))
    registry.add(read, allow_private=allow_private, **allowed)
    for name in secrets_of(read) if secret else ():
        registry.set_secret(name, secret, audience_of(read))
    return registry


class Notes(CodedConnector):
    async def tools(self):
        limit = {"properties": {"limit": {"type": "integer"}}}
        return [
            ConnectorTool("list_notes", parameters=limit, writes=False),
            ConnectorTool("add_note", parameters={"properties": {"text": {"type": "string"}}}),
            ConnectorTool("echo", writes=False),
            ConnectorTool("crash", writes=False),
        ]

    async def call(self, tool, arguments):
        if tool == "list_notes":
            return await self.context.request("GET", "/notes", query=arguments)
        if tool == "add_note":
            return await self.context.request("POST", "/notes", body=arguments)
        if tool == "echo":
            return ConnectorReply(json.dumps(await self.context.secret("KEY")).encode())
        raise KeyError(await self.context.secret("KEY"))


def install_notes(directory, monkeypatch):
    package = directory / "notes_connector-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: notes-connector\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[moorage.connectors]\nnotes = {__name__}:Notes\n")
    monkeypatch.syspath_prepend(directory)
