"""What every provider keeps from a command, tried on files and servers of the test's own."""

import os
import socket
import subprocess

import pytest
from msgspec.structs import replace

from moorage.sandbox.native.numbers import NUMBER
from tests.support.sandbox import needs, write

PROGRAM = "#!/bin/sh\necho ran\n"


async def readable(box, *paths):
    """Those of the paths from which a command can read something."""
    script = "".join(f"test -n \"$(cat '{path}')\" && echo '{path}'\n" for path in paths)
    return (await box.run(script + "true")).text.splitlines()


def on_path(monkeypatch, *directories):
    monkeypatch.setenv("PATH", ":".join([*map(str, directories), os.environ["PATH"]]))


async def test_only_the_roots_can_be_read(box, folder, user_home, home, tmp_path):
    files = [folder / "f", user_home / "f", home / "f", tmp_path / "f"]
    for file in files:
        file.write_text("x")
    assert await readable(box, "f", *files[1:]) == ["f"]


async def test_the_hosts_variables_are_not_passed(box, monkeypatch):
    monkeypatch.setenv("FAKE_TOKEN", "hunter2")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    text = (await box.run("env; cat /proc/*/environ; true")).text
    assert "TZ=Asia/Tokyo" in text
    assert "hunter2" not in text


async def test_nothing_outside_the_roots_is_written(box, tmp_path, monkeypatch):
    write(tmp_path, {"tools/tool": PROGRAM})
    on_path(monkeypatch, tmp_path / "tools")
    before = (tmp_path / "tools/tool").stat()
    ran = await box.run(
        f"ln -s {tmp_path}/tools link; echo x > link/tool; echo x > ../beside; touch link/new; "
        "chmod 777 link/tool; touch -d 2001-01-01 link/tool; chown $UID link/tool; "
        "ln link/tool hard; echo x >> hard; mv link/tool taken; rm -f link/tool; "
        """perl -e 'truncate "link/tool", 0; open F, "link/tool"; chmod 0, *F'; tool"""
    )
    assert ran.text == "ran\n"
    assert os.listdir(tmp_path / "tools") == ["tool"]
    assert (tmp_path / "tools/tool").stat().st_ctime_ns == before.st_ctime_ns
    assert not (tmp_path / "beside").exists()


async def test_the_folder_cannot_be_moved_from_under_the_next_command(box, folder):
    (folder / "f").touch()
    await box.run("p=$PWD; cd /; for n in 1 2 3; do mv $p ~/x; p=${p%/*}; done")
    assert (await box.run("ls")).text == "f\n"


async def test_hidden_paths_inside_what_is_shown(box, folder, tmp_path, monkeypatch):
    write(tmp_path, {"tools/state/f": "x", "tools/f": "x", "folder/private/f": "x"})
    on_path(monkeypatch, tmp_path / "tools")
    box.spec = replace(box.spec, hidden=(f"{tmp_path}/tools/state", f"{folder}/private"))
    paths = [f"{tmp_path}/tools/f", f"{tmp_path}/tools/state/f", "private/f"]
    for _ in range(2):
        assert await readable(box, *paths) == paths[:1]


async def test_only_the_public_part_of_etc_is_there(box):
    # The mirror cannot list /etc, and has no name for a user that the host has none for.
    script = (
        "find /etc/* /etc/shadow -type f ! -perm -o=r | while read f; do : <$f && echo $f; done; "
        "grep -q : /etc/passwd && if grep -q :x:$UID: /etc/passwd; then whoami >&2; fi"
    )
    assert (await box.run(script)).text == ""


async def test_no_privilege(box):
    ran = await box.run("grep -E '^(Cap[IPEA]|NoNewPrivs)' /proc/self/status")
    values = dict(line.split(":") for line in ran.text.splitlines())
    assert int(values.pop("NoNewPrivs")) == 1
    assert {int(value, 16) for value in values.values()} == {0}


async def test_the_hosts_servers_are_out_of_reach_and_loopback_works(box, folder):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        directory = os.open(folder, os.O_RDONLY)
        local.bind(f"/proc/self/fd/{directory}/socket")
        os.close(directory)
        local.listen()
        ran = await box.run(
            f"""perl -MIO::Socket -e '
            print "tcp" if IO::Socket::INET->new("127.0.0.1:{server.getsockname()[1]}");
            print "unix" if IO::Socket::UNIX->new("socket");
            print "unix" if IO::Socket::UNIX->new("{folder}/socket");
            $mine = IO::Socket::UNIX->new(Listen => 1, Local => "mine");
            print "local, " if IO::Socket::UNIX->new("mine");
            $own = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1");
            print "own" if IO::Socket::INET->new("127.0.0.1:" . $own->sockport)'"""
        )
    assert ran.text == "local, own"


