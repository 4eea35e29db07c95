"""What a declaration can say. It names secrets, and never holds one."""

import shlex
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

from moorage.core.hosts import Host, parse_host

Name = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_-]{0,63}$")]
ToolName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")]
SecretName = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")]
HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[str, Meta(pattern=r"^[ -~]*$")]
Url = Annotated[str, Meta(pattern=r"^https?://[!$-.0-?A-~]+(/[!$->@-~]*)?(\?[!$-~]*)?$")]
PathTemplate = Annotated[str, Meta(pattern=r"^/[!$-\[\]-~]*$")]
Method = Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
ValueType = Literal["string", "integer", "number", "boolean", "array", "object"]
Place = Literal["path", "query", "header", "body", "form", "document"]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class Part(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class NoAuth(Part, frozen=True, tag="none"):
    pass


class Bearer(Part, frozen=True, tag="bearer"):
    secret: SecretName


class Basic(Part, frozen=True, tag="basic"):
    """`secret` is the password, or with no `username` it is the user's name."""

    secret: SecretName
    username: Annotated[str, Meta(pattern=r"^[^:]*$")] | None = None


class ApiKey(Part, frozen=True, tag="api_key"):
    name: HeaderName
    secret: SecretName
    place: Literal["header", "query"] = field(name="in", default="header")
    prefix: HeaderValue = ""


class ClientCredentials(Part, frozen=True, tag="oauth2_client_credentials"):
    """`secret` is the client's secret."""

    token_url: Url
    client_id: str
    secret: SecretName
    scopes: tuple[str, ...] = ()
    client_auth: Literal["basic", "body"] = "basic"


class RefreshToken(Part, frozen=True, tag="oauth2_refresh_token"):
    """`secret` is the refresh token. A public client has no `client_secret`."""

    token_url: Url
    client_id: str
    secret: SecretName
    client_secret: SecretName | None = None
    scopes: tuple[str, ...] = ()
    client_auth: Literal["basic", "body"] = "basic"


OAuth = ClientCredentials | RefreshToken
Auth = NoAuth | Bearer | Basic | ApiKey | OAuth


class Param(Part, frozen=True):
    """`name` is the service's name for it, if that differs. `items` is for an array."""

    type: ValueType = "string"
    place: Place | None = field(name="in", default=None)
    required: bool = False
    description: str = ""
    default: Any | UnsetType = UNSET
    enum: tuple[str | int | float | bool, ...] = ()
    items: ValueType | None = None
    name: Annotated[str, Meta(min_length=1)] | None = None


class Tool(Part, frozen=True):
    path: PathTemplate
    method: Method = "GET"
    description: str = ""
    writes: bool | None = None
    headers: dict[HeaderName, HeaderValue] = {}
    params: dict[ToolName, Param] = {}

    @property
    def is_write(self) -> bool:
        return self.method not in SAFE_METHODS if self.writes is None else self.writes

    def place_of(self, key: str) -> Place:
        param = self.params[key]
        if param.place:
            return param.place
        if f"{{{param.name or key}}}" in self.path:
            return "path"
        return "query" if self.method in (*SAFE_METHODS, "DELETE") else "body"


class Verify(Part, frozen=True):
    path: PathTemplate
    method: Literal["GET", "HEAD", "OPTIONS", "POST"] = "GET"


class Limits(Part, frozen=True):
    """`timeout` is in seconds, for a whole call with its retries."""

    timeout: Annotated[float, Meta(gt=0, le=3600)] = 30
    reply_bytes: Annotated[int, Meta(gt=0, le=256_000_000)] = 16_000_000
    retries: Annotated[int, Meta(ge=0, le=10)] = 2


class Common(Part, frozen=True, kw_only=True):
    name: Name
    version: Literal[1] = 1
    description: str = ""
    limits: Limits = Limits()


class HttpService(Common, frozen=True, kw_only=True):
    base_url: Url
    auth: Auth = NoAuth()
    headers: dict[HeaderName, HeaderValue] = {}
    verify: Verify | None = None
    tools: Annotated[dict[ToolName, Tool], Meta(min_length=1)]


class RemoteMcp(Common, frozen=True, kw_only=True):
    mcp_url: Url
    auth: Auth = NoAuth()
    headers: dict[HeaderName, HeaderValue] = {}


class LocalMcp(Common, frozen=True, kw_only=True):
    """Each of `secrets` is given to the server as the variable of that name."""

    mcp_command: Annotated[tuple[str, ...], Meta(min_length=1)]
    env: dict[SecretName, str] = {}
    secrets: tuple[SecretName, ...] = ()


class Coded(Common, frozen=True, kw_only=True):
    entry_point: Annotated[str, Meta(min_length=1)]
    base_url: Url | None = None
    auth: Auth = NoAuth()
    headers: dict[HeaderName, HeaderValue] = {}
    secrets: tuple[SecretName, ...] = ()
    options: dict[str, Any] = {}


Declaration = HttpService | RemoteMcp | LocalMcp | Coded

# The member that marks each kind. A coded connector may have a `base_url` too, so it comes first.
KINDS: dict[str, type[Declaration]] = {
    "entry_point": Coded,
    "mcp_url": RemoteMcp,
    "mcp_command": LocalMcp,
    "base_url": HttpService,
}


def as_document(declaration: Declaration) -> dict[str, Any]:
    """Its one spelling, which is valid by the published schema."""
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(declaration))
    return {"name": declaration.name} | plain


def host_of(url: str) -> Host:
    parts = urlsplit(url)
    return parse_host(parts.netloc, 443 if parts.scheme == "https" else 80)


def origin_of(url: str) -> str:
    scheme, host = urlsplit(url).scheme, host_of(url)
    is_usual = host.port == (443 if scheme == "https" else 80)
    return f"{scheme}://{Host(host.name, 0) if is_usual else host}"


def urls_of(declaration: Declaration) -> list[str]:
    """Everywhere that it connects to: the service, then any token endpoint."""
    if isinstance(declaration, LocalMcp):
        return []
    url = declaration.mcp_url if isinstance(declaration, RemoteMcp) else declaration.base_url
    token_url = declaration.auth.token_url if isinstance(declaration.auth, OAuth) else None
    return [each for each in (url, token_url) if each]


def secrets_of(declaration: Declaration) -> list[str]:
    auth = None if isinstance(declaration, LocalMcp) else declaration.auth
    names = [getattr(auth, "secret", None), getattr(auth, "client_secret", None)]
    return [*dict.fromkeys(filter(None, [*names, *getattr(declaration, "secrets", ())]))]


def audience_of(declaration: Declaration) -> str:
    """All who get its secrets, or tokens made from them. A secret is bound to one audience."""
    if isinstance(declaration, LocalMcp):
        variables = [f"{name}={value}" for name, value in sorted(declaration.env.items())]
        return f"command {shlex.join([*variables, *declaration.mcp_command])}"
    parts = [*dict.fromkeys(map(origin_of, urls_of(declaration)))]
    if isinstance(declaration, Coded) and declaration.secrets:
        parts.append(f"entry point {declaration.entry_point}")
    return " and ".join(parts)
