"""Faulty servers, each made by tampering with what goes to and from a sound one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx2
from httpx2 import Request, Response

from moorage.conformance import Faults

Send = Callable[[Request], Awaitable[Response]]
Tamper = Callable[[Request, Send], Awaitable[Response]]

faults = Faults[Tamper]()


class Tampering(httpx2.AsyncBaseTransport):
    def __init__(self, tamper: Tamper, sound: httpx2.AsyncBaseTransport) -> None:
        self._tamper = tamper
        self._sound = sound

    async def handle_async_request(self, request: Request) -> Response:
        return await self._tamper(request, self._sound.handle_async_request)

    async def aclose(self) -> None:
        await self._sound.aclose()


class _Rewritten(httpx2.AsyncByteStream):
    def __init__(self, response: Response, old: bytes, new: bytes) -> None:
        self._response, self._old, self._new = response, old, new

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_raw():
            yield chunk.replace(self._old, self._new)

    async def aclose(self) -> None:
        await self._response.aclose()


def _in_replies(old: bytes, new: bytes) -> Tamper:
    async def tamper(request: Request, send: Send) -> Response:
        response = await send(request)
        return Response(response.status_code, stream=_Rewritten(response, old, new))

    return tamper


def _in_requests(old: bytes, new: bytes) -> Tamper:
    async def tamper(request: Request, send: Send) -> Response:
        headers = {
            name: value for name, value in request.headers.items() if name != "content-length"
        }
        content = request.content.replace(old, new)
        return await send(Request(request.method, request.url, headers=headers, content=content))

    return tamper


def _without_header(name: str) -> Tamper:
    async def tamper(request: Request, send: Send) -> Response:
        request.headers.pop(name, None)
        return await send(request)

    return tamper


def _pretending(*statuses: int) -> Tamper:
    async def tamper(request: Request, send: Send) -> Response:
        response = await send(request)
        response.status_code = 200 if response.status_code in statuses else response.status_code
        return response

    return tamper


for name, breaks, case, fault in (
    ("renames-a-member", "EP-1", "events.schema", _in_replies(b'"concerns"', b'"reasons"')),
    (
        "skips-a-number",
        "EP-2",
        "events.numbering",
        _in_replies(b'},{"v":1,"seq":3,', b'},{"v":1,"seq":33,'),
    ),
    ("never-starts", "EP-3", "turn.lifecycle", _in_replies(b"turn.started", b"other.thing")),
    ("cancel-as-exit", "EP-4", "turn.cancel", _in_replies(b'"cancelled"', b'"exited"')),
    ("decides-twice", "EP-5", "turn.decided-once", _pretending(404)),
    ("loses-results", "EP-6", "turn.agent", _in_replies(b"call.answered", b"other.thing")),
    ("two-open-turns", "EP-7", "turn.message", _pretending(409)),
    ("replays-from-the-start", "EP-8", "stream.replay", _without_header("last-event-id")),
    ("server-accept-everything", "EP-10", "access.token", _pretending(400, 401, 403, 404, 409)),
    ("ignores-origin", "EP-11", "access.site", _without_header("origin")),
    ("uncoded-errors", "EP-12", "access.errors", _in_replies(b'"code"', b'"kind"')),
    ("ignores-keys", "EP-14", "access.idempotent", _without_header("idempotency-key")),
    (
        "passes-escapes",
        "BT-25",
        "tool.text",
        _in_replies(b'"stdout":"first', b'"stdout":"first\\u001b'),
    ),
    ("read-only-writes", "BT-26", "tool.modes", _in_requests(b'"read-only"', b'"auto"')),
    ("auto-trusts", "BT-27", "tool.auto", _in_requests(b'"auto"', b'"trust"')),
    ("denial-applies", "BT-28", "tool.withheld", _in_requests(b"false", b"true")),
    ("overwrites-unasked", "BT-34", "tool.losses", _in_requests(b"echo gone >a", b"echo gone >>a")),
    ("loses-times", "BT-35", "tool.times", _in_requests(b"-d 2001", b"-d 2002")),
    (
        "overwrites-an-overlap",
        "BT-36",
        "history.overlap",
        _in_requests(b'"current"', b'"incoming"'),
    ),
    ("undoes-whole-turns", "BT-37", "history.undo", _in_requests(b',"only":["a"]', b"")),
    (
        "only-previews-a-restore",
        "BT-38",
        "history.restore",
        _in_requests(b'{"turn"', b'{"dry_run":true,"turn"'),
    ),
    ("approves-all-hunks", "BT-39", "history.part", _in_requests(b"[2]", b"[1,2]")),
    ("applies-all-kept", "BT-40", "history.kept", _in_requests(b'"only":["denied"]', b"")),
    ("hides-what-is-left", "BT-41", "history.output", _in_replies(b'"left"', b'"other"')),
    ("rewrites-whole-files", "BT-42", "history.net", _in_replies(b'"added":2', b'"added":5981')),
    ("ignores-the-branch", "BT-43", "branch.private", _in_requests(b',"branch":"one"', b"")),
    ("merges-everything", "BT-44", "branch.merge", _in_requests(b',"only":["a"]', b"")),
    ("drops-while-running", "BT-45", "branch.drop", _pretending(409)),
):
    faults.add(name, breaks=breaks, caught_by=f"protocol.{case}")(fault)


@faults.add("server-silent", breaks="EP-9", caught_by="protocol.stream.pages", timeout=1)
async def _never_answers(request: Request, send: Send) -> Response:
    return await asyncio.Future()


@faults.add("server-always-close", breaks="EP-13", caught_by="protocol.access.paths")
async def _hangs_up(request: Request, send: Send) -> Response:
    raise httpx2.RemoteProtocolError("The server closed the connection.")
