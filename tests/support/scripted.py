"""A model in this process that answers from a script."""

import asyncio
import inspect
import itertools
import json

from moorage.core.model import Finish, TextPiece, ToolCall, Usage

_numbers = itertools.count(1)


def say(*pieces):
    return [*map(TextPiece, pieces), Usage(100, 10), Finish("stop")]


def calls(*arguments, name="bash"):
    made = [ToolCall(f"call_{next(_numbers)}", name, text) for text in arguments]
    return [*made, Usage(100, 10), Finish("tool_calls")]


def bash(*commands):
    return calls(*(json.dumps({"command": command}) for command in commands))


class ScriptedModel:
    """A reply is a list of model events, or a function from the request to one.

    In a list, an exception is raised, and an `asyncio.Event` is waited for.
    """

    name = "scripted"

    def __init__(self, *replies, context_window=None, then=None):
        self.replies = list(replies)
        self.requests = []
        self.context_window = context_window
        self._then = then

    async def decide(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0) if self.replies else self._then
        reply = reply(request) if callable(reply) else reply
        for item in await reply if inspect.isawaitable(reply) else reply:
            if isinstance(item, Exception):
                raise item
            if isinstance(item, asyncio.Event):
                await item.wait()
            else:
                yield item

    async def aclose(self):
        pass
