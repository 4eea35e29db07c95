"""A model adapter with no model in it: it runs the message as a command, and repeats the result.

python examples/own_model.py FOLDER "ls | wc -l"
"""

import asyncio
import json
import sys
import uuid
from collections.abc import AsyncGenerator

import moorage
from moorage.core.events import TextDelta
from moorage.core.model import Finish, ModelEvent, ModelRequest, TextPiece, ToolCall, ToolResult


class Literal:
    name = "literal"
    context_window = None

    async def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        last = request.messages[-1]
        if isinstance(last, ToolResult):
            yield TextPiece(f"It said: {last.content}")
            yield Finish("stop")
        else:
            yield ToolCall(uuid.uuid4().hex, "bash", json.dumps({"command": last.text}))
            yield Finish("tool_calls")

    async def aclose(self) -> None:
        pass


async def main(folder: str, message: str) -> None:
    async with moorage.open(folder, mode="read-only", model=Literal()) as workspace:
        session = await workspace.new_session()
        async for event in session.run(message):
            if isinstance(event.data, TextDelta):
                print(event.data.text)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) == 3 else __doc__)
