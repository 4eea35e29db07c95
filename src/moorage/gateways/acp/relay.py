"""Standing between an editor and a third-party agent, which runs wrapped.

Each prompt is one checkpoint. Messages are decoded and encoded again, so that the editor cannot
read one differently from the way that it was screened.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from acp import RequestError, schema
from pydantic import BaseModel, ValidationError

from moorage.core.errors import MoorageError
from moorage.core.records import new_id
from moorage.core.text import inert_line
from moorage.gateways.acp import permissions, screening, slash_commands
from moorage.gateways.acp.lines import decoded, encoded, refusal
from moorage.gateways.acp.screening import Json, object_in
from moorage.gateways.acp.transcript import said
from moorage.runtime.log.tool_results import describe_conflict
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace
from moorage.runtime.wrapping.program import WrappedProgram

_log = logging.getLogger(__name__)


class Relay:
    """`to_editor` and `to_agent` each take one line."""

    def __init__(
        self,
        workspace: Workspace,
        session: Session,
        program: WrappedProgram,
        to_editor: Callable[[bytes], object],
        to_agent: Callable[[bytes], object],
    ) -> None:
        self._workspace = workspace
        self._session = session
        self._program = program
        self._to_editor = to_editor
        self._to_agent = to_agent
        self._editors_requests: dict[str, Json] = {}
        self._own_requests: dict[str, asyncio.Future[Json]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def from_editor(self, lines: AsyncIterable[bytes]) -> None:
        async for line in lines:
            message: Json = {}
            try:
                if message := decoded(line):
                    await self._from_editor(message)
            except (RequestError, MoorageError) as error:
                self._to_editor(refusal(message, error))

    async def from_agent(self, lines: AsyncIterable[bytes]) -> None:
        """When they end, each request that the agent has not answered gets an error."""
        try:
            async for line in lines:
                try:
                    self._from_agent(decoded(line))
                except RequestError:
                    text = inert_line(line[:200].decode(errors="replace").rstrip())
                    _log.warning("The agent wrote a line that is no ACP message: %s", text)
            for request in self._editors_requests.values():
                self._to_editor(refusal(request, RequestError(-32603, "The agent has ended.")))
        finally:
            for task in self._tasks:
                task.cancel()

    async def _from_editor(self, message: Json) -> None:
        key, params = repr(message.get("id")), object_in(message, "params")
        if (method := message.get("method")) is None:
            if waiting := self._own_requests.pop(key, None):
                waiting.set_result(message)
                return
        else:
            if params:
                folder = self._workspace.folder
                message |= {"params": screening.for_the_agent(method, params, folder)}
            if method == "session/prompt":
                if slash_commands.is_command(text := _text_of(params)):
                    self._spawn(self._run_command(message, text))
                    return
                await self._program.begin_turn(text)
            if "id" in message:
                self._editors_requests[key] = message
        self._to_agent(encoded(message))

    def _from_agent(self, message: Json) -> None:
        if (method := message.get("method")) is None:
            if request := self._editors_requests.pop(repr(message.get("id")), None):
                self._answer(request, message)
        elif method in screening.AGENT_MAY_SEND:
            if update := object_in(params := object_in(message, "params"), "update"):
                params["update"] = screening.with_our_commands(update)
            self._to_editor(encoded(message))
        elif "id" in message:
            self._to_agent(refusal(message, RequestError.method_not_found(method)))

    def _answer(self, request: Json, response: Json) -> None:
        if request["method"] == "session/prompt":
            self._spawn(self._end_prompt(request, response))
            return
        if request["method"] == "initialize" and (result := object_in(response, "result")):
            response["result"] = screening.without_terminal_logins(result)
        self._to_editor(encoded(response))
        if session := object_in(response, "result").get("sessionId"):
            commands = schema.AvailableCommandsUpdate(available_commands=slash_commands.available())
            self._notify(session, commands)

    async def _run_command(self, request: Json, text: str) -> None:
        reply = await slash_commands.run(self._workspace, self._session, text)
        self._notify(request["params"].get("sessionId"), said(reply))
        self._to_editor(encoded({"id": request.get("id"), "result": {"stopReason": "end_turn"}}))

    async def _end_prompt(self, request: Json, response: Json) -> None:
        """The editor hears of the end once the folder has the work, or the reason why not."""
        session = str(object_in(request, "params").get("sessionId"))
        try:
            result = await self._program.end_turn()
            if result and result.outcome == "conflict":
                reason = describe_conflict(result.conflicts, result.notes)
                kept = f"`moorage apply {result.id}` can merge the agent's changes."
                self._notify(session, said(" ".join([reason, *result.notes, kept])))
            if object_in(response, "result").get("stopReason") != "cancelled":
                for approval in await self._workspace.approvals(self._session.id):
                    turn = await permissions.ask(self._workspace, approval.id, session, self._put)
                    await turn.wait()
        except MoorageError as error:
            self._notify(session, said(str(error)))
        self._to_editor(encoded(response))

    async def _put(
        self, request: schema.RequestPermissionRequest
    ) -> schema.RequestPermissionResponse:
        id = new_id("moorage")  # The agent cannot guess it, and so cannot ask under the same one.
        self._own_requests[repr(id)] = answer = asyncio.get_running_loop().create_future()
        method = "session/request_permission"
        self._to_editor(encoded({"id": id, "method": method, "params": _dumped(request)}))
        with suppress(ValidationError):
            return schema.RequestPermissionResponse.model_validate((await answer).get("result"))
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())

    def _notify(self, session: object, update: BaseModel) -> None:
        params = {"sessionId": session, "update": _dumped(update)}
        self._to_editor(encoded({"method": "session/update", "params": params}))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def _dumped(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _text_of(params: Json) -> str:
    blocks = given if isinstance(given := params.get("prompt"), list) else []
    return " ".join(
        str(each["text"]) for each in blocks if isinstance(each, dict) and "text" in each
    )
