"""Making a declaration from chosen operations of an OpenAPI 3 document. Nothing is fetched."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, get_args
from urllib.parse import unquote, urljoin

from moorage.connectors.checks import is_reserved_header
from moorage.connectors.declaration import Method, ValueType
from moorage.connectors.documents import Document
from moorage.connectors.reading import read_declaration
from moorage.core.errors import UsageError
from moorage.core.text import inert_line

Node = dict[str, Any]

_MOST_HOPS = 20
_DESCRIPTION_LENGTH = 300
_SCALARS = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


class _Unsupported(Exception):
    pass


@dataclass
class Operation:
    tool: str
    method: str
    path: str
    node: Node
    shared: list[Any]

    @property
    def summary(self) -> str:
        return _brief(self.node.get("summary") or self.node.get("description"))

    def matches(self, pattern: str) -> bool:
        names = [self.tool, self.node.get("operationId", ""), f"{self.method} {self.path}"]
        names += [f"tag:{tag}" for tag in _list(self.node.get("tags"))]
        return any(fnmatchcase(str(name).lower(), pattern.lower()) for name in names)


class OpenApi:
    """`notes` gathers what had to be left out."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._root = document.value if isinstance(document.value, dict) else {}
        self.notes: list[str] = []
        self._folded: dict[tuple[str, int], Node] = {}
        if not str(self._root.get("openapi")).startswith("3"):
            raise document.fault((), "it is not OpenAPI 3.", "Convert a Swagger 2 document first.")

    def operations(self, patterns: Sequence[str] = ("*",)) -> list[Operation]:
        found = list(self._operations())
        for pattern in patterns:
            if not any(each.matches(pattern) for each in found):
                cause = f"no operation matches {inert_line(pattern)}."
                raise self._document.fault((), cause, "List them, by giving no --operation.")
        return [each for each in found if any(map(each.matches, patterns))]

    def declaration(
        self, operations: Sequence[Operation], name: str | None, base_url: str | None
    ) -> Node:
        title = _brief(_node(self._root.get("info")).get("title"))
        name = name or _snake(title).lstrip("0123456789_")[:64] or "service"
        base_url = base_url or self._server()
        auth = self._auth(operations[0].node, _snake(name).upper(), base_url)
        head = {"name": name, "description": title, "base_url": base_url, "auth": auth}
        read_declaration(Document(self._document.source, head | {"tools": {"t": {"path": "/"}}}))
        tools = {}
        for operation in operations:
            try:
                tool = self._tool(operation, auth.get("name", ""))
                read_declaration(Document("", head | {"tools": {operation.tool: tool}}))
                tools[operation.tool] = tool
            except (_Unsupported, UsageError) as error:
                reason = error.cause.lstrip(", ") if isinstance(error, UsageError) else f"{error}."
                self.notes.append(f"Left out {operation.tool}: {reason}")
        if not tools:
            raise UsageError("No operation could be imported.", " ".join(self.notes))
        return head | {"tools": tools}

    def _operations(self) -> Iterator[Operation]:
        used, counts = set(), Counter[str]()
        for path, given in _node(self._root.get("paths")).items():
            try:
                item = self._resolved(given)
            except _Unsupported as error:
                self.notes.append(f"Left out {path}: {error}.")
                continue
            for method in (each for each in get_args(Method) if each.lower() in item):
                node = _node(item[method.lower()])
                tool = stem = _snake(str(node.get("operationId") or f"{method} {path}"))[:120]
                while tool in used:
                    counts[stem] += 1
                    tool = f"{stem}_{counts[stem] + 1}"
                used.add(tool)
                yield Operation(tool, method, path, node, _list(item.get("parameters")))

    def _server(self) -> str:
        server = _node(next(iter(_list(self._root.get("servers"))), None))
        url = str(server.get("url", ""))
        for name, variable in _node(server.get("variables")).items():
            url = url.replace(f"{{{name}}}", str(_node(variable).get("default", "")))
        if "://" not in url:
            raise self._document.fault(("servers",), "it names no host.", "Give --base-url.")
        return url

    def _auth(self, operation: Node, prefix: str, base_url: str) -> Node:
        schemes = _node(_node(self._root.get("components")).get("securitySchemes"))
        security = operation.get("security", self._root.get("security"))
        for name in (name for each in _list(security) for name in _node(each)):
            scheme = _node(schemes.get(name))
            kind = str(scheme.get("scheme") or scheme.get("type")).lower()
            flow = _node(_node(scheme.get("flows")).get("clientCredentials"))
            if kind == "apikey" and scheme.get("in") in ("header", "query"):
                where = {"in": scheme["in"], "name": str(scheme.get("name"))}
                return {"type": "api_key", **where, "secret": f"{prefix}_KEY"}
            if kind == "basic":
                self.notes.append("Put your own name in auth.username.")
                return {"type": "basic", "username": "USER", "secret": f"{prefix}_PASSWORD"}
            if flow:
                self.notes.append("Put your own client's ID in auth.client_id.")
                return {
                    "type": "oauth2_client_credentials",
                    "token_url": _joined(base_url, str(flow.get("tokenUrl"))),
                    "client_id": "CLIENT",
                    "secret": f"{prefix}_CLIENT_SECRET",
                }
            if kind in ("bearer", "oauth2", "openidconnect"):
                return {"type": "bearer", "secret": f"{prefix}_TOKEN"}
        self.notes.append("It names no auth that can be imported. Add any that is needed.")
        return {"type": "none"}

    def _tool(self, operation: Operation, key_name: str) -> Node:
        if operation.node.get("servers"):
            raise _Unsupported("it is served from another address")
        params: Node = {}
        for name, param in [*self._parameters(operation, key_name), *self._body(operation.node)]:
            key = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("_.-") or "value"
            key = f"{param['in']}_{key}" if key in params else key
            params[key] = param | ({"name": name} if key != name else {})
        tool = {
            "description": operation.summary,
            "method": operation.method,
            "path": operation.path,
        }
        return tool | ({"params": params} if params else {})

    def _parameters(self, operation: Operation, key_name: str) -> Iterator[tuple[str, Node]]:
        given = map(self._resolved, [*operation.shared, *_list(operation.node.get("parameters"))])
        for (name, place), node in {
            (str(n.get("name")), str(n.get("in"))): n for n in given
        }.items():
            if name == key_name or (place == "header" and is_reserved_header(name)):
                continue
            param = self._param(node.get("schema"), place, node.get("required") is True, node)
            is_joined = node.get("explode") is False or node.get("style", "form") != "form"
            if param["type"] == "array" and place == "query" and is_joined:
                kept = {key: each for key, each in param.items() if key not in ("items", "enum")}
                param = kept | {"type": "string"}
            if place != "cookie" and "object" not in (param["type"], param.get("items")):
                yield name, param
            elif node.get("required"):
                raise _Unsupported(f"its parameter {name} is a cookie or an object")

    def _body(self, operation: Node) -> Iterator[tuple[str, Node]]:
        body = self._resolved(operation.get("requestBody"))
        content = {key.partition(";")[0]: each for key, each in _node(body.get("content")).items()}
        forms = {"application/json": "body", "application/x-www-form-urlencoded": "form"}
        if (media_type := next((each for each in forms if each in content), None)) is None:
            if content:
                raise _Unsupported(f"its body is {next(iter(content))}")
            return
        schema, place = self._merged(_node(content[media_type]).get("schema")), forms[media_type]
        if not (properties := _node(schema.get("properties"))):
            if place == "form":
                raise _Unsupported("its form names no fields")
            yield "body", self._param(schema, "document", body.get("required") is True, body)
        for name, node in properties.items():
            if not (member := self._merged(node)).get("readOnly"):
                yield name, self._param(member, place, name in _list(schema.get("required")), {})

    def _param(self, given: Any, place: str, required: bool, holder: Node) -> Node:
        schema = self._merged(given)
        kind = self._type(schema, "object" if place == "document" else "string")
        param: Node = {"type": kind, "in": place} | ({"required": True} if required else {})
        if text := _brief(holder.get("description") or schema.get("description")):
            param["description"] = text
        if kind == "array" and (items := self._type(self._merged(schema.get("items")), "")):
            param["items"] = items
        if enum := [x for x in _list(schema.get("enum")) if type(x) in _SCALARS.get(kind, ())]:
            param["enum"] = enum
        return param

    def _type(self, schema: Node, otherwise: str) -> str:
        """Of several, the first."""
        union = _list(schema.get("oneOf") or schema.get("anyOf"))
        for each in [schema, *map(self._merged, union)]:
            named = each.get("type") or ("object" if "properties" in each else None)
            for kind in named if isinstance(named, list) else [named]:
                if kind in get_args(ValueType):
                    return str(kind)
        return otherwise

    def _merged(self, given: Any, hops: int = 0) -> Node:
        """With its `allOf` folded in. Each reference is folded once, or the work would multiply."""
        if not isinstance(reference := _node(given).get("$ref"), str):
            return self._fold(_node(given), hops)
        if (reference, hops) not in self._folded:
            self._folded[reference, hops] = self._fold(self._resolved(given), hops)
        return self._folded[reference, hops]

    def _fold(self, schema: Node, hops: int) -> Node:
        if hops > 5:
            return schema
        for part in (self._merged(each, hops + 1) for each in _list(schema.get("allOf"))):
            named = _list(part.get("required")) + _list(schema.get("required"))
            required = list(dict.fromkeys(map(str, named)))
            properties = _node(part.get("properties")) | _node(schema.get("properties"))
            schema = part | schema | {"required": required}
            schema |= {"properties": properties} if properties else {}
        return schema

    def _resolved(self, node: Any) -> Node:
        for _ in range(_MOST_HOPS):
            if not isinstance(reference := _node(node).get("$ref"), str):
                return _node(node)
            node = self._root if reference.startswith("#/") else None
            for step in unquote(reference[2:]).split("/"):
                node = _child(node, step.replace("~1", "/").replace("~0", "~"))
            if node is None:
                raise _Unsupported(f"{reference} is not in this document")
        raise _Unsupported("its references go round in a circle")


def _joined(base_url: str, url: str) -> str:
    try:
        return urljoin(base_url, url)
    except ValueError:
        return url  # Reading the declaration then says what is wrong with it.


def _node(value: Any) -> Node:
    return value if isinstance(value, dict) else {}


def _child(value: Any, step: str) -> Any:
    if isinstance(value, list) and re.fullmatch("[0-9]{1,9}", step):
        return value[int(step)] if int(step) < len(value) else None
    return _node(value).get(step)


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _brief(text: Any) -> str:
    return " ".join(str(text or "").strip().partition("\n\n")[0].split())[:_DESCRIPTION_LENGTH]


def _snake(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", text)
    return re.sub(r"[^a-z0-9]+", "_", spaced.lower()).strip("_")
