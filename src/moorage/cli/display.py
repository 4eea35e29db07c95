"""Showing a session's events to a person as they happen."""

from collections import deque
from collections.abc import Collection
from typing import TYPE_CHECKING

from moorage.cli.changes import show_brief, tally
from moorage.cli.conflicts import offer_kept
from moorage.cli.terminal import Terminal
from moorage.cli.tracked_files import show_newly_tracked
from moorage.cli.usage import describe_usage
from moorage.core import events
from moorage.core.effects import Change
from moorage.core.events import Event
from moorage.core.model import Usage
from moorage.core.text import counted, listed
from moorage.runtime.log.external_effects import describe_write
from moorage.runtime.log.tool_results import describe_conflict
from moorage.runtime.workspace import Approval, Workspace

if TYPE_CHECKING:
    from moorage.cli.markdown import MarkdownView

_OUTPUT_LINES = 10
_LAST_OUTPUT_LINES = 5
_OUTPUT_WIDTH = 300
_STATUS_WORDS = {
    "timed_out": "The command ran out of time.",
    "killed": "The command was killed.",
    "cancelled": "The command was cancelled.",
}


class Display:
    """With `effects_only`, commands and their output are left to the caller."""

    def __init__(
        self, terminal: Terminal, problems: Terminal, workspace: Workspace, *, effects_only: bool
    ) -> None:
        self.terminal = terminal
        self._problems = problems
        self._workspace = workspace
        self._effects_only = effects_only
        self._usage = Usage()
        self._output_lines = 0
        self._column = 0
        self._channel = ""
        self._is_decided = False
        self._writes: dict[str, events.ConnectorSent] = {}
        self._running: str | None = None
        self._last_lines = deque([""], _LAST_OUTPUT_LINES + 1)
        self._markdown: MarkdownView | None = None
        if terminal.can_preview and not effects_only:
            from moorage.cli import markdown

            self._markdown = markdown.MarkdownView(terminal)

    async def show(self, event: Event) -> None:
        terminal = self.terminal
        if isinstance(event.data, events.CommandStarted | events.CommandFinished):
            is_start = isinstance(event.data, events.CommandStarted)
            self._running = event.data.execution if is_start else None
        if self._markdown and not isinstance(event.data, events.TextDelta | events.MessageQueued):
            self._markdown.end()
        match data := event.data:
            case events.TurnStarted() | events.MessageQueued() if data.images:
                self._problems.line(f"  Attached {counted(len(data.images), 'image')}.", dim=True)
            case events.TextDelta(channel="reply") if self._markdown:
                terminal.end_line()
                self._markdown.add(data.text)
            case events.TextDelta():
                if data.channel != self._channel:
                    terminal.end_line()
                self._channel = data.channel
                terminal.write(data.text, **({"dim": True} if data.channel == "reasoning" else {}))
            case events.TextCompleted():
                terminal.end_line()
            case events.CommandStarted() if not self._effects_only:
                self._output_lines = self._column = 0
                self._last_lines = deque([""], _LAST_OUTPUT_LINES + 1)
                terminal.line("$ " + data.command.strip().replace("\n", "\n  "), bold=True)
            case events.OutputDelta() if not self._effects_only:
                self._show_output(data.text)
            case events.CommandFinished():
                self._show_ending(data)
            case events.ApprovalDecided():
                self._is_decided = True
            case events.EffectsReported() if data.outcome != "pending":
                await self._show_effects(data)
            case events.CallAnswered() if data.content.startswith("Nothing was run."):
                terminal.line(data.content, fg="yellow")
            case events.BranchChanged(kind="command"):
                terminal.line(f"  on the branch {data.branch}, not yet in the folder", dim=True)
            case events.ConnectorSent():
                self._writes[data.id] = data
            case events.ConnectorAnswered() if data.id in self._writes:
                self._show_write(self._writes.pop(data.id), data)
            case events.UsageReported():
                self._usage = data.total
            case events.CompactionApplied():
                terminal.line("Shortened the conversation to fit the model.", dim=True)
            case events.ErrorReported():
                terminal.end_line()
                self._problems.line(data.message, fg="yellow")
            case events.TurnFailed() if not self._effects_only:
                terminal.end_line()
                self._problems.write("Error: ", fg="red", bold=True)
                self._problems.write(data.message + "\n")
            case events.TurnCancelled() if not self._effects_only:
                terminal.line("Cancelled.", fg="yellow")
            case events.TurnCompleted() if self._usage != Usage():
                self._problems.line(describe_usage(self._usage), dim=True)

    async def show_approval(self, approval: Approval) -> None:
        if approval.kind == "host":
            self.terminal.line(
                f"! Connects to a new host: {approval.subject}", fg="yellow", bold=True
            )
            return
        if approval.request:
            self.terminal.line(approval.request.text)
        concerned = {path for concern in approval.concerns for path in concern.paths}
        if approval.changes:
            await self._show_changes(approval.changes, concerned)
        for concern in approval.concerns:
            paths = f": {listed(list(concern.paths))}" if concern.paths else "."
            self.terminal.line(f"! {concern.description}{paths}", fg="yellow", bold=True)

    async def _show_changes(self, changes: list[Change], first: Collection[str] = ()) -> None:
        await show_brief(self.terminal, self._workspace, changes, first)
        await show_newly_tracked(self.terminal, self._workspace, changes)

    def _show_write(self, sent: events.ConnectorSent, answer: events.ConnectorAnswered) -> None:
        mark, colour = ("✓", "green") if answer.outcome == "succeeded" else ("✗", "red")
        self.terminal.line(f"{mark} {describe_write(sent, answer)}", fg=colour)
        if sent.execution != self._running and answer.reply:  # Its command never saw the reply.
            self.terminal.line(answer.reply.rstrip("\n"))

    def _show_output(self, text: str) -> None:
        *whole, rest = text.replace("\r\n", "\n").split("\n")
        for piece in (*(line + "\n" for line in whole), rest):
            if piece and self._output_lines < _OUTPUT_LINES:
                shown = piece.rstrip("\n")[: max(_OUTPUT_WIDTH - self._column, 0)]
                self.terminal.write(("" if self._column else "  │ ") + shown, dim=True)
                self._column += len(piece)
            elif piece:
                self._last_lines[-1] = (self._last_lines[-1] + piece)[:_OUTPUT_WIDTH].rstrip("\n")
                self._last_lines += [""] * piece.endswith("\n")
            if piece.endswith("\n"):
                self.terminal.end_line()
                self._output_lines, self._column = self._output_lines + 1, 0
        self.terminal.preview("\n".join(f"  │ {line}" for line in self._last_lines if line))

    def _show_last_output(self) -> None:
        """A build's verdict is at the end of its output."""
        *lines, unfinished = self._last_lines
        if (hidden := self._output_lines - _OUTPUT_LINES - len(lines)) > 0:
            self.terminal.line(f"  … {counted(hidden, 'more line')}", dim=True)
        for line in [*lines, unfinished] if unfinished else lines:
            self.terminal.line(f"  │ {line}", dim=True)

    def _show_ending(self, finished: events.CommandFinished) -> None:
        self._is_decided = False
        if not self._effects_only:
            self.terminal.preview("")
            self._show_last_output()
            if finished.status == "exited" and finished.exit_code:
                self.terminal.line(f"  exit code {finished.exit_code}", fg="red")
        for note in filter(None, (_STATUS_WORDS.get(finished.status), *finished.notes)):
            self.terminal.line(f"  {note}", fg="yellow")

    async def _show_effects(self, effects: events.EffectsReported) -> None:
        if not self._is_decided:
            await self._show_changes(effects.changes)
        for note in effects.notes:
            self.terminal.line(f"! {note}", fg="yellow")
        if effects.outcome == "applied":
            self.terminal.line(f"✓ Applied: {tally(effects.changes)}", fg="green")
        elif effects.outcome == "conflict":
            self.terminal.line(f"✗ {describe_conflict(effects.conflicts, effects.notes)}", fg="red")
        else:
            self.terminal.line(f"✗ Discarded: {tally(effects.changes)}", fg="yellow")
        if effects.kept:
            await offer_kept(self.terminal, self._workspace, effects)
