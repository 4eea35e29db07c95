"""The form for the bash tool alone: short instructions, examples, and a fenced command.

A small model has seen far more shell in Markdown fences than inside JSON strings, where it
misplaces the escapes.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from moorage.core.model import (
    AssistantMessage,
    ModelRequest,
    TextPiece,
    ToolCall,
    ToolResult,
    UserMessage,
)
from moorage.models.history import arguments_object, new_call_id
from moorage.models.hosted.dialect import Json
from moorage.models.local.forms import chat_message, shortened, transcript
from moorage.models.local.shell_examples import EXAMPLES, INSTRUCTIONS

_OPEN, _CLOSE = "```bash\n", "\n```"
_ANSWER = "Answer: "
_CONTEXT_LIMIT = 3000
_FAILURE_LIMIT = 3
_PLACE_LINES = re.compile(r"\AThe folder: .*\nIt holds: (.*)")
_RULES = r"""
command ::= "```bash\n" [^`\n] line ("\n" line)* "\n```"
line ::= ([^`\n] | "`" [^`\n])*
answer ::= "Answer: " [^`\n ] prose
admission ::= "Answer: I could not" prose
prose ::= ([^`] | "`" [^`])* "`"?
"""


class ShellForm:
    def __init__(self, request: ModelRequest, *, must_answer: bool = False) -> None:
        self._request = request
        self._already_run = _commands_to_avoid(request)
        self._reply = ""
        self.opening = _opening()
        names, guidance = _split_context(request.context)
        messages = tuple(
            UserMessage(_task(message.text, names)) if isinstance(message, UserMessage) else message
            for message in request.messages
        )
        if guidance:
            messages = (UserMessage(shortened(guidance, _CONTEXT_LIMIT)), *messages)
        turns = transcript(replace(request, messages=messages), _spoken)
        self.messages = [*self.opening, *turns]
        failures = _failures_in_a_row(request)
        root = "command | answer"
        # After a few failures, a small model's commands only grow longer and stranger. Made to
        # stop then, it would claim success unless its first words were chosen for it.
        if must_answer or failures >= _FAILURE_LIMIT:
            root = "admission" if failures else "answer"
        self.constraint: Json = {"grammar": f"root ::= {root}{_RULES}"}

    def feed(self, text: str) -> str:
        shown = max(len(self._reply), len(_ANSWER))
        self._reply += text
        return self._reply[shown:] if self._reply.startswith(_ANSWER) else ""

    def conclude(self) -> Iterator[TextPiece | ToolCall]:
        if self._command and self._command not in self._already_run:
            arguments = msgspec.json.encode({"command": self._command}).decode()
            yield ToolCall(new_call_id(), "bash", arguments)

    def second_try(self) -> "ShellForm | None":
        """A small model that has nothing left to do tends to repeat itself instead of saying so."""
        if self._command and self._command in self._already_run:
            return ShellForm(self._request, must_answer=True)
        return None

    @property
    def _command(self) -> str:
        if not (self._reply.startswith(_OPEN) and self._reply.endswith(_CLOSE)):
            return ""
        return self._reply[len(_OPEN) : -len(_CLOSE)].strip()


def _split_context(context: str) -> tuple[list[str], str]:
    """The names in the folder's listing, and the rest of the context.

    Shown the listing, a small model copies names from it where a wildcard is meant, and takes
    wrong ones along. It can still run `ls`.
    """
    place = _PLACE_LINES.match(context)
    if place is None:
        return [], context.strip()
    return [name.rstrip("/") for name in place[1].split(", ")], context[place.end() :].strip()


def _task(text: str, names: list[str]) -> str:
    """Escape the names that have spaces. A small model copies backslashes, but drops quotes."""
    for name in sorted((name for name in names if " " in name), key=len, reverse=True):
        escaped = re.sub(r"[^\w.-]", r"\\\g<0>", name)
        mention = rf"""(?<!\S)(['"`]?){re.escape(name)}\1(?!\w)"""
        text = re.sub(mention, escaped.replace("\\", "\\\\"), text)
    return f"Task: {text}"


def _opening() -> list[Json]:
    messages = [chat_message("system", INSTRUCTIONS)]
    for example in EXAMPLES:
        messages.append(chat_message("user", _task(example.task, [])))
        for command, result in example.steps:
            messages.append(chat_message("assistant", _OPEN + command + _CLOSE))
            messages.append(chat_message("user", f"Result:\n{result}"))
        messages.append(chat_message("assistant", _ANSWER + example.answer))
    return messages


def _command_of(call: ToolCall) -> str:
    return str(arguments_object(call).get("command", "")).strip()


def _spoken(message: AssistantMessage) -> str:
    if message.calls:
        return _OPEN + "\n".join(_command_of(call) for call in message.calls) + _CLOSE
    return _ANSWER + message.text


def _failures_in_a_row(request: ModelRequest) -> int:
    heard = (m for m in reversed(request.messages) if not isinstance(m, AssistantMessage))
    return len(list(takewhile(lambda m: isinstance(m, ToolResult) and m.failed, heard)))


def _commands_to_avoid(request: ModelRequest) -> set[str]:
    """This turn's commands, but for one that failed before another, which may have mended it."""
    commands: dict[str, str] = {}
    succeeded: set[str] = set()
    failed: set[str] = set()
    for message in request.messages:
        match message:
            case UserMessage():
                succeeded, failed = set(), set()
            case AssistantMessage():
                commands = {call.id: _command_of(call) for call in message.calls}
            case ToolResult(failed=True):
                failed.add(commands.get(message.call_id, ""))
            case ToolResult():
                succeeded.add(commands.get(message.call_id, ""))
                failed.clear()
    return succeeded | failed
