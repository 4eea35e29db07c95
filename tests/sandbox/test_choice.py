"""Proving, choosing and reclaiming sandboxes, and `doctor`."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from moorage.core.errors import SandboxError
from moorage.core.settings import Limits
from moorage.sandbox.mirror import MirrorProvider
from moorage.sandbox.selection import BestProvider
from moorage.sandbox.self_check import prove
from tests.support.command_line import MOORAGE, moorage
from tests.support.sandbox import Driver, leftovers, until


def without_namespaces(*arguments):
    limited = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    command = ["unshare", "--map-root-user", "sh", "-c", limited, "sh", *MOORAGE, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_without_namespaces_the_mirror_is_chosen_and_named(folder):
    result = without_namespaces("exec", "-C", folder, "--json", "touch made")
    assert (json.loads(result.stdout)["sandbox"], (folder / "made").exists()) == ("mirror", True)
    assert "Using the mirror sandbox" in result.stderr


def test_one_that_is_named_has_no_stand_in(folder):
    result = without_namespaces("exec", "-C", folder, "--sandbox", "overlay", "touch made")
    assert (result.returncode, list(folder.iterdir())) == (125, [])
    assert "user.max_user_namespaces" in result.stderr


async def test_with_none_that_works_nothing_runs(folder, scratch):
    box = Driver(BestProvider([lambda: MirrorProvider(landlock=1)], print), folder, scratch)
    with pytest.raises(SandboxError, match=r"No sandbox works(.|\n)*mirror: .*Linux 6\.2"):
        await box.run("touch made")
    assert leftovers(scratch) == []


def test_under_apparmor_the_remedy_is_the_profile(monkeypatch):
    from moorage.sandbox.overlay import remedies

    monkeypatch.setattr(remedies, "_apparmor_restricts", lambda: True)
    assert "`userns,`" in remedies.refusal(1, "ioctl: Operation not permitted").remedy


async def test_the_proof_catches_a_sandbox_with_no_walls(box, tmp_path):
    class Unconfined:
        async def exec(self, request, on_output):
            command = ["/bin/bash", "-c", request.script]
            on_output("stdout", subprocess.check_output(command, env=request.variables))

        async def release(self):
            pass

    async def opener(spec, on_release):
        return Unconfined()

    with pytest.raises(SandboxError, match=r"read a file.*wrote a file.*reached a socket"):
        await prove("open", opener, box.spec, str(tmp_path))


async def test_other_limits_reuse_it_and_idleness_ends_it(box, scratch):
    await box.run("touch ~/warm")
    box.spec = replace(box.spec, limits=Limits(idle=0.01, processes=9))
    assert (await box.run("ls ~")).text == "warm\n"
    await until(lambda: not leftovers(scratch))
    assert (await box.run("ls ~")).text == ""


def test_doctor_tries_both():
    result = moorage("doctor", "--json")
    found = json.loads(result.stdout)
    gaps = {
        each["name"]: [trial["claim"] for trial in each["trials"] if not trial["holds"]]
        for each in found["sandboxes"]
    }
    assert (result.returncode, found["chosen"], gaps["overlay"]) == (0, "overlay", [])
    assert gaps["mirror"] == ["It sees the folder at its real path", "It cannot see them"]


def test_doctor_gives_the_fix():
    result = without_namespaces("doctor")
    assert "user.max_user_namespaces" in result.stdout
    assert "✗ It can see your processes. The overlay sandbox does not" in result.stdout
    assert "Commands run in the mirror sandbox." in result.stdout
