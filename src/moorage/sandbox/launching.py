"""Starting one of the processes in `native`."""

import os
import sys

_START = "import sys; sys.path.append(sys.argv.pop(1)); from native.%s.main import main; main()"


def command_line(program: str, *arguments: object) -> list[str]:
    here = os.path.dirname(os.path.abspath(__file__))
    return [sys.executable, "-I", "-S", "-c", _START % program, here, *map(str, arguments)]


def bare_environment() -> dict[str, str]:
    """What Python may need in order to start, and none of the user's secrets."""
    return {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
