"""Ending a plan, at once or after a crash: finishing a committed one, and undoing any other."""

import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from moorage.core.effects import TimeChange
from moorage.core.errors import StoreError
from moorage.core.text import inert_line, listed
from moorage.store.folder import swap
from moorage.store.folder.location import Location
from moorage.store.folder.places import Places, label_of
from moorage.store.folder.plan import STATE, Append, Place, Plan, Put, Take
from moorage.store.folder.sweep import Sweep, append


def finish(location: Location, plan: Plan, *, is_prompt: bool) -> list[str]:
    """Do what follows the commit, and return notes on any trouble, which cannot undo it.

    It `is_prompt` if the process that made the plan is doing this straight away.
    """
    notes = [*_append_all(location, plan.appends, is_prompt)]
    if plan.operations or plan.holdings:
        try:
            notes += _sweep_displaced(location, plan)
        except OSError:
            notes += _sweep_displaced_again(location, plan)
    with Places(location.roots) as places:
        if late := [each for each in plan.times if not _set_time(places, each, is_prompt)]:
            names = [label_of((each.root, each.path)) for each in late]
            notes.append(f"Could not set the modification time of {listed(names)}.")
    if plan.operations or plan.holdings or plan.appends:
        # If this is lost, the plan is finished again, which changes nothing.
        with suppress(OSError, StoreError):
            location.plans.write(b"", synced=False)
    return notes


def roll_back(location: Location, plan: Plan, places: Places, *, is_prompt: bool) -> list[str]:
    """Undo a plan, and return notes on what could not be put back as it was.

    If that `is_prompt`, a save that has come since the swap simply counts as the newer version.
    Otherwise the user may have built on the half-applied change, so both versions are kept.
    """
    (rollback := swap.Rollback(places, plan)).run()
    swap.sync(places, plan)
    superseded = [each for each in plan.displaced if is_prompt and each.place in rollback.overtaken]
    origins = _origins(plan, Put) | _origins(plan, Take) | rollback.overtaken
    with Places(location.paths, writable=True) as sweeping:
        notes = Sweep(sweeping, origins, [*plan.staged, *superseded]).run(_holdings(location, plan))
    location.plans.write(b"", synced=True)
    return notes


def roll_back_afresh(location: Location, plan: Plan) -> list[str]:
    try:
        with Places(location.paths, as_is=True) as places:
            return roll_back(location, plan, places, is_prompt=False)
    except OSError as error:
        folder = inert_line(next(iter(location.roots.values())))
        raise StoreError(
            f"Could not take back a half-applied change in {folder}: {error.strerror}.",
            "Nothing is lost. Fix that, and the next command will take it back.",
        ) from error


def clear_leftovers(location: Location) -> None:
    """With no plan, the holding directory has only what a dead process was still staging."""
    if location.holding and os.listdir(location.holding):
        with Places(location.paths, writable=True) as places:
            Sweep(places, {}, ()).run([(STATE, b"")])


def _holdings(location: Location, plan: Plan) -> list[Place]:
    return [*plan.holdings, *([(STATE, b"")] if location.holding else [])]


def _origins(plan: Plan, kind: type[Put | Take]) -> dict[Place, Place]:
    return {
        each.back if isinstance(each, Put) else each.slot: each.place
        for each in plan.operations
        if isinstance(each, kind)
    }


def _sweep_displaced(location: Location, plan: Plan) -> list[str]:
    with Places(location.paths, writable=True) as places:
        origins = _origins(plan, Take) | _origins(plan, Put)
        return Sweep(places, origins, plan.displaced).run(_holdings(location, plan))


def _sweep_displaced_again(location: Location, plan: Plan) -> list[str]:
    """If it fails twice, what is left stays for the user, so that the workspace goes on working."""
    try:
        return _sweep_displaced(location, plan)
    except OSError as error:
        left = [os.path.join(location.roots[r], os.fsdecode(path)) for r, path in plan.holdings]
        if location.holding and os.listdir(location.holding):
            os.rename(location.holding, kept := f"{location.holding}-{os.urandom(4).hex()}")
            os.mkdir(location.holding, 0o700)
            left.append(kept)
        return [f"Could not remove the old files in {listed(left)}: {error.strerror}."]


def _append_all(location: Location, appends: list[Append], is_first_try: bool) -> Iterator[str]:
    for each in appends:
        try:
            _append(location, each, is_first_try)
        except OSError:
            try:
                _append(location, each, is_first_try=False)
            except OSError as error:
                yield (
                    f"Could not append to {label_of(each.place)}: {error.strerror}. "
                    "`moorage diff` shows the missing text."
                )


def _append(location: Location, each: Append, is_first_try: bool) -> None:
    with Places(location.roots, as_is=True) as places:
        if is_first_try or not _is_appended(places, each):
            append(places, each.place, each.data)


def _is_appended(places: Places, each: Append) -> bool:
    status = places.lstat(each.place)
    if status is None or status.st_size < each.size + len(each.data):
        return False
    with (
        places[each.place[0]].open_file(each.place[1]) as descriptor,
        mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(each.data, each.size) >= 0


def _set_time(places: Places, change: TimeChange, is_prompt: bool) -> bool:
    """A file that has been written since keeps the time of that. The swap wrote to directories."""
    try:
        if (status := places.lstat(place := (change.root, change.path))) is None:
            return True
        is_directory = stat.S_ISDIR(status.st_mode)
        if status.st_mtime_ns == change.before_ns or (is_directory and is_prompt):
            parent, name = places.locate(place)
            times = status.st_atime_ns, change.after_ns
            os.utime(name, ns=times, dir_fd=parent, follow_symlinks=False)
    except OSError:
        return False
    return True
