"""Git's three-way merge, as the judge of ours."""

import subprocess
import tempfile
from pathlib import Path


def git_merge(base, current, incoming, *options):
    """The merged bytes, or `None` for a conflict."""
    with tempfile.TemporaryDirectory() as directory:
        names = {"current": current, "base": base, "incoming": incoming}
        for name, content in names.items():
            Path(directory, name).write_bytes(content)
        command = ["git", "merge-file", "-p", *options, *names]
        done = subprocess.run(command, cwd=directory, capture_output=True, check=False)
    assert done.returncode < 128, done.stderr
    return None if done.returncode else done.stdout
