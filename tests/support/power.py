"""Cutting the power to real filesystems on loop devices, around each flush of an apply.

The kernel's shutdown call drops all that a filesystem has not yet written to its device. Run this
as root in a mount namespace: `python -m tests.support.power DIRECTORY KIND DISKS [FILESYSTEM]`.
"""

import asyncio
import fcntl
import itertools
import multiprocessing
import os
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.support.faults import Calls, Trial, die, flush

_SHUTDOWN, _WITHOUT_FLUSHING = 0x8004587D, 2


def cut(mounts, flushed):
    """Those that are `flushed` happened to write everything just before."""
    for mount in flushed:
        flush(mount)
    for mount in mounts:
        fcntl.ioctl(os.open(mount, os.O_RDONLY), _SHUTDOWN, struct.pack("I", _WITHOUT_FLUSHING))
    die()


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def mount_all(mounts):
    for mount in mounts:
        run("mount", "-o", "loop", f"{mount}.img", mount)


async def main(top, kind, disks, filesystem="ext4"):
    mounts = [Path(top, name) for name in ("files", "state")[: int(disks)]]
    for mount in mounts:
        mount.mkdir()
        run("truncate", "-s", "320M", f"{mount}.img")
        run(f"mkfs.{filesystem}", f"{mount}.img")
    mount_all(mounts)
    (folder := mounts[0] / "folder").mkdir()
    trial, outcomes = Trial(folder, mounts[-1] / "home", kind), set()
    async with trial.open() as workspace:
        before, after = await trial.rehearse(workspace, calls := Calls(changing_only=True))
    flushes = [number for number, name in enumerate(calls.names) if name.endswith("sync")]
    renames = [number for number, name in enumerate(calls.names) if name == "_call"]
    # Before and after each flush, in the midst of the renames, and as the last call is made.
    points = {*flushes, *(n + 1 for n in flushes), *renames[::4], len(calls.names) - 1}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["moorage.app.opening"])
    for number, flushed in itertools.product(sorted(points), [[], *([each] for each in mounts)]):
        async with trial.open() as workspace:
            await trial.prepare(workspace)
        for mount in mounts:
            flush(mount)
        victim = context.Process(
            target=trial.victim, args=({number: partial(cut, mounts, flushed)},)
        )
        victim.start()
        victim.join()
        assert victim.exitcode == -9, (number, victim.exitcode)
        await unmount(mounts)
        mount_all(mounts)
        async with trial.open() as workspace:
            outcomes.add(await trial.judge(workspace, before, after))
            assert (await workspace.maintenance.fsck()).problems == []
    print(sorted(outcomes))


async def unmount(mounts):
    """The dead process's sandbox takes a moment to let go of them."""
    for mount in mounts:
        for _ in range(500):
            subprocess.run(["umount", mount], capture_output=True)
            if not subprocess.check_output(["losetup", "-j", f"{mount}.img"]):
                break
            await asyncio.sleep(0.02)
        else:
            raise TimeoutError(mount)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
