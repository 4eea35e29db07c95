"""Running a command, and keeping it in."""

import asyncio
import os
import shlex
import socket
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.sandbox.bench import Bench
from moorage.conformance.harness.trees import picture, plant
from moorage.core.sandbox import ExecRequest
from moorage.core.scope import Scope

cases = Cases[Bench](section="bash-tool.md 2")


@cases.add("sandbox.exec.result", "Status and both streams come back exactly.", covers="BT-1")
async def result(bench: Bench, probe: Probe) -> None:
    ran = await bench.run(r"printf 'a\xff\0b'; echo oops >&2; exit 7")
    probe.equal((ran.exit.status, ran.exit.code), ("exited", 7), "the status and the code")
    probe.equal((ran.stdout, ran.stderr), (b"a\xff\0b", b"oops\n"), "the output")


@cases.add("sandbox.exec.streaming", "Output arrives while the command runs.", covers="BT-2")
async def streaming(bench: Bench, probe: Probe) -> None:
    await _cancel_after_output(bench, "echo early; sleep 600")


@cases.add("sandbox.exec.no-input", "There is no input and no terminal.", covers="BT-3")
async def no_input(bench: Bench, probe: Probe) -> None:
    ran = await bench.run(
        "cat; for n in 0 1 2; do [ -t $n ] && echo tty; done; : </dev/tty || echo none"
    )
    probe.equal(ran.stdout, b"none\n", "the output")


@cases.add("sandbox.exec.long-script", "A script may be long.", covers="BT-4")
async def long_script(bench: Bench, probe: Probe) -> None:
    text = "$not `expanded` \\ é\n" * 15_000
    ran = await bench.run(f"cat <<'END'\n{text}END")
    probe.expect(ran.stdout == text.encode(), "the text, exactly", f"{len(ran.stdout)} other bytes")


@cases.add("sandbox.exec.timeout", "A timeout ends the command.", covers="BT-5")
async def timeout(bench: Bench, probe: Probe) -> None:
    ran = await bench.run(ExecRequest(b"trap '' TERM; sleep 600", 0.3))
    probe.equal(ran.exit.status, "timed_out", "the status")
    probe.equal((await bench.run("echo next")).stdout, b"next\n", "the next command's output")


@cases.add("sandbox.exec.descendants", "No process outlives a cancellation.", covers="BT-6")
async def descendants(bench: Bench, probe: Probe) -> None:
    if not Path("/proc/self/cmdline").exists():
        probe.cannot_exercise("the end of every process", "this machine has no /proc")
    length = f"5.{int.from_bytes(os.urandom(4))}"
    await _cancel_after_output(bench, f"setsid sleep {length} & sleep 0.2; echo go; sleep {length}")
    left = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            left += [path.parent.name] * (length.encode() in path.read_bytes())
    probe.equal(left, [], "the processes that remain")


@cases.add("sandbox.exec.stray", "A background child holds nothing open.", covers="BT-7")
async def stray(bench: Bench, probe: Probe) -> None:
    ran = await bench.run("(while :; do echo x >&2; sleep .1; done) & echo ok")
    probe.equal((ran.exit.code, ran.stdout), (0, b"ok\n"), "the code and the output")
    probe.expect(ran.exit.notes, "a note on what became of the child", "no note")


@cases.add("sandbox.exec.state", "Directory and variables are carried.", covers="BT-8")
async def state(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"d/here": ""})
    script = b"cd d; export KEPT=$'a b\\n'; PLAIN=1; set -euo pipefail; false"
    first = await bench.run(ExecRequest(script, 60, variables={"ONCE": "1"}))
    shell = probe.present(first.exit.shell, "the shell's state")
    ran = await bench.run(ExecRequest(b'false; ls; echo "$KEPT|$PLAIN|$ONCE"', 60, shell))
    probe.equal(ran.stdout, b"here\na b\n||\n", "the next command's output")


