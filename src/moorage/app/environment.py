"""What `--env`, `--show` and `[environment]` come to on this machine."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from moorage.core.errors import UsageError
from moorage.core.progress import Progress, ProgressSink, ignore_progress
from moorage.core.sandbox import SandboxSpec
from moorage.core.settings import Settings, is_reserved
from moorage.core.text import inert_line
from moorage.sandbox.paths import is_within, touches, within_any
from moorage.store.roots import borrowed_objects, roots_of
from moorage.store.sqlite.catalog import SqliteCatalog

# The sandbox has its own of these, which a shown path must not cover.
_OWN = ("/tmp", "/var/tmp", "/run/bin", "/home/sandbox", "/etc")
_KERNEL = ("/proc", "/sys", "/dev")


def passed_variables(
    entries: Sequence[str], environ: Mapping[str, str], on_progress: ProgressSink
) -> dict[str, str]:
    variables: dict[str, str] = {}
    for entry in entries:
        name, is_given, value = entry.partition("=")
        if name.endswith("*"):
            names = [each for each in environ if each.startswith(name[:-1])]
            variables |= {each: environ[each] for each in names if not is_reserved(each)}
        elif is_given or name in environ:
            variables[name] = value if is_given else environ[name]
        else:
            on_progress(Progress(f"{name} is not set here, so commands do not get it."))
    return variables


def shown_paths(
    entries: Sequence[str], roots: Sequence[str], hidden: Sequence[str], on_progress: ProgressSink
) -> tuple[str, ...]:
    shown = []
    for entry in entries:
        path = "/" + os.path.normpath(os.path.join(roots[0], os.path.expanduser(entry))).lstrip("/")
        real, name = os.path.realpath(path), inert_line(path)
        if within_any(real, roots):
            continue
        if touches(path, roots):
            raise UsageError(
                f"{name} cannot be shown, because it leads through a link in the folder, which a "
                "command could change.",
                f"If it is the place that you mean, show {inert_line(real)}.",
            )
        if within_any(real, hidden):
            raise UsageError(f"{name} cannot be shown, because it is Moorage's own state.")
        if within_any(real, _KERNEL) or any(is_within(own, real) for own in _OWN):
            raise UsageError(
                f"{name} cannot be shown, because the sandbox has its own.",
                "Name just the file or folder that commands need.",
            )
        if os.path.isdir(real) or os.path.isfile(real):
            shown.append(path)
        else:
            on_progress(Progress(f"{name} is not a file or a folder here, so it is not shown."))
    return tuple(shown)


def trial_spec(folder: Path, home: Path, settings: Settings, scratch: str) -> SandboxSpec:
    """The sandbox that a folder's commands would get, without making a workspace for it."""
    manifest = SqliteCatalog(home).manifest_for(folder)
    roots, asked, hidden = roots_of(home, manifest), settings.environment, (str(home),)
    shown = shown_paths(asked.paths, [root.path for root in roots], hidden, ignore_progress)
    variables = passed_variables(asked.variables, os.environ, ignore_progress)
    shown += borrowed_objects(manifest)
    return SandboxSpec(roots, scratch, hidden, variables=variables, shown=shown)
