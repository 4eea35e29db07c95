"""Random commands, outside edits, undos, restores and partial approvals, against a model.

The model keeps whole files in a dictionary, and merges with `git merge-file`.
"""

import itertools
import random
import shutil
from contextlib import nullcontext

import pytest

from moorage.core.errors import ConflictError, StateError
from tests.support.history import applied_patch, turn_of
from tests.support.merging import git_merge
from tests.support.trees import write

NAMES = ("a", "b", "c", "d")


class Overlap(Exception):
    pass


def merged(base, current, incoming):
    if current in (base, incoming):
        return incoming
    if None in (base, current, incoming) or (text := git_merge(base, current, incoming)) is None:
        raise Overlap
    return text


def difference(before, after):
    pairs = {name: (before.get(name), after.get(name)) for name in NAMES}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def reverse(steps):
    return {name: (after, before) for name, (before, after) in steps.items()}


def read(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class History:
    def __init__(self, folder, workspace, seed):
        self.folder, self.workspace, self.random = folder, workspace, random.Random(seed)
        self.numbers = itertools.count()
        self.files = {name: b"".join(self.line(b"start") for _ in range(24)) for name in NAMES[:3]}
        self.mine = []
        self.turns = {}  # For each, its steps that are in effect, and how long the log then was.
        self.log, self.undos, self.seen = [], [], set()
        write(folder, self.files)

    def line(self, author):
        return b"%s %d\n" % (author, next(self.numbers))

    def edited(self, text):
        """Commands leave the user's lines alone, so that a lost one is a fault."""
        lines = (text or b"").splitlines(keepends=True)
        if lines and b"user" not in text and self.random.random() < 0.1:
            return None
        at = self.random.randint(0, len(lines))
        removed = self.random.randint(0, 1) if b"user" not in b"".join(lines[at : at + 1]) else 0
        lines[at : at + removed] = [self.line(b"agent")]
        return b"".join(lines)

    def command(self):
        names = self.random.sample(NAMES, self.random.randint(1, 3))
        steps = {name: (self.files.get(name), self.edited(self.files.get(name))) for name in names}
        return steps, "; ".join(
            f"rm {name}" if after is None else f"printf %s '{after.decode()}' >{name}"
            for name, (_, after) in steps.items()
        )

    def outcome(self, *runs):
        """The files after these runs of steps, or `None` for a conflict."""
        files = dict(self.files)
        for name in NAMES:
            chain = []
            for before, after in (steps[name] for steps in runs if name in steps):
                start = chain.pop()[0] if chain and chain[-1][1] == before else before
                chain += [(start, after)] if start != after else []
            try:
                for before, after in chain:
                    files[name] = merged(before, files.get(name), after)
            except Overlap:
                self.seen.add("conflict")
                return None
            self.seen |= {"merge"} if chain and files[name] != chain[-1][1] else set()
        return {name: text for name, text in files.items() if text is not None}

    def record(self, files):
        self.log.append(steps := difference(self.files, files))
        self.files = files
        return dict(steps)

    async def edit_outside(self):
        name = self.random.choice(sorted(self.files) or NAMES)
        lines = self.files.get(name, b"").splitlines(keepends=True)
        self.mine.append(self.line(b"user"))
        lines.insert(self.random.randint(0, len(lines)), self.mine[-1])
        self.files = self.files | {name: b"".join(lines)}
        write(self.folder, {name: self.files[name]})

    async def run(self):
        steps, text = self.command()
        turn = await turn_of(await self.workspace.new_session(mode="trust"), text)
        self.turns[turn] = self.record(self.outcome(steps)), len(self.log)

    async def approve(self):
        steps, text = self.command()
        turn = await turn_of(await self.workspace.new_session(mode="ask"), text)
        await self.edit_outside()
        only = self.random.sample(sorted(steps), self.random.randint(1, len(steps)))
        files = self.outcome({name: steps[name] for name in only})
        result = await (await self.workspace.decide(None, approved=True, only=only)).result()
        assert result.outcome == ("conflict" if files is None else "applied")
        self.turns[turn] = ({} if files is None else self.record(files)), len(self.log)
        return result.changes if files else None

    async def undo(self):
        if not (standing := [turn for turn, (steps, _) in self.turns.items() if steps]):
            return None
        steps, _ = self.turns[turn := self.random.choice(standing)]
        only = self.random.choice([None, [self.random.choice(sorted(steps))]])
        chosen = {name: steps[name] for name in only or steps}
        files = self.outcome(reverse(chosen))
        if files is not None and difference(self.files, files).keys() != chosen.keys():
            return None  # A restore has already taken some of it back.
        with pytest.raises(ConflictError) if files is None else nullcontext():
            undone = await self.workspace.undo(turn, only=only)
            self.undos.append((turn, self.record(files)))
            for name in chosen:
                del steps[name]
            return undone.changes

    async def redo(self):
        if not self.undos:
            return None
        turn, steps = self.undos[-1]
        files = self.outcome(reverse(steps))
        if files is not None and difference(self.files, files).keys() != steps.keys():
            return None
        with pytest.raises(ConflictError) if files is None else nullcontext():
            redone = await self.workspace.redo()
            self.turns[turn][0].update(self.record(files))
            self.undos.pop()
            return redone.changes

    async def restore(self):
        _, length = self.turns[turn := self.random.choice([*self.turns])]
        files = self.outcome(*map(reverse, self.log[length:][::-1]))
        error = ConflictError if files is None else StateError if files == self.files else None
        with pytest.raises(error) if error else nullcontext():
            revision = await self.workspace.restore(turn)
            self.turns[revision.turn] = self.record(files), len(self.log)
            return revision.changes


async def check_history(folder, workspace, seed, length):
    history = History(folder, workspace, seed)
    await history.run()
    actions = ["run", "run", "edit_outside", "approve", "undo", "undo", "redo", "restore"]
    for action in history.random.choices(actions, k=length):
        entries = len(history.log)
        changes = await getattr(history, action)()
        assert read(folder) == history.files
        assert all(line in b"".join(history.files.values()) for line in history.mine)
        if len(history.log) > entries:
            history.seen.add(action)
            before = history.files | {name: pair[0] for name, pair in history.log[-1].items()}
            (copy := folder.with_name("copy")).mkdir()
            write(copy, {name: text for name, text in before.items() if text is not None})
            changes = changes or await workspace.changes([*history.turns][-1])
            await applied_patch(workspace, changes, copy)
            assert read(copy) == history.files
            shutil.rmtree(copy)
    assert not (await workspace.maintenance.fsck()).problems
    return history.seen


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
async def test_the_folder_follows_the_model(folder, workspace, seed):
    seen = await check_history(folder, workspace, seed, 70)
    assert seen >= {"approve", "undo", "redo", "restore", "merge", "conflict"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, 23))
async def test_the_folder_follows_the_model_in_many_histories(folder, workspace, seed):
    await check_history(folder, workspace, seed, 40)
