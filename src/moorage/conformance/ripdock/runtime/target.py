"""The Runtime under test: where it is, and what only its operator can do."""

import asyncio
import shlex
import ssl
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from moorage.conformance.engine.failures import SubjectUnusable
from moorage.core.errors import UsageError

# Each hook, and the placeholders that its command may use.
HOOKS = {
    "approve": ("device",),
    "reject": ("device",),
    "revoke": ("device",),
    "scopes": ("device", "scopes"),
    "code": (),
    "lifetime": ("name", "seconds"),
    "restart": (),
    "logs": (),
    "initiate": ("conversation",),
    "rename": (),
    "disabled-agent": (),
    "action": (),
}

_MOST_OUTPUT = 256 << 20

Hook = Callable[..., Awaitable[str]]


@dataclass
class Target:
    """`prompts` are messages that make the agent do what a case needs."""

    url: str
    tls: ssl.SSLContext
    hooks: Mapping[str, Hook]
    prompts: Mapping[str, str]
    secrets: set[str] = field(default_factory=set)  # Of the whole run, to look for in the logs.

    @property
    def available(self) -> list[str]:
        return [*self.hooks, *(f"prompt:{name}" for name in self.prompts)]


def command_hook(name: str, command: str) -> Hook:
    """No shell is involved. A word that is just `{scopes}` becomes one word for each scope."""
    if name not in HOOKS:
        raise UsageError(f"There is no hook {name}.", f"Choose from {', '.join(HOOKS)}.")
    try:
        template = shlex.split(command)
        _ = template[0]
    except (ValueError, IndexError):
        raise UsageError(f"The hook {name} needs a command, with its quotes closed.") from None

    async def run(**values: str) -> str:
        words = []
        for word in template:
            is_list = word == "{scopes}"
            for placeholder, value in values.items():
                word = word.replace(f"{{{placeholder}}}", value)
            words += word.split() if is_list else [word]
        # Files, not pipes: a Runtime that `restart` leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                process = await asyncio.create_subprocess_exec(
                    *words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
                )
            except OSError as error:
                raise SubjectUnusable(f"Cannot start the hook {name}: {error.strerror}.") from None
            try:
                status = await process.wait()
            finally:
                if process.returncode is None:
                    process.kill()
            (source := errors if status else output).seek(0)
            text = source.read(_MOST_OUTPUT).decode(errors="replace")
        if status:
            raise SubjectUnusable(f"The hook {name} exited with {status}: {text[-500:].strip()}")
        return text

    return run
