"""Being the other programs in a folder."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def save_by_rename(path, text):
    (draft := path.with_name(f".{path.name}.{os.urandom(4).hex()}")).write_text(text)
    draft.rename(path)


async def while_running(session, command, edit):
    """Make `edit` on the host after the command has done its work, and before it ends."""
    edits = []

    def on_output(stream, data):
        edits.append(edits or edit())

    return await session.bash(f"{command}; echo now; sleep 0.3", on_output=on_output)


@contextmanager
def python_program(folder, source):
    """A process that runs `source`, and then evaluates each line that the result is called with."""
    loop = f"{source}\nimport sys\nfor line in sys.stdin: print(eval(line), flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", loop], cwd=folder, **pipes) as process:

        def evaluate(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        evaluate.pid = process.pid
        assert evaluate("1") == "1"
        yield evaluate


def with_own_mounts(script, *arguments):
    """Run bash in a mount namespace of its own, where `moorage` is the command."""
    namespaces = ["-m"] if os.geteuid() == 0 else ["-cm", "--keep-caps"]
    prelude = f'moorage() {{ "{sys.executable}" -m moorage "$@"; }}\n'
    command = ["unshare", *namespaces, "bash", "-c", prelude + script, "bash", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)
