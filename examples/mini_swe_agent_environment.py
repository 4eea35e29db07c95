"""Run the commands of mini-swe-agent as Moorage transactions, in the current folder.

PYTHONPATH=examples mini --environment-class mini_swe_agent_environment.MoorageEnvironment
"""

import asyncio
import atexit
from typing import Any

from minisweagent.environments.local import LocalEnvironment

import moorage


class MoorageEnvironment(LocalEnvironment):
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._run = asyncio.Runner().run
        opening = moorage.open(self.config.cwd or ".")
        workspace = self._run(opening.__aenter__())
        atexit.register(lambda: self._run(opening.__aexit__(None, None, None)))
        self._session = self._run(workspace.new_session(title="mini-swe-agent"))

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None
    ) -> dict[str, Any]:
        # The agent is told that each command has a new shell, so give it a subshell.
        command = f"(\n{action.get('command') or ':'}\n) 2>&1"
        result = self._run(self._session.bash(command, timeout=timeout or self.config.timeout))
        problem = ""
        if result.outcome not in ("unchanged", "applied") or result.status != "exited":
            problem = f"No change was applied. Status: {result.status}. Changes: {result.outcome}."
        output = {
            "output": result.stdout + result.stderr,
            "returncode": -1 if problem else result.exit_code,
            "exception_info": problem,
        }
        self._check_finished(output)
        return output
