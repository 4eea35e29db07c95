"""The protocol: listing and calling the tools, and taking each approval to the person."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import mcp_types as types
import msgspec
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from moorage.core.errors import MoorageError, UsageError
from moorage.core.text import inert_line
from moorage.core.version import VERSION
from moorage.gateways import wording
from moorage.gateways.mcp.tools import TOOLS, Caller, Tool
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.workspace import Approval

Context = ServerRequestContext[Any, Any]
Result = types.CallToolResult | types.InputRequiredResult

_NAME = "moorage"
_INSTRUCTIONS = (
    "Use `bash` for every change to the user's folder, so that they can review and undo it. If "
    "they deny a change, do not try to reach the same end another way."
)
_QUESTION = "approval"
_SECONDS_TO_ANSWER = 24 * 3600
# The answer is a required choice, since some clients accept a form with no field unseen.
_FORM = {
    "type": "object",
    "properties": {
        "decision": {"type": "string", "title": "Decision", "enum": ["approve", "deny"]},
        "reason": {"type": "string", "title": "A reason for the agent (optional)"},
    },
    "required": ["decision"],
}


def mcp_server(identify: Callable[[Context], Awaitable[Caller]]) -> Server[Any]:
    listing = types.ListToolsResult(tools=[_listed(*item) for item in TOOLS.items()])

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return listing

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Result:
        if params.name not in TOOLS:
            name = inert_line(params.name[:80])
            message = f"There is no tool {name}. Choose from {', '.join(TOOLS)}."
            raise MCPError(types.INVALID_PARAMS, message)
        try:
            return await _Call(context, await identify(context)).respond(params)
        except MoorageError as error:
            return _text(str(error), is_error=True)

    server: Server[Any] = Server(
        _NAME,
        version=VERSION,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    security = RequestStateSecurity.ephemeral(ttl=_SECONDS_TO_ANSWER)
    server.middleware.append(RequestStateBoundary(security, default_audience=_NAME))
    return server


class _Call:
    def __init__(self, context: Context, caller: Caller) -> None:
        self._context = context
        self._caller = caller
        self._workspace = caller.workspace

    async def respond(self, params: types.CallToolRequestParams) -> Result:
        if params.request_state is not None:  # The same call again, with the person's answer.
            approval = await self._workspace.approval(params.request_state)
            answer = (params.input_responses or {}).get(_QUESTION)
            turn = await self._decide(approval, answer) if self._can_ask else None
            return await self._finish(turn) if turn else _text(_waiting([approval]), is_error=True)
        try:
            tool = msgspec.convert(params.arguments or {}, TOOLS[params.name], strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"The arguments are not valid: {error}.") from None
        outcome = await tool.call(self._caller)
        return _text(outcome) if isinstance(outcome, str) else await self._finish(outcome)

    async def _finish(self, turn: Turn) -> Result:
        while (waiting := await self._waiting_for(turn)) and self._can_ask:
            question = await wording.question(self._workspace, waiting[0], waiting[0].changes)
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                form = types.ElicitRequestFormParams(message=question, requested_schema=_FORM)
                return types.InputRequiredResult(
                    input_requests={_QUESTION: types.ElicitRequest(params=form)},
                    request_state=waiting[0].id,
                )
            answer = None
            with suppress(MCPError):  # The change then waits for another way of deciding.
                session, request = self._context.session, self._context.request_id
                answer = await session.elicit_form(question, _FORM, request)
            if (resumed := await self._decide(waiting[0], answer)) is None:
                break
            turn = resumed
        told = await turn.answer()
        text = "\n".join(filter(None, [told.content, _waiting(waiting)]))
        result = _text(text, is_error=told.failed)
        for image in told.images:
            data = base64.b64encode(await self._workspace.read_blob(image.digest)).decode()
            result.content.append(types.ImageContent(data=data, mime_type=image.media_type))
        return result

    async def _waiting_for(self, turn: Turn) -> list[Approval]:
        try:
            result = await turn.result()
        except asyncio.CancelledError:
            turn.cancel()
            raise
        return [await self._workspace.approval(id) for id in result.approvals]

    async def _decide(self, approval: Approval, answer: object) -> Turn | None:
        """Only an explicit choice decides. A client may decline or cancel without asking anyone."""
        if not isinstance(answer, types.ElicitResult) or answer.action != "accept":
            return None
        form = answer.content or {}
        if form.get("decision") not in ("approve", "deny"):
            return None
        approved, reason = form["decision"] == "approve", str(form.get("reason") or "")
        return await self._workspace.decide(approval.id, approved=approved, reason=reason)

    @property
    def _can_ask(self) -> bool:
        capabilities = self._context.session.client_capabilities
        asking = capabilities.elicitation if capabilities else None
        has_forms = asking is not None and (asking.form is not None or asking.url is None)
        return has_forms and self._caller.may_approve


def _waiting(approvals: list[Approval]) -> str:
    return "\n".join(
        f"Only the user can decide on {inert_line(each.subject) or 'these changes'}. Ask them to "
        f"run `moorage approve {each.id}` or `moorage deny {each.id}`, or to use Moorage's page."
        for each in approvals
    )


def _text(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


def _listed(name: str, tool: type[Tool]) -> types.Tool:
    [schema] = msgspec.json.schema_components([tool])[1].values()
    description = " ".join(schema.pop("description").split())
    hints = types.ToolAnnotations(read_only_hint=tool.is_read_only)
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)
