"""Checking steps against the folder, and taking them (WF-18 to WF-25)."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from moorage.core.effects import FOLDER, Entry, Step, is_plain_path, path_label, same_entry
from moorage.core.errors import NotFoundError
from moorage.core.records import new_id
from moorage.core.store import Obstacle

from .blobs import Blobs
from .folder import TYPES, Folder, parent_of


def check(
    folder: Folder, blobs: Blobs, steps: Sequence[Step], since_ns: int | None
) -> list[Obstacle]:
    made = {b"", *(step.path for step in steps if _is_directory(step.after))}
    removed: set[bytes] = set()

    def obstacle(step: Step) -> Obstacle | None:
        path, before, after = step.path, step.before, step.after
        if not _is_ours(step):
            return Obstacle(step, "changed")
        if since_ns is None:
            now = folder.entry(path)
            if same_entry(now, after) or (
                not before and _is_directory(after) and _is_directory(now)
            ):
                return Obstacle(step, "done")
            changed = not same_entry(now, before)
        else:
            changed = bool(folder.status(path)) != bool(before) or folder.touched(path, since_ns)
        parent = parent_of(path)
        if changed or not (before or parent in made or folder.type(parent) == "directory"):
            return Obstacle(step, "changed")
        if not _is_directory(after) and not removed.issuperset(folder.children(path)):
            return Obstacle(step, "occupied")
        if since_ns is None and after and after.digest and after.digest not in blobs.stored:
            return Obstacle(step, "expired")
        if after is None:
            removed.add(path)
        return None

    # Deepest first, so that a directory knows what becomes of the paths in it (WF-21).
    found = {step: obstacle(step) for step in sorted(steps, key=lambda s: s.path, reverse=True)}
    return [each for step in steps if (each := found[step])]


def take(folder: Folder, blobs: Blobs, steps: Sequence[Step], checked_ns: int) -> list[str]:
    """Take every step that can be taken, and return a sentence for each of the others."""
    problems: list[str] = []

    @contextmanager
    def attempt(step: Step) -> Iterator[None]:
        try:
            yield
        except (OSError, NotFoundError) as error:
            problems.append(f"{path_label(step.root, step.path)} was skipped: {error}")

    # Judged before anything is written, since writing touches directories.
    free, spared = [], []
    for step in sorted(steps, key=lambda step: step.path):
        with attempt(step):
            if not _is_ours(step):
                raise NotFoundError("It is not a path of the folder.")
            untouched = folder.status(step.path) and not folder.touched(step.path, checked_ns)
            now = step.before if untouched else folder.entry(step.path)
            if same_entry(now, step.before):
                free.append(step)
            elif not same_entry(now, step.after):
                spared.append(step)
    for step in reversed(free):
        if folder.status(step.path) and not (
            step.after and step.after.type == folder.type(step.path)
        ):
            with attempt(step), _writable_parent(folder, step.path):
                remove = os.rmdir if folder.type(step.path) == "directory" else os.unlink
                remove(folder.locate(step.path))
    for step in free:
        if step.after:
            with attempt(step):
                _write(folder, blobs, step.path, step.after)
    for step in spared:
        problems.append(f"{path_label(step.root, step.path)} changed meanwhile, and was left.")
        if step.after and step.after.digest:
            with attempt(step):
                _write(folder, blobs, step.path + b"." + new_id("new").encode(), step.after)
    return problems


def _write(folder: Folder, blobs: Blobs, path: bytes, entry: Entry) -> None:
    place = folder.locate(path)
    with _writable_parent(folder, path):
        if entry.type == "directory":
            if folder.type(path) != "directory":
                place.mkdir(0o700)
            place.chmod(entry.mode)
            return
        data = blobs.read(entry.digest) if entry.digest else b""
        draft = place.with_name(new_id(".draft"))
        try:
            if entry.type == "symlink":
                os.symlink(data, draft)
            else:
                os.mknod(draft, next(bits for bits in TYPES if TYPES[bits] == entry.type) | 0o600)
                if data:
                    draft.write_bytes(data)
                draft.chmod(entry.mode)
            draft.replace(place)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _writable_parent(folder: Folder, path: bytes) -> Iterator[None]:
    parent = parent_of(path)
    if folder.type(parent) != "directory":
        raise NotFoundError("Its parent is not a directory.")
    place = folder.locate(parent)
    mode = stat.S_IMODE(place.stat().st_mode)
    with ExitStack() as afterwards:
        if not os.access(place, os.W_OK):
            place.chmod(mode | stat.S_IWUSR)
            afterwards.callback(place.chmod, mode)
        yield


def _is_ours(step: Step) -> bool:
    return step.root == FOLDER and is_plain_path(step.path)


def _is_directory(entry: Entry | None) -> bool:
    return entry is not None and entry.type == "directory"
