"""Run the commands and file operations of a pydantic-ai agent as Moorage transactions.

python examples/pydantic_ai_backend.py FOLDER openai:gpt-5 "Add a test for parse()"
"""

import asyncio
import shlex
import sys
from collections.abc import Mapping

from pydantic_ai import Agent, RunContext
from pydantic_ai.workspaces import (
    CommandResult,
    WorkspaceCommand,
    WorkspaceError,
    WorkspaceRef,
    WorkspaceTimeoutError,
)

import moorage


class MoorageBackend:
    """pydantic-ai builds its file operations from `run`."""

    def __init__(self, workspace: moorage.Workspace, session: moorage.Session) -> None:
        self._workspace, self._session = workspace, session
        self.ref = WorkspaceRef(provider="moorage", id=session.id)

    async def working_dir(self) -> str:
        return str(self._workspace.folder)

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("Give a string with shell=True, or else a list of words.")
        words = ["sh", "-c", command] if isinstance(command, str) else command
        # A child process keeps its `cd` and its variables from carrying over in the session.
        script = shlex.join(["env", *(f"{k}={v}" for k, v in (env or {}).items()), *words])
        raw = {"stdout": bytearray(), "stderr": bytearray()}
        result = await self._session.bash(
            script, timeout=timeout, on_output=lambda stream, data: raw[stream].extend(data)
        )
        output = {stream: data.decode(errors="replace") for stream, data in raw.items()}
        if result.status == "timed_out":
            raise WorkspaceTimeoutError("The command ran out of time.", **output)
        if result.outcome not in ("unchanged", "applied") or result.exit_code is None:
            raise WorkspaceError(f"The changes of {result.id} were not applied: {result.outcome}.")
        return CommandResult(exit_code=result.exit_code, **output)


async def bash(context: RunContext[None], command: str) -> str:
    """Run a shell command in the project."""
    try:
        result = await context.workspace.run(command, shell=True)
    except WorkspaceError as error:
        return str(error)
    return f"exit code {result.exit_code}\n{result.stdout}{result.stderr}"


async def main(folder: str, model: str, task: str) -> None:
    async with moorage.open(folder) as workspace:
        backend = MoorageBackend(workspace, await workspace.new_session(title=task))
        print((await Agent(model, tools=[bash]).run(task, workspace=backend)).output)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) == 4 else __doc__)
