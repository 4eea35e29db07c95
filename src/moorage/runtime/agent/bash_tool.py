"""The model's one tool, and reading its calls."""

import msgspec
from msgspec import Struct

from moorage.core.errors import UsageError
from moorage.core.model import ToolCall, ToolSpec
from moorage.core.settings import Limits
from moorage.runtime.transaction.execution import Command

BASH = ToolSpec(
    name="bash",
    description=(
        "Run a bash script in the user's folder, inside a sandbox. The result gives its exit "
        "code, its output, and the files that it changed."
    ),
    parameters={
        "type": "object",
        "properties": {
            "command": {"type": "string", "description": "The script. It may have many lines."},
            "timeout": {"type": "number", "description": "Seconds to allow, for a slow command."},
            "background": {
                "type": "boolean",
                "description": (
                    "Keep it running as a job, as for a server. Later commands reach it on "
                    "localhost, and can run `job list`, `job log N` and `job stop N`. "
                    "`publish PORT` lets the user open it in their browser."
                ),
            },
        },
        "required": ["command"],
    },
)


class _Arguments(Struct):
    command: str
    timeout: float | None = None
    background: bool | None = None


def read_call(call: ToolCall, limits: Limits) -> Command:
    """Raises `UsageError`, worded for the model, unless the call is whole and well formed."""
    if call.name != BASH.name:
        raise UsageError(f"There is no tool named {call.name[:80]!r}.", "The only tool is bash.")
    try:
        arguments = msgspec.json.decode(call.arguments, type=_Arguments, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(
            f"The arguments are not valid: {error}.",
            'Send one JSON object, such as {"command": "ls"}.',
        ) from error
    if not arguments.command.strip():
        raise UsageError("The command is empty.")
    timeout = allowed_timeout(arguments.timeout or limits.timeout, limits)
    return Command(arguments.command, timeout, call.id, background=bool(arguments.background))


def allowed_timeout(wanted: float, limits: Limits) -> float:
    return min(wanted, max(limits.max_timeout, limits.timeout))
