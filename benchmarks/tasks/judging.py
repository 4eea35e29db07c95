"""A task, and the judge that compares a folder with what the task should leave."""

import os
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Check = Callable[[Path], bool]


@dataclass(frozen=True)
class Task:
    """`after` maps each path that must change to its text, a check, or `None` if it must go.

    Every other file must stay as it was, and no other may appear.
    """

    name: str
    prompt: str
    before: Mapping[str, str]
    after: Mapping[str, str | Check | None]
    reference: str

    def prepare(self, folder: Path) -> None:
        for name, text in self.before.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def faults(self, folder: Path) -> list[str]:
        wanted = {**self.before, **self.after}
        present = {str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_dir()}
        faults = [f"{name} should not exist" for name in sorted(present - wanted.keys())]
        for name, expected in wanted.items():
            path = folder / name
            if expected is None:
                if os.path.lexists(path):
                    faults.append(f"{name} is still there")
            elif not path.exists():
                faults.append(f"{name} is missing")
            elif not (has_text(expected) if isinstance(expected, str) else expected)(path):
                faults.append(f"{name} is wrong")
        return faults


def _read(path: Path) -> str | None:
    return path.read_text(errors="replace") if path.is_file() else None


def has_text(text: str) -> Check:
    """The final line feed is optional."""
    return lambda path: _read(path) in (text, f"{text}\n", text.removesuffix("\n"))


def starts_with_number(number: int) -> Check:
    return lambda path: (_read(path) or "").split()[:1] == [str(number)]


def lists(*names: str) -> Check:
    """These names in any order, with or without a leading `./`."""
    return lambda path: (
        sorted(name.removeprefix("./") for name in (_read(path) or "").split()) == sorted(names)
    )


def is_directory(path: Path) -> bool:
    return path.is_dir()


def has_mode(mask: int, bits: int) -> Check:
    return lambda path: path.stat().st_mode & mask == bits


def links_to(name: str) -> Check:
    return lambda path: path.is_symlink() and path.resolve() == (path.parent / name).resolve()


def archives(*names: str) -> Check:
    def check(path: Path) -> bool:
        try:
            with tarfile.open(path, "r:gz") as archive:
                found = [Path(member.name).name for member in archive if member.isfile()]
        except (tarfile.TarError, OSError):
            return False
        return sorted(found) == sorted(names)

    return check
