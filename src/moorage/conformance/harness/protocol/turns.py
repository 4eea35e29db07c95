"""Turns, and what becomes of a command's changes."""

from typing import Any

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.protocol.client import RESTING, Client, Named

cases = Cases[Client](section="protocol.md 2")

_TOOL = "bash-tool.md 5"
_CALLS = "bash-tool.md 1"


@cases.add("protocol.turn.lifecycle", "A turn has one start and one end.", covers="EP-3")
async def lifecycle(client: Client, probe: Probe) -> None:
    await client.new_session("ask")
    await client.decide(await client.run("touch a"), approved=True)
    types = [event.type for event in await client.log() if event.turn]
    expected = ["turn.started", "turn.waiting", "turn.resumed", "turn.completed"]
    probe.equal([name for name in types if name.startswith("turn.")], expected, "the lifecycle")
    probe.equal((types[0], types[-1]), (expected[0], expected[-1]), "the first and last events")


@cases.add("protocol.turn.cancel", "Cancel ends the command and the turn.", covers="EP-4")
async def cancel(client: Client, probe: Probe) -> None:
    await client.start("touch a; echo running; sleep 600")
    await client.until(("output.delta",))
    await client.call("POST", f"{client.session}/cancel", Named)
    log = await client.log()
    probe.equal(client.one(log, "command.finished").get("status"), "cancelled", "the status")
    probe.equal(
        (log[-1].type, await client.files()), ("turn.cancelled", []), "the end, and the files"
    )


@cases.add("protocol.turn.decided-once", "Only the first decision counts.", covers="EP-5")
async def decided_once(client: Client, probe: Probe) -> None:
    await client.new_session("ask")
    waiting = await client.run("echo x >>a")
    pending = await client.call("GET", f"{client.workspace}/approvals", list[Named])
    probe.equal(len(pending), 1, "the number of pending approvals")
    await client.decide(waiting, approved=True)
    await client.refused("POST", client.decision_path(waiting), 404, json={"approved": True})
    probe.equal(await client.read("a"), b"x\n", "the file")


@cases.add("protocol.turn.agent", "Each call has one result.", covers="EP-6", hooks="model")
async def agent(client: Client, probe: Probe) -> None:
    seen = await client.run("echo marker", "agent")
    replies = [event.data for event in seen if event.type == "text.completed"]
    calls = [call.get("id") for reply in replies for call in reply.get("calls", [])]
    probe.equal([client.one(seen, "call.answered").get("call")], calls, "the answered calls")
    deltas = "".join(event.data.get("text", "") for event in seen if event.type == "text.delta")
    probe.equal(deltas, "".join(reply.get("text", "") for reply in replies), "the joined deltas")
    probe.expect("marker" in deltas, "the command's output to reach the model", deltas)


@cases.add("protocol.turn.message", "A message joins the open turn.", covers="EP-7", hooks="model")
async def message(client: Client, probe: Probe) -> None:
    await client.new_session("ask")
    waiting = await client.run("touch a", "agent")
    await client.refused("POST", f"{client.session}/turns", 409, json={"input": "true"})
    turn = await client.call(
        "POST", f"{client.session}/messages", Named, 202, json={"text": "echo b"}
    )
    probe.equal(turn.id, waiting[-1].turn, "the turn that took the message")
    later = await client.decide(waiting, approved=True)
    probe.equal(client.one(later, "command.started").get("command"), "echo b", "the next command")


@cases.add(
    "protocol.tool.malformed",
    "A malformed call runs nothing.",
    covers="BT-24",
    hooks="model",
    section=_CALLS,
)
async def malformed(client: Client, probe: Probe) -> None:
    seen = await client.run('{"command": "touch a"}{"command": "touch b"}', "agent")
    probe.equal(client.one(seen, "call.answered").get("failed"), True, "the answer's `failed`")
    probe.equal(await client.files(), [], "the files")


@cases.add("protocol.tool.text", "Output is bounded, harmless text.", covers="BT-25", section=_TOOL)
async def text(client: Client, probe: Probe) -> None:
    seen = await client.run(r"printf 'first\xff\e[31m'; seq 300000; echo last")
    finished = client.one(seen, "command.finished")
    stdout, spill = str(finished.get("stdout")), finished.get("stdout_spill") or {}
    probe.expect(stdout.startswith("first") and stdout.endswith("last\n"), "both ends", stdout)
    probe.expect("\x1b" not in stdout and len(stdout) < 10**6, "short text, no escape", stdout)
    raw = await client.send("GET", f"{client.workspace}/blobs/{spill.get('digest')}")
    probe.equal(raw.content[:11], b"first\xff\x1b[31m", "the start of the raw output")


@cases.add("protocol.tool.modes", "The mode decides the outcome.", covers="BT-26", section=_TOOL)
async def modes(client: Client, probe: Probe) -> None:
    for mode, outcome in {"read-only": "discarded", "ask": "pending", "trust": "applied"}.items():
        await client.new_session(mode)
        reading = client.one(await client.run("ls -R | wc -l"), "command.finished")
        probe.equal(reading.get("outcome"), "unchanged", f"the outcome of reading in {mode}")
        report = client.one(await client.run(f"touch {mode}"), "effects.reported")
        probe.equal(report.get("outcome"), outcome, f"the outcome of writing in {mode}")
    probe.equal(await client.files(), ["trust"], "the files")


