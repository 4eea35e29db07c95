"""Making and reading the small folders that cases work in."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

Picture = dict[bytes, tuple[str, bytes]]


def plant(folder: Path, files: Mapping[str, str]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        (folder / name).chmod(0o644)


def picture(folder: Path) -> Picture:
    """Each path below `folder`: its type and mode as `ls` writes them, and its bytes or target."""
    found: Picture = {}
    for directory, directories, files in os.walk(bytes(folder)):
        for path in (os.path.join(directory, name) for name in (*directories, *files)):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else b""
            if stat.S_ISREG(mode):
                content = Path(os.fsdecode(path)).read_bytes()
            found[os.path.relpath(path, bytes(folder))] = (stat.filemode(mode), content)
    return found
