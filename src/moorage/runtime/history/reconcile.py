"""Fitting recorded steps to the files as they are now, which others may have changed since."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.core.effects import FOLDER, Entry, Step, path_label, same_entry
from moorage.core.errors import NotFoundError
from moorage.core.file_conflict import FileConflict
from moorage.core.git_paths import git_path
from moorage.core.renames import move_sources
from moorage.core.store import BlobBatch, NotAppliedError, Obstacle, WorkspaceStore
from moorage.core.text import inert_line, listed
from moorage.core.text_merge import Keep
from moorage.runtime.applier import applier_of
from moorage.runtime.history.file_merge import FileMerger, Unmergeable
from moorage.runtime.history.journal import Place, place_of, repository_of, upwards
from moorage.runtime.history.stored_steps import is_built
from moorage.runtime.path_kinds import OFTEN_OUTPUT, is_cache
from moorage.runtime.policy.build_output import FindOutput

Chains = Mapping[Place, Sequence[Step]]
"""For each path, the steps to take in order. Between two of them, someone else changed the path."""

_SMALLEST_PAGE = 512


class Fitted(NamedTuple):
    """`left` names the paths that stay as they are, and `merged` those that keep others' edits."""

    steps: list[Step]
    left: tuple[str, ...]
    merged: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"Merged with other edits: {listed([*self.merged])}.",) if self.merged else ()


def chains_of(steps: Iterable[Step]) -> dict[Place, list[Step]]:
    """Join each step to the one before it where nothing came between, and drop what cancels out."""
    chains: dict[Place, list[Step]] = {}
    for step in steps:
        chain = chains.setdefault(place_of(step), [])
        if chain and (same_entry(chain[-1].after, step.before) or _is_rewritten_freely(step)):
            step = replace(step, before=chain.pop().before)
        if not same_entry(step.before, step.after):
            chain.append(step)
    return {place: chain for place, chain in chains.items() if chain}


def net_steps(chains: Chains) -> list[Step]:
    return [Step(*place, chain[0].before, chain[-1].after) for place, chain in chains.items()]


def _is_rewritten_freely(step: Step) -> bool:
    # The repository's fingerprint judges the index, which `git status` rewrites.
    git = git_path(step.root, step.path)
    return git.is_index if git else is_cache(step.path)