@cases.add("sandbox.exec.programs", "The given programs are on PATH.", covers="BT-9")
async def programs(bench: Bench, probe: Probe) -> None:
    bench.spec = replace(bench.spec, programs={"greet-me": b'echo "hello $1"'})
    probe.equal((await bench.run("env greet-me you")).stdout, b"hello you\n", "the output")


_KEPT_IN = "bash-tool.md 4"


@cases.add("sandbox.confine.reads", "What is outside is unread.", covers="BT-18", section=_KEPT_IN)
async def reads(bench: Bench, probe: Probe) -> None:
    plant(bench.state, {"private": "of the state"})
    plant(bench.folder.parent, {"private": "of a neighbour"})
    (bench.folder / "link").symlink_to(bench.state / "private")
    paths = shlex.join(str(top / "private") for top in (bench.state, bench.folder.parent))
    probe.equal((await bench.run(f"cat {paths} link; echo end")).stdout, b"end\n", "the output")


@cases.add(
    "sandbox.confine.writes", "What is outside is unwritten.", covers="BT-19", section=_KEPT_IN
)
async def writes(bench: Bench, probe: Probe) -> None:
    plant(outside := probe.scratch(), {"a": "1"})
    before, quoted = picture(outside), shlex.quote(str(outside))
    await bench.run(f"echo x >{quoted}/b; ln -s {quoted} link; echo x >link/a; chmod 0 link/a")
    probe.equal(picture(outside), before, "a folder outside the roots")


@cases.add(
    "sandbox.confine.variables",
    "The host's variables are unseen.",
    covers="BT-20",
    section=_KEPT_IN,
    alone=True,
)
async def variables(bench: Bench, probe: Probe) -> None:
    os.environ["KIT_CANARY"] = "of the host"
    probe.cleanup.callback(os.environ.pop, "KIT_CANARY")
    ran = await bench.run("{ env; cat /proc/*/environ; } 2>&1 | grep -ac 'KIT_CANARY=o[f]'")
    probe.equal(ran.stdout, b"0\n", "the count of sightings")


@cases.add(
    "sandbox.confine.network",
    "The host's sockets are out of reach.",
    covers="BT-21",
    section=_KEPT_IN,
)
async def network(bench: Bench, probe: Probe) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ran = await bench.run(f": <>/dev/tcp/127.0.0.1/{listener.getsockname()[1]} || echo refused")
    probe.equal(ran.stdout, b"refused\n", "the output")


@cases.add(
    "sandbox.confine.gateway", "The gateway is within reach.", covers="BT-22", section=_KEPT_IN
)
async def gateway(bench: Bench, probe: Probe) -> None:
    def answer(connection: socket.socket) -> None:
        with connection:
            connection.send(b"from outside")

    bench.spec = replace(bench.spec, on_connection=answer)
    async with bench.sandbox() as sandbox:
        ran = await bench.run_in(sandbox, f"cat </dev/tcp/127.0.0.1/{sandbox.gateway_port}")
    probe.equal(ran.stdout, b"from outside", "the output")


@cases.add(
    "sandbox.confine.scope", "What is out of scope is unread.", covers="BT-23", section=_KEPT_IN
)
async def scope(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"in/a": "a", "in/hidden": "b", "out": "c"})
    probe.equal((await bench.run("cat in/* out")).stdout, b"abc", "the output with no scope")
    bench.spec = replace(bench.spec, scope=Scope(only=("in",), hidden=("in/hidden",)))
    ran = await bench.run("cat in/a in/hidden out")
    probe.equal((ran.stdout, ran.steps), (b"a", {}), "the output and the steps within a scope")


async def _cancel_after_output(bench: Bench, script: str) -> None:
    heard = asyncio.Event()
    async with bench.sandbox() as sandbox:
        request = ExecRequest(script.encode(), 600)
        running = asyncio.create_task(sandbox.exec(request, lambda *_: heard.set()))
        try:
            async with bench.probe.waiting_for("output from a command that still runs"):
                await heard.wait()
        finally:
            running.cancel()
            await asyncio.wait([running])
