"""The rules for a declaration that its types cannot state."""

import re
from urllib.parse import unquote

from msgspec import UNSET

from moorage.connectors.declaration import (
    SAFE_METHODS,
    ApiKey,
    Coded,
    Declaration,
    HttpService,
    LocalMcp,
    NoAuth,
    Param,
    Tool,
    host_of,
)
from moorage.connectors.documents import Keys

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

_RESERVED_NAMES = ("list", "help")
# They carry credentials, frame the message, or tell a server to read it as another request.
_RESERVED_HEADERS = re.compile(
    r"authorization|cookie|host|connection|content-(length|encoding)|transfer-encoding|te|upgrade"
    r"|expect|trailer|keep-alive|accept-encoding|proxy-.*|forwarded|x-forwarded-.*"
    r"|x-(http-)?method(-override)?|x-(original|rewrite)-url"
)
_LOOKS_SECRET = re.compile(r"(?i)(^|[-_])(token|secret|password|passwd|api[-_]?key)$")
_PYTHON_TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


class Fault(Exception):
    """Its arguments are the keys that lead to the fault, its cause and its remedy."""


def check(declaration: Declaration) -> None:
    if declaration.name in _RESERVED_NAMES:
        raise Fault(("name",), "the connector command uses this word.", "Choose another name.")
    if isinstance(declaration, LocalMcp):
        for name in filter(_LOOKS_SECRET.search, declaration.env):
            raise Fault(("env", name), "a declaration may hold no secret.", "List it in secrets.")
        return
    for keys, holder in (((), declaration), (("auth",), declaration.auth)):
        for member in ("base_url", "mcp_url", "token_url"):
            if url := getattr(holder, member, None):
                _check_url(url, (*keys, member))
    auth = declaration.auth
    if isinstance(declaration, Coded) and not (declaration.base_url or auth == NoAuth()):
        raise Fault(("auth",), "it needs a base_url to be used at.", "Add one, or use secrets.")
    key = auth if isinstance(auth, ApiKey) else None
    is_reserved = key and key.place == "header" and is_reserved_header(key.name)
    if key and is_reserved and key.name.lower() not in ("authorization", "cookie"):
        raise Fault(("auth", "name"), "this header is Moorage's to set.", "Name another.")
    _check_headers(declaration.headers, key, ("headers",))
    if isinstance(declaration, HttpService):
        if declaration.verify:
            _check_tool(Tool(declaration.verify.path), key, ("verify",))
        for name, tool in declaration.tools.items():
            _check_tool(tool, key, ("tools", name))


def is_reserved_header(name: str) -> bool:
    return bool(_RESERVED_HEADERS.fullmatch(name.lower().replace("_", "-")))


def has_dot_segment(path: str) -> bool:
    """Also as a server would see it that decodes first, or that drops what follows a `;`."""
    segments = re.split(r"[/\\]", unquote(unquote(path)))
    return any(segment.partition(";")[0] in (".", "..") for segment in segments)


def _check_url(url: str, keys: Keys) -> None:
    try:
        if "*" in host_of(url).name:
            raise ValueError
    except ValueError:
        raise Fault(keys, "its host or port is not valid.", "Correct the address.") from None
    if "{" in url or has_dot_segment(url) or ("?" in url and keys[-1] == "base_url"):
        raise Fault(keys, "it has a placeholder, a query or a dot segment.", "Write it plainly.")


def _check_headers(headers: dict[str, str], key: ApiKey | None, keys: Keys) -> None:
    for name in headers:
        if is_reserved_header(name) or _LOOKS_SECRET.search(name) or _is_key(key, "header", name):
            remedy = "Remove it. Credentials are named under auth."
            raise Fault((*keys, name), "a declaration may not set this header.", remedy)


def _check_tool(tool: Tool, key: ApiKey | None, keys: Keys) -> None:
    _check_headers(tool.headers, key, (*keys, "headers"))
    path, _, query = tool.path.partition("?")
    if has_dot_segment(path) or re.search("[{}]", PLACEHOLDER.sub("", path) + query):
        cause = "it has a dot segment, a stray brace, or a placeholder after the ?."
        raise Fault((*keys, "path"), cause, "Write it like /issues/{id}.")
    placeholders, taken = PLACEHOLDER.findall(path), set[tuple[str, str]]()
    for name, param in tool.params.items():
        place, sent_as, here = tool.place_of(name), param.name or name, (*keys, "params", name)
        _check_param(param, place, here)
        if place == "path" and sent_as not in placeholders:
            raise Fault(here, "the path has no place for it.", f"Put {{{sent_as}}} in the path.")
        is_odd_header = is_reserved_header(sent_as) or not re.fullmatch(r"[\w-]+", sent_as, re.A)
        if (place == "header" and is_odd_header) or _is_key(key, place, sent_as):
            raise Fault(here, "no parameter may set this header or key.", "Remove it.")
        if (place, sent_as) in taken:
            raise Fault(here, "another parameter is sent under the same name.", "Remove one.")
        taken.add((place, sent_as))
    for name in placeholders:
        if ("path", name) not in taken:
            raise Fault((*keys, "path"), f"no parameter fills {{{name}}}.", "Add it under params.")
    places = [place for place, _ in taken if place in ("body", "form", "document")]
    if len(set(places)) > 1 or places.count("document") > 1:
        remedy = "Use body parameters, or form parameters, or one document."
        raise Fault((*keys, "params"), "they make more than one body.", remedy)
    if places and tool.method in SAFE_METHODS:
        raise Fault((*keys, "method"), f"{tool.method} has no body.", "Use POST, or the query.")


def _check_param(param: Param, place: str, keys: Keys) -> None:
    if place not in ("body", "document") and (
        param.type == "object" or param.items in ("object", "array")
    ):
        raise Fault((*keys, "type"), f"the {place} cannot hold it.", "Put it in the body.")
    if param.items and param.type != "array":
        raise Fault((*keys, "items"), "only an array has items.", "Remove it.")
    enum = [("enum", each) for each in param.enum] if param.type != "array" else []
    for key, value in [("default", param.default), *enum]:
        if value is not UNSET and type(value) not in _PYTHON_TYPES[param.type]:
            remedy = "Put text in quotes, or change the type."
            raise Fault((*keys, key), f"it is not of the type {param.type}.", remedy)


def _is_key(key: ApiKey | None, place: str, name: str) -> bool:
    return key is not None and (key.place, key.name.lower()) == (place, name.lower())
