"""A model server on loopback that answers from a script, and records what it was asked.

    with ModelServer(bash("touch a"), say("Done.")) as server:
        environ = server.environ  # MOORAGE_MODEL and OPENAI_BASE_URL
        ...
        assert server.requests[1].body["messages"][-1]["role"] == "tool"

The helpers below speak streaming Chat Completions. `Reply` carries any other bytes.
"""

import itertools
import json
import os
import sys
import threading
from collections import deque
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}
_call_numbers = itertools.count(1)


@dataclass(frozen=True)
class Reply:
    """After its chunks a reply ends properly, drops the connection, or hangs until shutdown."""

    chunks: tuple[str | bytes, ...] = ()
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict[str, str] = field(default_factory=dict)
    then: Literal["end", "drop", "hang"] = "end"


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]  # Names are in lower case.
    body: dict


def sse(data):
    return f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"


def delta(finish=None, **fields):
    return sse({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})


def _ending(finish):
    return delta(finish), sse({"choices": [], "usage": USAGE}), sse("[DONE]")


def _halves(text):
    middle = len(text) // 2
    return [part for part in (text[:middle], text[middle:]) if part]


def say(text, *, finish="stop"):
    """A plain answer, streamed in two pieces."""
    return Reply((*(delta(content=part) for part in _halves(text)), *_ending(finish)))


def call(*arguments, name="bash", text="", finish="tool_calls"):
    """One tool call for each of `arguments`: a dict, or a string that is sent as it is."""
    chunks = [delta(content=part) for part in _halves(text)]
    for index, given in enumerate(arguments):
        opening = {"index": index, "id": f"call_{next(_call_numbers)}", "type": "function"}
        chunks.append(delta(tool_calls=[{**opening, "function": {"name": name, "arguments": ""}}]))
        for part in _halves(given if isinstance(given, str) else json.dumps(given)):
            chunks.append(delta(tool_calls=[{"index": index, "function": {"arguments": part}}]))
    return Reply((*chunks, *_ending(finish)))


def bash(*commands, text=""):
    """One call of the bash tool for each command, all in one reply."""
    return call(*({"command": command} for command in commands), text=text)


def unstreamed(text="", command=None):
    """A whole reply in one JSON object, for a client that does not stream."""
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    calls = [{"id": f"call_{os.urandom(4).hex()}", "type": "function", "function": function}]
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if command else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if command else "stop"}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "scripted"}
    return Reply((json.dumps(body | {"choices": [choice]}),), content_type="application/json")


def cut(reply):
    """`reply`, with the connection lost halfway through its text or its last arguments."""
    return replace(reply, chunks=reply.chunks[:-4], then="drop")


def stall(text=""):
    """A reply that streams `text` and then never goes on."""
    return Reply((delta(content=text),) if text else (), then="hang")


def http_error(status, message="Scripted failure", *, code=None, headers=None):
    body = json.dumps({"error": {"message": message, "code": code}})
    return Reply((body,), status, "application/json", headers or {})


def context_too_long():
    message = "This model's maximum context length is 8192 tokens."
    return http_error(400, message, code="context_length_exceeded")


class ModelServer:
    """Each request takes the next reply: a `Reply`, or a function from `Request` to `Reply`.

    `then` answers once they are used up.
    """

    def __init__(self, *replies, then=None):
        self.requests = []
        self._then = then or http_error(400, "Script is over")
        self._script = deque(replies)
        self._arrived = threading.Condition()
        self._closing = threading.Event()

    def add(self, *replies):
        self._script.extend(replies)

    @property
    def origin(self):
        return f"http://127.0.0.1:{self._http.server_port}"

    @property
    def base_url(self):
        return f"{self.origin}/v1"

    @property
    def environ(self):
        return {"MOORAGE_MODEL": "openai:scripted", "OPENAI_BASE_URL": self.base_url}

    def wait_for_requests(self, count, timeout=60):
        """Block until `count` requests have come. From async code, use `asyncio.to_thread`."""
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.requests) >= count, timeout)

    def _answer(self, request):
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            reply = self._script.popleft() if self._script else self._then
        return reply(request) if callable(reply) else reply

    def __enter__(self):
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(
            sys.exception(), ConnectionError | json.JSONDecodeError
        ):  # It was killed.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = owner._answer(Request(self.path, headers, body))
        try:
            self._send(reply)
        except ConnectionError:
            return  # The client cancelled.
        if reply.then == "hang":
            owner._closing.wait()

    def _send(self, reply):
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in filter(None, reply.chunks):
            data = chunk.encode() if isinstance(chunk, str) else chunk
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if reply.then == "end":
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def responses(*items, status="completed", **response):
    """A reply of the Responses API, with these output items."""
    chunks = []
    for item in items:
        chunks.append(sse({"type": "response.output_item.added", "item": {"type": item["type"]}}))
        for part in item.get("content", ()) if item["type"] == "message" else ():
            chunks.append(sse({"type": "response.output_text.delta", "delta": part["text"]}))
        chunks.append(sse({"type": "response.output_item.done", "item": item}))
    usage = {"input_tokens": 100, "output_tokens": 10}
    ending = {"type": f"response.{status}", "response": {"usage": usage, **response}}
    return Reply((*chunks, sse(ending)))


def output_text(text, **members):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **members}
