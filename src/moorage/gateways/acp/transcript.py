"""Turning a session's events into the updates that an editor shows."""

from acp import schema

from moorage.core import events
from moorage.core.text import inert_line
from moorage.gateways import wording
from moorage.gateways.acp.content import Content, change_contents, text_block, text_content
from moorage.runtime.log.tool_results import describe_conflict
from moorage.runtime.workspace import Workspace

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
)

_OUTPUT_SHOWN = 8_000
_LONGEST_TITLE = 200
_FATES = {"pending": "Waiting for your approval.", "discarded": "These changes were not applied."}


def said(text: str) -> schema.AgentMessageChunk:
    """Moorage's own words, set apart from the model's."""
    return schema.AgentMessageChunk(content=text_block(f"\n\n{text}\n\n"))


class Transcript:
    """Each command is one tool call. A `replay` has whole messages in place of their pieces."""

    def __init__(self, workspace: Workspace, *, replay: bool = False) -> None:
        self._workspace = workspace
        self._is_replay = replay
        self._outputs: dict[str, str] = {}
        self._failed: set[str] = set()

    async def update_for(self, data: object) -> Update | None:
        match data:
            case events.TurnStarted(kind="agent", input=text) | events.MessageQueued(text=text):
                return (
                    schema.UserMessageChunk(content=text_block(text)) if self._is_replay else None
                )
            case events.TextCompleted() if self._is_replay and data.text:
                return schema.AgentMessageChunk(content=text_block(data.text))
            case events.TextDelta(channel="reply") if not self._is_replay:
                return schema.AgentMessageChunk(content=text_block(data.text))
            case events.TextDelta() if not self._is_replay:
                return schema.AgentThoughtChunk(content=text_block(data.text))
            case events.CommandStarted():
                return schema.ToolCallStart(
                    tool_call_id=data.execution,
                    title=inert_line(data.command[:_LONGEST_TITLE]),
                    kind="execute",
                    status="in_progress",
                    raw_input={"command": data.command},
                )
            case events.OutputDelta() if not self._is_replay:
                output = self._outputs.get(data.execution, "") + data.text
                self._outputs[data.execution] = output[-_OUTPUT_SHOWN:]
                return self._progress(data.execution, "in_progress")
            case events.CommandFinished():
                return self._finished(data)
            case events.EffectsReported():
                return await self._effects(data)
            case events.EffectsUndone() | events.EffectsRedone() | events.TurnFailed():
                return said(wording.notice(data) or "") if self._is_replay else None
        return None

    def _finished(self, data: events.CommandFinished) -> schema.ToolCallProgress:
        output = (data.stdout + data.stderr)[-_OUTPUT_SHOWN:]
        self._outputs[data.execution] = "\n".join(filter(None, [output.rstrip(), *data.notes]))
        if data.exit_code != 0:
            self._failed.add(data.execution)
        return self._progress(data.execution, self._status(data))

    async def _effects(self, data: events.EffectsReported) -> schema.ToolCallProgress:
        contents = await change_contents(self._workspace, data.changes)
        fate = _FATES.get(data.outcome, "")
        if data.outcome == "conflict":
            fate = describe_conflict(data.conflicts, data.notes)
        if remarks := " ".join([fate, *data.notes]).strip():
            contents.append(text_content(remarks))
        return self._progress(data.execution, self._status(data), *contents)

    def _status(
        self, data: events.CommandFinished | events.EffectsReported
    ) -> schema.ToolCallStatus:
        if data.outcome == "pending":
            return "pending"
        has_worked = data.outcome in ("unchanged", "applied") and data.execution not in self._failed
        return "completed" if has_worked else "failed"

    def _progress(
        self, execution: str, status: schema.ToolCallStatus, *more: Content
    ) -> schema.ToolCallProgress:
        """An update replaces all of a call's content, so each repeats the output."""
        output = self._outputs.get(execution)
        content = [*([text_content(wording.fenced(output))] if output else []), *more]
        return schema.ToolCallProgress(tool_call_id=execution, status=status, content=[*content])