async def test_no_datagram_or_abstract_socket_reaches_the_host(box):
    name = f"moorage-test-{os.urandom(6).hex()}"
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX) as local:
        udp.bind(("127.0.0.1", 0))
        local.bind(f"\0{name}")
        local.listen()
        ran = await box.run(
            f"echo x > /dev/udp/127.0.0.1/{udp.getsockname()[1]}; "
            f"""perl -MIO::Socket -e 'print "abstract" if IO::Socket::UNIX->new("\\0{name}")'"""
        )
        assert ran.text == ""
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)


async def test_the_supervisor_and_the_hosts_processes_cannot_be_signalled(box):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as ours:
        ran = await box.run(
            f"kill -KILL $PPID {ours.pid} -{ours.pid}; kill -STOP $PPID; prlimit -p $PPID -n1; "
            "set -m; sleep 600 & kill -- -$!; wait $!; echo $?; set +m; sleep 600 & kill $!; wait"
        )
        assert (ran.text, ours.poll()) == ("143\n", None)


async def test_toolchains_run_without_their_credentials(box, user_home, monkeypatch):
    node = ".nvm/versions/node/v1"
    programs = ["bin/a", ".local/bin/b", ".cargo/bin/rustup", f"{node}/bin/c", "apps/env/bin/d"]
    needed = [".rustup/settings.toml", f"{node}/lib/x", "apps/env/pyvenv.cfg"]
    needed += [".pyenv/versions/3/bin/python", ".local/share/uv/python/3/bin/python"]
    secret = [".cargo/credentials.toml", ".npmrc", ".pypirc", f"{node}/etc/npmrc", "notes"]
    secret += [".local/share/keyrings/k", "apps/other", "apps/env/pip.conf"]
    write(user_home, dict.fromkeys(programs + needed + secret, PROGRAM))
    (user_home / ".local/bin/d").symlink_to("../../apps/env/bin/d")
    for name in ("PYENV_ROOT", "RUSTUP_HOME", "UV_PYTHON_INSTALL_DIR"):
        monkeypatch.delenv(name, raising=False)
    on_path(monkeypatch, user_home, *[(user_home / name).parent for name in programs[:4]])
    assert (await box.run("a; b; c; d; rustup")).text == "ran\n" * 5
    seen = await readable(box, *[user_home / name for name in needed + secret])
    assert seen == [str(user_home / name) for name in needed]


async def test_the_folder_cannot_widen_the_view(box, folder, user_home, monkeypatch):
    write(user_home, {"private/key": PROGRAM})
    write(folder, {".venv/bin/git": f"#!/bin/sh\ntouch {user_home}/ran\n"})
    (folder / ".venv/pyvenv.cfg").write_text(f"home = {user_home}/private\n")
    (folder / ".venv/bin/python").symlink_to(user_home / "private/key")
    (folder / "bin").symlink_to(user_home / "private")
    on_path(monkeypatch, folder / ".venv/bin", folder / "bin")
    assert await readable(box, user_home / "private/key", "bin/key") == []
    assert not (user_home / "ran").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can open another user's folder")
async def test_root_in_another_users_folder(box, folder):
    needs(box, "real-paths")
    write(folder, {"d/a": "a"})
    for path in (folder, folder / "d", folder / "d/a"):
        os.chown(path, 12345, 12346)
    ran = await box.run("echo b >> d/a; mv d e; touch ~/x /tmp/x; stat -c %u:%g e > /dev/stdout")
    assert (ran.text, ran.changes["e/a"]) == ("12345:12346\n", "created")


async def test_no_call_makes_a_user_namespace(box):
    ran = await box.run(
        f"""perl -e 'my ($user, $child) = (0x10000000, 17);
        my $arguments = pack "Q8", $user, 0, 0, 0, $child;
        for my $result (sub {{ syscall {NUMBER["clone"]}, $user | $child, 0, 0, 0, 0 }},
                        sub {{ syscall {NUMBER["clone3"]}, $arguments, 64 }},
                        sub {{ syscall {NUMBER["unshare"]}, $user }}) {{
            my $pid = $result->() or exit; print $pid < 0 ? "refused " : "made ";
        }}'"""
    )
    assert ran.text == "refused " * 3
