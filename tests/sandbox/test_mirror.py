"""What is the mirror's own: its copy, older kernels, and Seatbelt's profile."""

import os
import subprocess
import sys
import time

import pytest

from moorage.core.errors import SandboxError
from moorage.sandbox.mirror import MirrorProvider
from moorage.sandbox.native.mirror_supervisor.config import Config
from moorage.sandbox.native.mirror_supervisor.seatbelt import confined
from tests.sandbox import test_contract_confinement as contract
from tests.sandbox.test_overlay import OWNER, PROJECT
from tests.support.sandbox import Driver, processes_with, until, write


@pytest.fixture
def make_provider():
    return MirrorProvider


async def test_only_what_differs_is_copied_again_by_a_later_process(box, folder, scratch):
    write(folder, {"same": "1", "edited": "1", "spoiled": "1"})
    await until(lambda: time.time() - (folder / "spoiled").stat().st_ctime > 0.05)
    first = (await box.run("stat -c %z same; echo x > spoiled; mkdir junk")).text
    await box.provider.destroy()
    (folder / "edited").write_text("2")
    ran = await box.run("stat -c %z same; cat edited spoiled; ls")
    assert ran.text == f"{first}21edited\nsame\nspoiled\n"
    await box.provider.destroy()
    (scratch / "mirror-0/index").write_text("damaged")
    assert (await box.run("cat same")).text == "1"


async def test_an_edit_that_keeps_the_size_and_time_is_found(box, folder):
    write(folder, {"a": "1"})
    ran = await box.run("touch -r a ~/t; printf 2 > a; touch -r ~/t a")
    assert ran.changes == {"a": "modified"}


async def test_a_file_that_the_user_adds_meanwhile_is_not_deleted(box, folder):
    ran = await box.run("echo", on_output=lambda _: write(folder, {"theirs": "x"}))
    assert ran.changes == {}


async def test_modes_and_times_can_be_set_in_the_copy(box):
    ran = await box.run("touch a; ln -s a l; chmod 751 l; touch -d @5 a; touch -hd @7 l")
    assert (ran.step("a").after.mode, ran.step("a").after.mtime_ns) == (0o751, 5 * 10**9)
    assert ran.step("l").after.mtime_ns == 7 * 10**9


async def test_a_kernel_whose_landlock_lacks_scopes(folder, scratch, user_home):
    box = Driver(MirrorProvider(landlock=3), folder, scratch)
    try:
        await contract.test_the_supervisor_and_the_hosts_processes_cannot_be_signalled(box)
        await contract.test_no_datagram_or_abstract_socket_reaches_the_host(box)
        await contract.test_the_hosts_servers_are_out_of_reach_and_loopback_works(box, folder)
    finally:
        await box.provider.destroy()


async def test_a_landlock_that_is_too_old_is_refused(folder, scratch):
    with pytest.raises(SandboxError, match=r"too old.*Linux 6\.2"):
        await Driver(MirrorProvider(landlock=2), folder, scratch).run("true")


async def test_a_supervisor_that_crashes_is_quoted(box, monkeypatch):
    crash = [sys.executable, "-c", "raise LookupError('no such flag')"]
    monkeypatch.setattr("moorage.sandbox.mirror.supervisor_client.command_line", lambda *_: crash)
    with pytest.raises(SandboxError, match=r"unexpectedly \(LookupError: no such flag\)"):
        await box.run("true")


async def test_commands_die_with_their_owner(folder, scratch):
    owner = OWNER.replace("overlay", "mirror").replace("Overlay", "Mirror")
    nap = f"600.{os.getpid()}"
    command = [sys.executable, "-c", owner, folder, scratch, f"setsid sleep {nap} & wait"]
    with subprocess.Popen(command, cwd=PROJECT) as process:
        await until(lambda: processes_with(nap))
        process.kill()
    await until(lambda: not processes_with(nap))


def test_no_path_becomes_part_of_the_seatbelt_profile():
    odd = b'/a")) (allow default) (("'
    config = Config([b"/bin/bash"], {}, [b"/usr"], [odd], [], b"", 4321, 1, (1, 1), 0)
    _, _, profile, *rest = confined(config)
    assert b"allow default" not in profile and b"localhost:4321" in profile
    assert rest == [b"-DP0=/usr", b"-DP1=" + odd, b"--", b"/bin/bash"]


async def test_a_signal_does_not_make_the_supervisor_repeat_a_call(box, folder, monkeypatch):
    contract.on_path(monkeypatch, os.path.dirname(sys.executable))
    (folder / "ticking.py").write_text("""
import signal, socket
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
server = socket.create_server(("127.0.0.1", 0))
signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
for _ in range(100):
    with socket.socket() as client:
        client.connect(server.getsockname())
        server.accept()[0].close()
signal.setitimer(signal.ITIMER_REAL, 0)
""")
    assert (await box.run("python ticking.py; echo $?", timeout=20)).text == "0\n"
