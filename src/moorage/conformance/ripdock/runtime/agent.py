"""A model that does what the suite's prompts ask, for judging Moorage with no real one."""

import asyncio
import json
from collections.abc import AsyncGenerator

from moorage.core.errors import ModelError
from moorage.core.model import Finish, ModelEvent, ModelRequest, TextPiece, ToolCall, UserMessage
from moorage.core.records import new_id

PROMPTS = {
    "say": "Reply with one short sentence.",
    "slow": "Count slowly to thirty.",
    "tool": "Run a harmless command.",
    "artifact": "Send me a small file.",
    "fail": "Fail to answer this.",
}
_COMMANDS = {
    PROMPTS["tool"]: "true",
    PROMPTS["artifact"]: "mkdir -p outbox && echo Hello > outbox/$RANDOM$RANDOM.txt",
}


class PromptedModel:
    name = "prompted"
    context_window = None

    async def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        last = request.messages[-1]
        prompt = last.text if isinstance(last, UserMessage) else ""
        if prompt in _COMMANDS:
            yield ToolCall(new_id("call"), "bash", json.dumps({"command": _COMMANDS[prompt]}))
            yield Finish("tool_calls")
            return
        if prompt == PROMPTS["fail"]:
            raise ModelError("The model was asked to fail.")
        is_slow = prompt == PROMPTS["slow"]
        for word in map(str, range(1, 31)) if is_slow else ("It", "is", "done."):
            yield TextPiece(f"{word} ")
            await asyncio.sleep(0.1 if is_slow else 0.03)
        yield Finish("stop")

    async def aclose(self) -> None:
        pass
