"""Moorage's App behind the suite's adapter protocol. A model for anyone's adapter."""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from moorage.core.errors import MoorageError
from moorage.protocols.ripdock import App, Profiles, Vault, pair


class Adapter:
    def __init__(self) -> None:
        self._profiles = Profiles(Vault(Path(os.environ["RIPDOCK_STATE"]), use_keyring=False))
        self._downloads = Path(os.environ["RIPDOCK_DOWNLOADS"])
        self._connected = AsyncExitStack()
        self._app: App | None = None

    async def do(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["do"] == "pair":
            pem = Path(request["certificate"]).read_text() if request["certificate"] else None
            await pair(self._profiles, request["target"], certificate=pem)
            return {}
        if request["do"] == "connect":
            await self._connected.aclose()
            self._app = App(self._profiles, downloads=self._downloads)
            await self._connected.enter_async_context(self._app)
            return {}
        if self._app is None:
            raise MoorageError("Not connected.")
        return await _use(self._app, request)


async def _use(app: App, request: dict[str, Any]) -> dict[str, Any]:
    conversation = request.get("conversation", "")
    match request["do"]:
        case "agents":
            return {"agents": [agent.agent_id for agent in app.agents]}
        case "create":
            return {"conversation": await app.create()}
        case "list":
            return {"conversations": [each.conversation_id for each in await app.conversations()]}
        case "messages":
            return {"messages": [{"role": r, "text": t} for r, t in app.messages(conversation)]}
        case "send":
            file = Path(request["file"]) if "file" in request else None
            await app.send(conversation, request["text"], file)
        case "sync":
            await app.sync(conversation)
        case "cancel":
            await app.cancel(conversation)
        case "title":
            await app.generate_title(conversation)
        case "delete":
            await app.delete(conversation)
        case "set":
            await app.configure({request["key"]: request["value"]})
        case "act":
            await app.configure(actions=[request["key"]])
    return {}


async def main() -> None:
    adapter = Adapter()
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            reply = {"ok": True, **await adapter.do(json.loads(line))}
        except MoorageError as error:
            reply = {"ok": False, "error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
