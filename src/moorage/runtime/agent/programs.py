"""The programs that a model has in the sandbox for its own work. Each loads when first called."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from moorage.core.effects import Root
from moorage.runtime.egress.programs import Caller, Program, Reply


def agent_programs(roots: tuple[Root, ...], skill_folders: Sequence[Path]) -> dict[str, Program]:
    # The system's programs come first on PATH, and it may have an `edit` and a `skill`.
    return {
        "edit_file": _lazy("editing.programs", "edit"),
        "apply_patch": _lazy("editing.programs", "apply_patch"),
        "view_image": _lazy("view_image", "view_image"),
        "read_skill": _lazy("skills", "skill_program", roots, skill_folders),
    }


def _lazy(module: str, name: str, *leading: object) -> Program:
    async def run(caller: Caller, arguments: list[str]) -> Reply:
        program: Program = partial(
            getattr(import_module(f"{__package__}.{module}"), name), *leading
        )
        return await program(caller, arguments)

    return run
