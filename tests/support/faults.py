"""Failing, or dying at, one system call of an apply, and judging what that leaves."""

import asyncio
import fcntl
import os
import shutil
import signal
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import moorage
from moorage.store import durable
from moorage.store.folder import syscalls
from moorage.store.folder.files import Folder
from tests.support.logs import collect, of_type
from tests.support.trees import snapshot, write

START = {
    "edit": "1",
    "gone": "2",
    "log": "3\n",
    "mode": "4",
    "old": "5",
    "shape": "6",
    "from/a": "7",
    "tree/deep/b": "8",
}
COMMAND = (
    "echo x >edit; rm -r gone tree shape; echo x >>log; chmod 700 mode; mkdir -p new/deep shape; "
    "echo x >new/deep/c; mv old shape/moved; mv from to; ln -s edit link"
)
UNDOABLE = COMMAND.replace("echo x >>log; ", "")  # An append to an open file cannot be undone.
CHANGING = (
    "chmod chown fdatasync fsync ftruncate link mkdir pwrite rename rmdir symlink unlink utime"
)
READING = "dup fstat listdir lstat open pread readlink stat"
_CALLERS = ("/store/folder/", "/store/tree.py", "/store/durable.py", "/store/sqlite/plans.py")


class Calls:
    """Counts the system calls that are made while a change is applied.

    `faults` maps a call's number to an errno, or to a function to call first.
    """

    def __init__(self, faults=(), *, changing_only=False):
        self.faults = dict(faults)
        self.names = []
        self._scans = Counter()
        self._wanted = CHANGING.split() + ([] if changing_only else READING.split())
        self._is_applying = threading.Event()

    @contextmanager
    def watching(self):
        apply = Folder.apply

        async def watched(*arguments):
            self._is_applying.set()
            try:
                return await apply(*arguments)
            finally:
                self._is_applying.clear()

        targets = [(os, name) for name in self._wanted] + [(syscalls, "_call")]
        targets += [(fcntl, "fcntl")] if "open" in self._wanted else []
        with ExitStack() as stack:
            stack.enter_context(patch.object(Folder, "apply", watched))
            for module, name in targets:
                stack.enter_context(patch.object(module, name, self._wrap(getattr(module, name))))
            yield self

    def _wrap(self, real):
        def call(*arguments, **options):
            caller = sys._getframe(1).f_code.co_filename
            is_ours = self._is_applying.is_set() and any(part in caller for part in _CALLERS)
            if is_ours and caller.endswith("/writers.py"):
                # It repeats a few calls for each process on the machine, so only the first count.
                self._scans[line := sys._getframe(1).f_lineno] += 1
                is_ours = self._scans[line] <= 3
            if is_ours:
                self.names.append(real.__name__)
                fault = self.faults.get(len(self.names) - 1)
                if isinstance(fault, int):
                    raise OSError(fault, os.strerror(fault))
                if fault:
                    fault()
            return real(*arguments, **options)

        return call


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Trial:
    """One change in one folder. `kind` is how it is applied: command, approval or undo."""

    def __init__(self, folder, home, kind):
        self.folder, self.home, self.kind = folder, home, kind

    def open(self):
        return moorage.open(self.folder, home=self.home)

    async def prepare(self, workspace):
        """Return the folder as it is before the change."""
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        write(self.folder, START)
        session = await workspace.new_session(mode="ask" if self.kind == "approval" else "trust")
        if self.kind != "command":
            await session.bash(UNDOABLE if self.kind == "undo" else COMMAND)
        return snapshot(self.folder)

    async def apply(self, workspace):
        """Return whether Moorage said that it had applied the change."""
        session = await workspace.session()
        with open(self.folder / "log", "a"), suppress(moorage.MoorageError):
            if self.kind == "undo":
                return bool(await session.undo())
            if self.kind == "command":
                return (await session.bash(COMMAND)).outcome == "applied"
            return (
                await (await workspace.decide(None, approved=True)).result()
            ).outcome == "applied"
        return False

    async def judge(self, workspace, before, after):
        """The folder has all of the change or none, the log says which, and work can go on."""
        session = await workspace.session()
        result = await (await workspace.new_session(mode="trust")).bash("echo next >next")
        assert (result.outcome, (self.folder / "next").read_text()) == ("applied", "next\n")
        (self.folder / "next").unlink()
        events = await collect(session.events())
        if self.kind == "undo":
            is_applied = bool(of_type(events, "effects.undone"))
        else:
            is_applied = "applied" in [each.outcome for each in of_type(events, "effects.reported")]
        assert snapshot(self.folder) == (after if is_applied else before)
        assert not list(self.home.glob("workspaces/*/holding*/*"))
        await session.cancel()
        return is_applied

    async def rehearse(self, workspace, calls):
        """Return the folder before and after the change."""
        before = await self.prepare(workspace)
        with calls.watching():
            await self.apply(workspace)
        return before, snapshot(self.folder)

    def victim(self, faults):
        """For a process of its own, since it may die."""

        async def work():
            async with self.open() as workspace:
                with Calls(faults, changing_only=True).watching():
                    await self.apply(workspace)

        asyncio.run(work())


def flush(path):
    durable.sync_filesystem(str(path))