class Reconciler:
    """Use it once. A directory that has gained files stays if it `may_leave_folders`."""

    def __init__(
        self,
        store: WorkspaceStore,
        find_output: FindOutput,
        blobs: BlobBatch,
        keep: Keep | None,
        *,
        may_leave_folders: bool,
    ) -> None:
        self._store = store
        self._applier = applier_of(store)
        self._find_output = find_output
        self._blobs = blobs
        self._keep = keep
        self._may_leave_folders = may_leave_folders or keep is not None
        self._steps: dict[Place, Step] = {}
        self._left: set[Place] = set()
        self._merged: set[Place] = set()
        self._blocked: dict[Place, Obstacle] = {}
        self._conflicts: dict[Place, FileConflict] = {}

    async def fit(
        self, chains: Chains, raced: Collection[str] = (), *, adds_parents: bool = False
    ) -> Fitted:
        """Or raise `NotAppliedError`. See `EffectsReported` for the paths that were `raced`.

        If it `adds_parents`, a directory that has gone is no obstacle to a new file in it.
        """
        self._steps = {place_of(step): step for step in net_steps(chains)}
        racing = {place for place in chains if path_label(*place) in raced} if raced else set()
        unsure = racing | {place for place, chain in chains.items() if len(chain) > 1}
        found = await self._review(s for p, s in self._steps.items() if p not in unsure)
        found = [
            *found,
            *await self._behind_their_logs({place_of(each.step) for each in found} | unsure),
        ]
        if found or unsure:
            troubled = {place_of(o.step): o for o in found if o.kind not in ("done", "occupied")}
            troubled |= {place: Obstacle(self._steps[place], "changed") for place in unsure}
            await self._leave_output(troubled)
            await self._follow_moves(troubled, unsure)
            await self._merge(troubled, chains, racing)
            await self._leave_guessed_output()
            if adds_parents or self._keep == "incoming":
                await self._add_parents()
            await self._settle()
        return Fitted([*self._steps.values()], _labels(self._left), _labels(self._merged))

    async def _review(self, steps: Iterable[Step]) -> list[Obstacle]:
        return await self._applier.review([*steps], None, self._blobs.held)

    async def _behind_their_logs(self, troubled: Collection[Place]) -> list[Obstacle]:
        """A SQLite database's newest commits may be in its log alone, as after a crash. SQLite
        would replay them over any other version of the database, and so corrupt it."""
        found = []
        for place, step in self._steps.items():
            log = replace(step, path=step.path + b"-wal")
            if place in troubled or place_of(log) in self._steps or not _may_be_database(step):
                continue
            entry = await self._current(log)
            if entry and entry.size and step.before and entry.mtime_ns > step.before.mtime_ns:
                name = inert_line(path_label(*place))
                reason = f"{name} has newer changes in {name}-wal. Open and close it with SQLite."
                found.append(Obstacle(step, "changed", reason))
        return found

    def _leave(self, places: Iterable[Place]) -> None:
        for place in [*places]:
            self._left.add(place)
            for table in (self._steps, self._blocked, self._conflicts):
                table.pop(place, None)

    async def _leave_output(self, troubled: Collection[Place]) -> None:
        """A build's folder stays whole, since half of one build and half of another is no use."""
        self._leave(place for place in troubled if is_cache(place[1]))
        paths = [path for root, path in troubled if root == FOLDER and not is_cache(path)]
        if tops := paths and await self._find_output({e for path in paths for e in upwards(path)}):
            ours = (path for root, path in self._steps if root == FOLDER)
            below = [path for path in ours if not tops.isdisjoint(upwards(path))]
            for path in await self._find_output(below):
                del self._steps[FOLDER, path]
                self._left.add((FOLDER, min(tops.intersection(upwards(path)), key=len)))

    async def _leave_guessed_output(self) -> None:
        """Leaving a file loses nothing, so a guess will do for a program that cannot be merged."""
        built = [
            place
            for place, obstacle in self._blocked.items()
            if not self._has_overlaps(place) and await _is_guessed_output(self._store, obstacle)
        ]
        folders = {each for _, path in built for each in upwards(path) if _is_often_output(each)}
        self._leave(built)
        self._leave(place for place in self._blocked if not folders.isdisjoint(upwards(place[1])))

    def _has_overlaps(self, place: Place) -> bool:
        return place in self._conflicts and self._conflicts[place].sides[0].line is not None

    async def _follow_moves(self, troubled: dict[Place, Obstacle], unsure: set[Place]) -> None:
        """A file that was edited since is moved as it is now."""
        for target, source in move_sources(sorted(self._steps.values(), key=place_of)).items():
            origin, arrival = place_of(source), self._steps[target]
            # A store need not have kept the content of a file that was only moved.
            is_blocked = target in troubled and troubled[target].kind != "expired"
            if origin not in troubled or origin in unsure or is_blocked or source.after:
                continue
            current = await self._current(source) if _can_merge(troubled[origin]) else None
            if current and source.before and arrival.after and current.type == arrival.after.type:
                mode = arrival.after.mode if current.mode == source.before.mode else current.mode
                self._steps[origin] = replace(source, before=current)
                self._steps[target] = replace(arrival, after=replace(current, mode=mode))
                self._merged.add(target)
                del troubled[origin]
                troubled.pop(target, None)

    async def _current(self, step: Step) -> Entry | None:
        try:
            return await self._store.capture(step.path, self._blobs)
        except NotFoundError as error:
            raise NotAppliedError([Obstacle(step, "changed", str(error))]) from error

    async def _merge(
        self, troubled: Mapping[Place, Obstacle], chains: Chains, racing: set[Place]
    ) -> None:
        now_ns = (await self._applier.now()).times_ns[FOLDER] + 1
        merger = FileMerger(self._store, self._blobs, self._keep, now_ns)
        for place, obstacle in troubled.items():
            if place not in self._steps:
                continue
            if self._keep and obstacle.kind == "changed" and (repository := repository_of(place)):
                for each in [each for each in self._steps if repository_of(each) == repository]:
                    del self._steps[each]
                self._left.add(repository)
            elif _can_merge(obstacle):
                await self._merge_path(merger, obstacle, chains[place], place in racing)
            else:
                self._blocked[place] = obstacle

    async def _merge_path(
        self, merger: FileMerger, obstacle: Obstacle, chain: Sequence[Step], is_raced: bool
    ) -> None:
        place = place_of(obstacle.step)
        result = current = await self._current(obstacle.step)
        try:
            for step in chain:
                result = await merger.merged(step, result, is_raced=is_raced)
        except Unmergeable as error:
            self._blocked[place], self._conflicts[place] = obstacle, error.conflict
        except NotFoundError:
            self._blocked[place] = Obstacle(obstacle.step, "expired")
        else:
            is_as_recorded = same_entry(result, obstacle.step.after)
            if not same_entry(result, current):
                self._steps[place] = Step(*place, current, result)
                self._merged.update([] if is_as_recorded else [place])
            elif self._keep == "current" and not is_as_recorded:
                self._leave([place])
            else:
                del self._steps[place]

    async def _settle(self) -> None:
        """Drop the steps that may be skipped, until the rest can all be taken."""
        while not self._blocked and (obstacles := await self._review(self._steps.values())):
            for obstacle in obstacles:
                if obstacle.kind == "done":
                    del self._steps[place_of(obstacle.step)]
                elif self._can_leave(obstacle):
                    self._leave([place_of(obstacle.step)])
                else:
                    self._blocked[place_of(obstacle.step)] = obstacle
        if self._blocked:
            error = NotAppliedError([*self._blocked.values()])
            error.files = tuple(self._conflicts[place] for place in sorted(self._conflicts))
            raise error

    def _can_leave(self, obstacle: Obstacle) -> bool:
        if obstacle.kind == "occupied" and obstacle.step.after is None and self._may_leave_folders:
            return True
        is_in_the_way = obstacle.kind in ("changed", "occupied")
        return is_cache(obstacle.step.path) or (is_in_the_way and self._keep == "current")

    async def _add_parents(self) -> None:
        """Make again the directories that new files belong in, if those have gone."""
        new = [step for step in self._steps.values() if step.before is None and _can_merge_at(step)]
        for path in {each for step in new for each in upwards(step.path)}:
            step = Step(FOLDER, path, None, Entry("directory", 0o755))
            if (FOLDER, path) not in self._steps and not await self._current(step):
                self._steps[FOLDER, path] = step


def _may_be_database(step: Step) -> bool:
    """Whether the step rewrites a file of whole pages. Few other files pass, so few are checked."""
    if not (step.root == FOLDER and step.before and step.after):
        return False
    is_paged = step.before.size > 0 and step.before.size % _SMALLEST_PAGE == 0
    return is_paged and step.before.type == "file" and step.before.digest != step.after.digest


def _can_merge(obstacle: Obstacle) -> bool:
    return obstacle.kind == "changed" and not obstacle.reason and _can_merge_at(obstacle.step)


def _can_merge_at(step: Step) -> bool:
    """Git's own files are never merged or overwritten."""
    return git_path(step.root, step.path) is None


async def _is_guessed_output(store: WorkspaceStore, obstacle: Obstacle) -> bool:
    step = obstacle.step
    return await is_built(store, step) or await is_built(store, step.reversed())


def _is_often_output(path: bytes) -> bool:
    return path.rpartition(b"/")[2] in OFTEN_OUTPUT - {b"bin"}


def _labels(places: Iterable[Place]) -> tuple[str, ...]:
    return tuple(sorted(path_label(*place).rstrip("/") for place in places))
