"""Streams that pydantic-ai's tests recorded from real providers, judged by the providers' SDKs."""

import json
import os
from pathlib import Path

import pytest
import yaml

from moorage.core.errors import ModelError
from moorage.core.model import TextPiece, ToolCall
from tests.support.model_server import Reply

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

APIS = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/v1/messages": "anthropic",
}


def recorded(checkout):
    for path in sorted(Path(checkout).glob("tests/**/cassettes/**/*.yaml")):
        if b"text/event-stream" not in (data := path.read_bytes()):
            continue
        for each in yaml.load(data, yaml.CSafeLoader)["interactions"]:
            address, response = each["request"]["uri"].partition("?")[0], each["response"]
            api = next((name for end, name in APIS.items() if address.endswith(end)), None)
            if api and "text/event-stream" in str(response["headers"]).lower():
                body = response["body"]["string"]
                yield path.name, api, body.encode() if isinstance(body, str) else body


def by_the_sdk(api, origin):
    """The text and the calls, or `None` for an error."""
    import anthropic
    import openai

    try:
        if api == "anthropic":
            client = anthropic.Anthropic(base_url=origin, api_key="k")
            with client.messages.stream(model="m", max_tokens=1, messages=[]) as stream:
                blocks = stream.get_final_message().content
            calls = [(x.name, x.input) for x in blocks if x.type == "tool_use"]
            return "".join(x.text for x in blocks if x.type == "text"), calls
        client = openai.OpenAI(base_url=origin, api_key="k")
        if api == "openai-responses":
            *_, last = client.responses.create(model="m", input="Go", stream=True)
            if last.type not in ("response.completed", "response.incomplete"):
                return None
            calls = [x for x in last.response.output if x.type == "function_call"]
            return last.response.output_text, [(x.name, json.loads(x.arguments)) for x in calls]
        chunks = client.chat.completions.create(model="m", messages=[], stream=True)
        deltas = [
            choice.delta for chunk in chunks for choice in chunk.choices or () if choice.delta
        ]
    except (anthropic.APIError, openai.APIError):
        return None
    text, calls = "", {}
    for delta in deltas:
        parts = delta.content if isinstance(delta.content, list) else [{"text": delta.content}]
        text += "".join(part.get("text") or "" for part in parts)
        for piece in delta.tool_calls or ():
            call = calls.setdefault(piece.index, [piece.function.name, ""])
            call[1] += piece.function.arguments or ""
    return text, [(name, json.loads(arguments or "{}")) for name, arguments in calls.values()]


async def test_each_gives_the_same_text_calls_and_errors(server, connect, ask):
    if not (checkout := os.environ.get("PYDANTIC_AI_CHECKOUT")):
        pytest.skip("PYDANTIC_AI_CHECKOUT does not name a checkout of pydantic-ai")
    wrong, seen = [], []
    for name, api, body in recorded(checkout):
        server._then = Reply((body,))
        try:
            events = await ask(connect(api))
            calls = [
                (x.name, json.loads(x.arguments or "{}")) for x in events if isinstance(x, ToolCall)
            ]
            ours = "".join(x.text for x in events if isinstance(x, TextPiece)), calls
        except ModelError:
            ours = None
        if ours != (theirs := by_the_sdk(api, server.origin)):
            wrong.append((name, str(ours)[:200], str(theirs)[:200]))
        seen.append((api, "error" if ours is None else "calls" if ours[1] else "text"))
    print({kind: seen.count(kind) for kind in sorted(set(seen))})
    assert not wrong and {api for api, _ in seen} == set(APIS.values()), wrong
