"""Turning the lists of MCP servers that other agents and editors keep into declarations.

Such a list may hold secrets, and a declaration may not, so those are taken out for the vault.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec
from msgspec import Struct

from moorage.connectors.declaration import Declaration
from moorage.connectors.documents import Document
from moorage.connectors.reading import read_declaration
from moorage.core.errors import UsageError
from moorage.core.text import inert_line

_PLACEHOLDER = re.compile(r"\$\{(?:env:|input:)?([\w.-]+)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(
    r"(?i)(key|token|secret|passw(or)?d|pass|auth|authorization|cookie|dsn|(^|[-_])pat|headers)$"
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s]*:[^/\s]*@")
_SECRET_ARGUMENT = re.compile(
    r"(?i)(^|\n)(--?[\w-]*(key|token|secret|password)[=\n]|\w*(key|token|secret|password)=|authorization:)"
)


class _Entry(Struct):
    """The members that Claude, Cursor, VS Code, Windsurf, Gemini and Codex use between them."""

    type: str = ""
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float | bool] = {}
    cwd: str = ""
    url: str = ""
    server_url: str = msgspec.field(name="serverUrl", default="")
    http_url: str = msgspec.field(name="httpUrl", default="")
    headers: dict[str, str] = {}
    http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    description: str = ""


@dataclass
class ListedServer:
    declaration: Declaration
    secrets: dict[str, str] = field(repr=False)


def server_list(document: Document) -> dict[str, Any] | None:
    """The enabled servers by name, if the document is such a list."""
    top = document.value
    if not isinstance(top, dict) or "openapi" in top:
        return None
    if isinstance(top.get("mcp"), dict):  # VS Code's settings.
        top = top["mcp"]
    for key in ("mcpServers", "servers", "mcp_servers"):
        if isinstance(servers := top.get(key), dict):
            return {name: entry for name, entry in servers.items() if not _is_disabled(entry)}
    return None


def connector_name(name: str) -> str:
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-_")
    is_sound = plain[:1].isalpha() and plain not in ("list", "help")
    return (plain if is_sound else f"mcp-{plain}".rstrip("-"))[:64]


def read_server(name: str, given: Any, folder: Path, environ: Mapping[str, str]) -> ListedServer:
    """`folder` is the project that the list belongs to."""
    try:
        entry = msgspec.convert(given, _Entry)
    except msgspec.ValidationError as error:
        raise UsageError(f"It is not valid: {error}.") from None
    reader = _Reader(connector_name(name), folder, environ)
    url = entry.url or entry.server_url or entry.http_url
    if entry.type.lower() in ("sse", "ws"):
        remedy = "Use the server's streamable HTTP address, which usually ends in /mcp."
        raise UsageError(f"Moorage does not speak the {entry.type.lower()} transport.", remedy)
    if not (url or entry.command):
        raise UsageError("It has neither a command nor a url.")
    members = reader.remote(entry, url) if url else reader.local(entry)
    document = {"name": reader.name, "description": entry.description, **members}
    return ListedServer(read_declaration(Document("Its declaration", document)), reader.secrets)


def _is_disabled(entry: Any) -> bool:
    return isinstance(entry, dict) and (
        entry.get("disabled") is True or entry.get("enabled") is False
    )


@dataclass
class _Reader:
    name: str
    folder: Path
    environ: Mapping[str, str]
    secrets: dict[str, str] = field(default_factory=dict)

    def local(self, entry: _Entry) -> dict[str, Any]:
        words = [entry.command, *map(str, entry.args)]
        if _SECRET_ARGUMENT.search("\n".join(words)) or any(map(_PASSWORD_IN_URL.search, words)):
            raise UsageError("Its arguments seem to hold a secret.", "Pass that in `env` instead.")
        # The server will run in a directory of its own, so relative paths would lose their meaning.
        start = self.folder / self._expanded(entry.cwd)
        command = [
            os.path.normpath(start / word) if re.match(r"\.\.?(/|$)", word) else word
            for word in map(self._expanded, words)
        ]
        plain, secret = {}, []
        for variable, given in entry.env.items():
            value = given if isinstance(given, str) else msgspec.json.encode(given).decode()
            names = [variable, *(each[1] for each in _PLACEHOLDER.finditer(value))]
            if (
                any(map(_SECRET_NAME.search, names))
                or _PASSWORD_IN_URL.search(value)
                or "${input:" in value
            ):
                secret += [self._secret(variable, value)] if value else []
            else:
                plain[variable] = self._expanded(value)
        return {"mcp_command": command, "env": plain, "secrets": secret}

    def remote(self, entry: _Entry, url: str) -> dict[str, Any]:
        proofs: list[dict[str, str]] = []
        try:
            headers, address, query = {}, urlsplit(url), []
        except ValueError:
            raise UsageError("Its url is not a valid address.") from None
        if entry.bearer_token_env_var:
            proofs.append({"type": "bearer", "secret": entry.bearer_token_env_var})
        for header, value in (entry.headers | entry.http_headers).items():
            if not (_SECRET_NAME.search(header) or "${input:" in value):
                headers[header] = self._expanded(value)
            elif header.lower() == "authorization" and value.lower().startswith("bearer "):
                proofs.append({"type": "bearer", "secret": self._credential(value[7:].strip())})
            else:
                proofs.append(
                    {"type": "api_key", "name": header, "secret": self._credential(value)}
                )
        for key, value in parse_qsl(address.query, keep_blank_values=True):
            if _SECRET_NAME.search(key):
                secret = self._credential(value)
                proofs.append({"type": "api_key", "name": key, "in": "query", "secret": secret})
            else:
                query.append((key, self._expanded(value)))
        if len(proofs) > 1:
            raise UsageError("It has more than one credential, and a connector can have only one.")
        bare = self._expanded(address._replace(query="").geturl())
        members = {"mcp_url": f"{bare}?{urlencode(query)}".removesuffix("?"), "headers": headers}
        return members | ({"auth": proofs[0]} if proofs else {})

    def _credential(self, value: str) -> str:
        """The name of its secret: that of the variable which it stands for, or else a new one."""
        named = _PLACEHOLDER.fullmatch(value)
        return self._secret(
            re.sub(r"\W", "_", named[1] if named else f"{self.name}_token").upper(), value
        )

    def _secret(self, name: str, value: str) -> str:
        placeholders = list(_PLACEHOLDER.finditer(value))
        is_own_variable = [each.group(0, 1) for each in placeholders] == [(value, name)]
        is_known = all(self.environ.get(each[1]) or each[2] for each in placeholders)
        if value and is_known and not is_own_variable:
            self.secrets[name] = self._expanded(value, is_secret=True)
        return name

    def _expanded(self, text: str, *, is_secret: bool = False) -> str:
        known = {**self.environ, "workspaceFolder": str(self.folder), "userHome": str(Path.home())}

        def value_of(placeholder: re.Match[str]) -> str:
            shown = inert_line(placeholder[0])
            if not is_secret and _SECRET_NAME.search(placeholder[1]):
                raise UsageError(f"{shown} seems to be a secret.", "Pass it in `env` or `headers`.")
            if (value := known.get(placeholder[1]) or placeholder[2]) is None:
                raise UsageError(f"{shown} has no value.", "Set that variable, or write the value.")
            return value

        return _PLACEHOLDER.sub(value_of, text)
