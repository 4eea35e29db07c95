"""The overlay provider's supervisor: its life, its death, and what commands cannot do to it."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from moorage.core.errors import SandboxError
from moorage.sandbox.native import linux
from moorage.sandbox.native.overlay_supervisor.shell import Shell
from moorage.sandbox.overlay import OverlayProvider
from tests.support.sandbox import Driver, leftovers, processes_with, until

OWNER = """
import asyncio, signal, sys
from moorage.sandbox.overlay import OverlayProvider
from tests.support.sandbox import Driver
signal.signal(signal.SIGINT, lambda *_: None)
box = Driver(OverlayProvider(), *sys.argv[1:3])
ran = asyncio.run(box.run(sys.argv[3], on_output=lambda data: print(data.decode(), flush=True)))
print(ran.exit.status)
"""
PROJECT = Path(__file__).parents[2]


@pytest.fixture
def make_provider():
    return OverlayProvider


def supervisors(owner):
    here = str(Path(sys.modules[OverlayProvider.__module__].__file__).parents[1])
    return sorted(set(processes_with(here)) & set(processes_with(str(owner))))


def start_owner(folder, scratch, script):
    command = [sys.executable, "-c", OWNER, folder, scratch, script]
    return subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE, start_new_session=True)


async def test_a_command_cannot_disturb_the_supervisor(box):
    await box.run("touch /tmp/warm")
    ran = await box.run(
        """
        for signal in INT TERM HUP STOP KILL; do kill -$signal $PPID; done
        ls /proc/$PPID/ && echo proc
        prlimit --pid $PPID --nofile=1 && echo limits
        umount -l "$PWD" && echo unmounted
        unshare --user true && echo namespace
        test -w /proc/sys/kernel/core_pattern && echo sysctl
        ls -A /run/moorage
        """
    )
    assert ran.text == ""
    assert (await box.run("ls /tmp/warm")).exit.code == 0


async def test_a_dead_supervisor_is_replaced(box, scratch):
    await box.run("true")
    os.kill(supervisors(os.getpid())[0], signal.SIGKILL)
    await until(lambda: not supervisors(os.getpid()))
    assert (await box.run("echo again")).text == "again\n"
    assert len(leftovers(scratch)) == 1


async def test_its_death_during_a_command_is_explained(box):
    def kill(_):
        os.kill(supervisors(os.getpid())[0], signal.SIGKILL)

    with pytest.raises(SandboxError, match="ended unexpectedly"):
        await box.run("echo; sleep 600", on_output=kill)
    assert (await box.run("echo again")).text == "again\n"


async def test_destroying_it_during_a_command(box, scratch):
    heard = []
    task = asyncio.create_task(box.run("echo; sleep 600", on_output=heard.append))
    await until(lambda: heard)
    await box.provider.destroy()
    with pytest.raises(SandboxError):
        await task
    assert (supervisors(os.getpid()), leftovers(scratch)) == ([], [])


async def test_it_dies_with_its_owner_whose_scratch_alone_is_swept(box, folder, scratch):
    await box.run("touch /tmp/warm")
    with start_owner(folder, scratch, "mkdir d; chmod 0 d; echo; sleep 600") as owner:
        owner.stdout.readline()
        assert supervisors(owner.pid)
        owner.kill()
    await until(lambda: not supervisors(owner.pid))
    assert len(leftovers(scratch)) == 2
    other = Driver(OverlayProvider(), folder, scratch)
    await other.run("true")
    await other.provider.destroy()
    assert len(leftovers(scratch)) == 1
    assert (await box.run("ls /tmp/warm")).exit.code == 0


def test_ctrl_c_does_not_reach_it(folder, scratch):
    with start_owner(folder, scratch, "echo; sleep .5") as owner:
        owner.stdout.readline()
        os.killpg(owner.pid, signal.SIGINT)
        assert owner.stdout.read().split() == [b"exited"]


async def test_commands_leave_nothing_behind(box, scratch):
    async def usage():
        mounts = (await box.run("wc -l < /proc/self/mountinfo")).text
        await until(lambda: len(os.listdir(next(scratch.glob("*/layers/slots")))) <= 2)
        return mounts, len(os.listdir("/proc/self/fd"))

    first = await usage()
    for _ in range(100):
        await box.run("mkdir -p a/b; touch a/b/c; chmod 0 a")
    assert await usage() == first


def test_without_namespaces_it_refuses_with_the_remedy(folder, scratch):
    limited = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    owner = [sys.executable, "-c", OWNER, folder, scratch, "touch ran"]
    command = ["unshare", "--map-root-user", "sh", "-c", limited, "sh", *owner]
    result = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert "SandboxError" in result.stderr
    assert "user.max_user_namespaces" in result.stderr
    assert os.listdir(folder) == leftovers(scratch) == []


async def test_bad_specs_are_explained(box, folder):
    box.spec = replace(box.spec, scratch=f"{folder}/scratch")
    with pytest.raises(SandboxError, match="would lie inside"):
        await box.run("true")
    folder.rmdir()
    with pytest.raises(SandboxError, match="folder exists"):
        await box.run("true")


async def test_a_copy_up_breaks_a_hard_link(box, folder):
    (folder / "a").write_text("old")
    os.link(folder / "a", folder / "b")
    assert (await box.run("echo new > a")).changes == {"a": "modified"}


def test_the_script_is_not_written_until_the_kernel_has_laid_out_the_arguments(monkeypatch):
    start, end, written = 100_000, 100_000 + 40_000, []
    states = iter([(0, 0), (start, 0), (start, start), (start, end)])
    status = b"1 (bash) " + b"0 " * 45 + b"%d %d 0 0"
    monkeypatch.setattr(linux, "read_file", lambda path: status % next(states))
    monkeypatch.setattr(linux, "write_memory", lambda pid, at, data: written.append(at))
    shell = Shell.__new__(Shell)
    shell._pid = 1
    shell._fill_room(b"true")
    assert len(written) == 1 and start < written[0] < end
