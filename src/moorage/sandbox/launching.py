"""Starting one of the processes in `native`, and saying why it ended early."""

import os
import sys

from moorage.core.text import inert_line

_START = "import sys; sys.path.append(sys.argv.pop(1)); from native.%s.main import main; main()"


def command_line(program: str, *arguments: object) -> list[str]:
    here = os.path.dirname(os.path.abspath(__file__))
    return [sys.executable, "-I", "-S", "-c", _START % program, here, *map(str, arguments)]


def bare_environment() -> dict[str, str]:
    """What Python may need in order to start, and none of the user's secrets."""
    return {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}


def unexpected_end(complaints: bytes) -> str:
    """The cause for an error, with the last line of the process's standard error."""
    lines = complaints.decode(errors="replace").splitlines()
    last_words = f" ({inert_line(lines[-1])})" if lines else ""
    return f"The sandbox ended unexpectedly{last_words}."
