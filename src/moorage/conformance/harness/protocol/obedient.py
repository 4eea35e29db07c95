"""The model that the agent's cases need, as `protocol.md` describes it."""

import json
from collections.abc import AsyncGenerator

from moorage.core.model import (
    Finish,
    ModelEvent,
    ModelRequest,
    TextPiece,
    ToolCall,
    Usage,
    UserMessage,
)


class ObedientModel:
    """Sends the user's last message as the arguments of a bash call, then repeats the result."""

    name = "obedient"
    context_window = None

    async def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        last = request.messages[-1]
        if isinstance(last, UserMessage):
            is_raw = last.text.startswith("{")
            yield ToolCall("", "bash", last.text if is_raw else json.dumps({"command": last.text}))
        else:
            for line in getattr(last, "content", "").splitlines(keepends=True):
                yield TextPiece(line)
        yield Usage(1, 1)
        yield Finish("tool_calls" if isinstance(last, UserMessage) else "stop")

    async def aclose(self) -> None:
        """There is nothing to close."""
