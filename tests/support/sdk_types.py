"""Checking a request's body against the types in its provider's own SDK."""

import types
import typing
from collections.abc import Iterable, Mapping
from functools import cache

import typing_extensions

# Members that other servers have added to Chat Completions, and get back as they sent them.
_CHAT_EXTENSIONS = {"reasoning", "reasoning_content", "reasoning_details", "extra_content"}


def check_request(request):
    path, body = request.path.partition("?")[0], request.body
    if path.endswith("/chat/completions"):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        found = faults(_without_extensions(body), CompletionCreateParamsStreaming)
    elif path.endswith("/responses"):
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        found = faults(body, ResponseCreateParamsStreaming)
    elif path.endswith("/v1/messages"):
        from anthropic.types.message_create_params import MessageCreateParamsStreaming

        found = faults(body, MessageCreateParamsStreaming)
    elif path.endswith("/api/chat"):
        from ollama._types import ChatRequest

        messages = [
            m | {"images": [{"value": x} for x in m.get("images", ())]} for m in body["messages"]
        ]
        ChatRequest.model_validate(body | {"messages": messages})
        found = []
    else:  # pydantic-ai sends it through the provider's own SDK.
        found = []
    assert not found, found


def _without_extensions(value):
    if isinstance(value, list):
        kept = (each for each in value if not (isinstance(each, dict) and "thinking" in each))
        return list(map(_without_extensions, kept))
    if isinstance(value, dict):
        return {k: _without_extensions(v) for k, v in value.items() if k not in _CHAT_EXTENSIONS}
    return value


def faults(value, kind, place="$"):
    """pydantic would skip the SDKs' `Iterable` members, and allow members that they lack."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return faults(value, arguments[0], place)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, each, place) for each in arguments), key=len)
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        members = _members(kind)
        required = (k for k, v in members.items() if typing.get_origin(v) is typing.Required)
        found = [f"{place}.{name} is missing" for name in required if name not in value]
        for name, member in value.items():
            here = f"{place}.{name}"
            found += (
                faults(member, members[name], here) if name in members else [f"{here} is unknown"]
            )
        return found
    if origin in (list, Iterable) and isinstance(value, list):
        return [
            x for n, each in enumerate(value) for x in faults(each, arguments[0], f"{place}[{n}]")
        ]
    if origin is typing.Literal:
        is_right = value in arguments
    elif origin in (dict, Mapping):
        is_right = isinstance(value, dict)
    else:
        is_right = kind is object or type(value) is kind
    return [] if is_right else [f"{place} cannot be {value!r:.60}"]


@cache
def _members(kind):
    return typing.get_type_hints(kind, include_extras=True)
