"""Serving the page's files in front of the API, on the same origin."""

import base64
import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from moorage.core.errors import MoorageError
from moorage.gateways.api import Api
from moorage.gateways.api.problems import Problem, response_for

_STATIC = Path(__file__).with_name("static")
_SIGN_IN = "/sign-in"
_MEDIA_TYPES = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}
# With no Trusted Types policy allowed, the browser refuses to turn any string into markup.
_POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{import_map}'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def sign_in_link(base_url: str, token: str, workspace: str) -> str:
    """The token is in the fragment, which no proxy or log is sent."""
    return f"{base_url}{_SIGN_IN}#{urlencode({'token': token, 'workspace': workspace})}"


@dataclass(frozen=True)
class _Asset:
    content: bytes
    media_type: str
    caching: str = "max-age=31536000, immutable"


class Page:
    """Whatever is not one of the page's files goes to `api`."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        asset = self._assets.get(scope["path"]) if request.method in ("GET", "HEAD") else None
        if asset is None:
            await self._api(scope, receive, send)
            return
        try:
            response = await self._respond(request, asset)
        except (Problem, MoorageError) as problem:
            response = response_for(problem)
        response.headers.update({**_HEADERS, "Content-Security-Policy": self._policy})
        await response(scope, receive, send)

    async def _respond(self, request: Request, asset: _Asset) -> Response:
        gate = self._api.gate
        gate.check_site(request)
        headers = {"Cache-Control": asset.caching}
        if request.scope["path"] == "/" and not await gate.knows(request):
            # The document holds no data. Here it shows the way to sign in.
            headers["WWW-Authenticate"] = "Bearer"
            return Response(asset.content, 401, headers, asset.media_type)
        return Response(asset.content, 200, headers, asset.media_type)

    @cached_property
    def _assets(self) -> dict[str, _Asset]:
        """Read once and looked up by name, so no request's path ever reaches the disk."""
        files = {
            path.relative_to(_STATIC).as_posix(): _Asset(path.read_bytes(), kind)
            for path in sorted(_STATIC.rglob("*"))
            if path.is_file() and (kind := _MEDIA_TYPES.get(path.suffix))
        }
        # Their addresses change with their content, so a browser need never ask for one twice.
        version = hashlib.sha256(b"".join(file.content for file in files.values())).hexdigest()
        prefix = f"/static/{version[:16]}/"
        markup = (_STATIC / "index.html").read_text("utf-8").replace("/static/", prefix)
        document = _Asset(markup.encode(), "text/html", "no-store")
        return {"/": document, _SIGN_IN: document} | {prefix + k: v for k, v in files.items()}

    @cached_property
    def _policy(self) -> str:
        # An import map has to be inline, so the policy names it by its hash.
        document = self._assets["/"].content
        [text] = re.findall(rb'<script type="importmap">(.*?)</script>', document, re.DOTALL)
        return _POLICY.format(import_map=base64.b64encode(hashlib.sha256(text).digest()).decode())