@cases.add("protocol.tool.auto", "auto asks about losses and hooks.", covers="BT-27", section=_TOOL)
async def auto(client: Client, probe: Probe) -> None:
    await client.run("echo x | tee a b c")
    await client.new_session("auto")
    for command, outcome in {
        "rm a": "pending",
        ": >b": "pending",
        "echo x >.envrc": "pending",
        "mkdir -p .git/hooks; echo x >.git/hooks/pre-commit": "pending",
        "mv c moved; echo y >mine": "applied",
        "rm mine": "applied",
    }.items():
        report = client.one(await client.run(command), "effects.reported")
        probe.equal(report.get("outcome"), outcome, f"the outcome of `{command}`")


@cases.add(
    "protocol.tool.withheld", "Some changes are never applied.", covers="BT-28", section=_TOOL
)
async def withheld(client: Client, probe: Probe) -> None:
    finished = client.one(
        await client.run("touch slow; sleep 600", timeout=0.5), "command.finished"
    )
    probe.equal(finished.get("status"), "timed_out", "the status")
    await client.new_session("ask")
    denied = await client.decide(await client.run("touch denied"), approved=False)
    probe.equal(client.one(denied, "effects.reported").get("outcome"), "discarded", "the outcome")
    probe.equal(await client.files(), [], "the files")


@cases.add("protocol.tool.conflict", "A conflict applies nothing.", covers="BT-29", section=_TOOL)
async def conflict(client: Client, probe: Probe) -> None:
    await client.new_session("ask")
    waiting = await client.run("echo theirs | tee a b")
    await client.put("a", b"mine")
    report = client.one(await client.decide(waiting, approved=True), "effects.reported")
    probe.equal((report.get("outcome"), report.get("conflicts")), ("conflict", ["a"]), "the report")
    probe.equal((await client.files(), await client.read("a")), (["a"], b"mine"), "the files")


@cases.add("protocol.tool.undo", "Undo is whole, or refused.", covers="BT-30", section=_TOOL)
async def undo(client: Client, probe: Probe) -> None:
    await client.run("mkdir d; echo x | tee a d/b")
    only = {"session": client.session.rpartition("/")[2]}
    await client.call("POST", f"{client.workspace}/undo", dict[str, Any], json=only)
    probe.equal(await client.files(), [], "the files after undo")
    await client.call("POST", f"{client.workspace}/redo", dict[str, Any], json=only)
    await client.new_session("auto")
    await client.put("a", b"mine")
    code = await client.refused("POST", f"{client.workspace}/undo", 409, json=only)
    probe.equal(
        (code, await client.read("d/b")), ("conflict", b"x\n"), "the code, and the other file"
    )


@cases.add("protocol.tool.session", "A session keeps its shell.", covers="BT-31", section=_TOOL)
async def session_shell(client: Client, probe: Probe) -> None:
    await client.run("mkdir d; touch d/here; cd d; export KEPT=1")
    for expected in ("here\n1\n", "d\n\n"):
        turn = await client.start("ls; echo $KEPT")
        finished = client.one(await client.until(RESTING, turn.first_seq), "command.finished")
        probe.equal(finished.get("stdout"), expected, "the output")
        await client.new_session("auto")


@cases.add(
    "protocol.tool.losses",
    "auto asks about real losses.",
    covers="BT-34",
    section=_TOOL,
    versions="2",
)
async def losses(client: Client, probe: Probe) -> None:
    tag = "echo 'Signature: 8a477f597d28d172789f06886806bc55' >{}/CACHEDIR.TAG"
    await client.run(
        f"seq 1000 | tee a b; mkdir built mine; touch built/x mine/x; {tag.format('built')}"
    )
    await client.new_session("auto")
    for command, outcome in {
        "echo gone >a": "pending",
        "sed -i s/500/x/ b": "applied",
        "rm -r built": "applied",
        tag.format("mine"): "applied",
        "rm mine/x": "pending",
    }.items():
        report = client.one(await client.run(command), "effects.reported")
        probe.equal(report.get("outcome"), outcome, f"the outcome of `{command}`")


@cases.add(
    "protocol.tool.times",
    "A new time is applied, as no change.",
    covers="BT-35",
    section=_TOOL,
    versions="2",
)
async def times(client: Client, probe: Probe) -> None:
    await client.run("touch a")
    await client.new_session("ask")
    touched = client.one(await client.run("touch -d 2001-09-09T01:46:40Z a"), "command.finished")
    probe.equal(touched.get("outcome"), "unchanged", "the outcome")
    listing = await client.call("GET", f"{client.workspace}/files", list[dict[str, Any]])
    probe.equal([each.get("mtime_ns") for each in listing], [10**18], "the file's time")
