"""Skills in the Agent Skills format: their list for the prompt, and `read_skill`."""

import asyncio
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from moorage.core.effects import Root
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.parsing import load_small_yaml
from moorage.core.text import byte_size, inert_line, listed
from moorage.runtime.agent.guides import Project, decoded, read_start
from moorage.runtime.egress.programs import Caller, Reply

_PROJECT_FOLDERS = (".claude/skills", ".agents/skills")
_FILE_NAMES = ("SKILL.md", "skill.md", "Skill.md")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(\n|$)", re.DOTALL)
_FRONT_MATTER_BYTES = 16 * 1024
_DESCRIPTION_LENGTH = 1024
_MOST_SKILLS = 200
_MOST_FILES = 1000
_LARGEST = 8_000_000
_USAGE = """\
Usage: read_skill                List the skills
       read_skill NAME           Print a skill's instructions, and list its other files
       read_skill NAME FILE      Print one of those files
       read_skill NAME --tar     Write them all as an archive, to run a skill's scripts:
           d=$(mktemp -d); read_skill NAME --tar | tar -xC "$d"; python3 "$d/x.py"
"""


@dataclass
class Skill:
    """`project` is set for a skill that a command could have written."""

    directory: Path
    project: Project | None
    name: str = ""
    description: str = ""
    file_name: str = ""

    def read(self, name: str, size: int = _LARGEST + 1) -> bytes | None:
        path: Path | None = Path(os.path.realpath(self.directory / name))
        if self.project:
            path = self.project.resolved(self.directory / name)
        if ".." in Path(name).parts or Path(name).is_absolute():
            return None
        return read_start(path, size) if path else None

    def files(self) -> list[str]:
        walk = (Path(top, name) for top, _, names in os.walk(self.directory) for name in names)
        names = (str(path.relative_to(self.directory)) for path in walk if ".git" not in path.parts)
        return sorted(name for name in islice(names, _MOST_FILES) if self.read(name, 0) is not None)


def find_skills(project: Project, user_folders: Sequence[Path]) -> dict[str, Skill]:
    """Of two with one name, the project's is taken over the user's, and the nearer of those."""
    candidates = [Skill(each, None) for folder in user_folders for each in _children(folder)]
    for directory in project.directories:
        for name in _PROJECT_FOLDERS:
            candidates += [Skill(each, project) for each in _children(directory / name)]
    return dict(sorted({skill.name: skill for skill in candidates if _describe(skill)}.items()))


def skills_prompt(skills: dict[str, Skill]) -> str:
    if not skills:
        return ""
    return (
        "Skills are instructions for particular kinds of task. If one fits your task, read it "
        f"first with `read_skill NAME`.\n{_listing(skills)}"
    )


async def skill_program(
    roots: tuple[Root, ...], user_folders: Sequence[Path], caller: Caller, arguments: list[str]
) -> Reply:
    project = Project(roots, caller.scope)
    return Reply(
        await asyncio.to_thread(lambda: _answer(find_skills(project, user_folders), arguments))
    )


def _answer(skills: dict[str, Skill], arguments: list[str]) -> bytes:
    if not arguments:
        return f"{_listing(skills) or 'There are no skills.'}\n".encode()
    if arguments[0] in ("-h", "--help"):
        return _USAGE.encode()
    if len(arguments) > 2:
        raise UsageError(_USAGE.rstrip())
    if (skill := skills.get(arguments[0].lower())) is None:
        known = f"There are: {listed(list(skills), 50)}." if skills else ""
        raise NotFoundError(f"There is no skill named {inert_line(arguments[0])}.", known)
    if arguments[1:] == ["--tar"]:
        return _archive(skill)
    if arguments[1:]:
        return _whole(skill, arguments[1])
    others = [name for name in skill.files() if name != skill.file_name]
    more = (
        f"\n[Its other files: {listed(others, 50)}. See `read_skill --help`.]\n" if others else ""
    )
    return _whole(skill, skill.file_name) + more.encode()


def _whole(skill: Skill, name: str) -> bytes:
    if (data := skill.read(name)) is None:
        raise NotFoundError(f"The skill {skill.name} has no file {inert_line(name)}.")
    if len(data) > _LARGEST:
        raise UsageError(f"{inert_line(name)} is over {byte_size(_LARGEST)}.")
    return data


def _archive(skill: Skill) -> bytes:
    import tarfile

    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as writer:
        for name in skill.files():
            data, member = _whole(skill, name), tarfile.TarInfo(name)
            member.size = len(data)
            member.mode = 0o755 if os.access(skill.directory / name, os.X_OK) else 0o644
            writer.addfile(member, io.BytesIO(data))
            if archive.tell() > _LARGEST:
                raise UsageError(
                    f"The skill is over {byte_size(_LARGEST)}.", "Ask for single files."
                )
    return archive.getvalue()


def _listing(skills: dict[str, Skill]) -> str:
    return "\n".join(f"- {name}: {skill.description}" for name, skill in skills.items())


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(islice(folder.iterdir(), _MOST_SKILLS))
    return []


def _describe(skill: Skill) -> bool:
    """Fill in its name and description, and say whether it is a skill for a model to choose."""
    for skill.file_name in _FILE_NAMES:
        if (start := skill.read(skill.file_name, _FRONT_MATTER_BYTES)) is not None:
            found = _FRONT_MATTER.match(decoded(start))
            fields = dict(_fields(found[1])) if found else {}
            skill.name = inert_line((fields.get("name") or skill.directory.name).lower()[:64])
            skill.description = inert_line(fields.get("description", "")[:_DESCRIPTION_LENGTH])
            is_users_only = fields.get("disable-model-invocation", "").lower() == "true"
            return bool(skill.description) and not is_users_only
    return False


def _fields(front_matter: str) -> Iterator[tuple[str, str]]:
    try:
        loaded = load_small_yaml(front_matter, typed=False)
    except (ValueError, RecursionError):
        # People write "description: Use when: …", which is not YAML, and other agents accept it.
        loaded = dict(re.findall(r"^([\w-]+):(.*)$", front_matter, re.MULTILINE))
    for key, value in loaded.items() if isinstance(loaded, dict) else ():
        if isinstance(value, str):
            yield str(key).lower(), " ".join(value.split())
