"""The `connector` program, attachments, tokens, and the care that a write is given."""

from contextlib import suppress
from typing import Any

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.connector.bench import TOOLS, Bench
from moorage.conformance.harness.connector.service import Answer
from moorage.core import events
from moorage.core.errors import MoorageError
from moorage.core.results import Mode

cases = Cases[Bench](section="connector-schema.md 5")
_WRITES = "connector-schema.md 6"


@cases.add("connector.program.io", "Input, output and exit codes are as stated.", covers="CS-18")
async def program(bench: Bench, probe: Probe) -> None:
    plain = Answer(b"hi", headers={"content-type": "text/plain"})
    bench.service.in_turn("/items/text", plain)
    bench.service.in_turn("/items/gone", Answer({"error": "gone"}, 404))
    await bench.connect()
    for command, code, expected in (
        ("""echo '{"id": "gone"}' | connector svc get -""", 1, {"error": "gone"}),
        (
            "printf text | connector svc get --id -",
            0,
            {"status": 200, "media_type": "text/plain", "text": "hi"},
        ),
    ):
        stdout = (await bench.run(command, code)).stdout
        probe.equal(probe.decode(stdout, dict[str, Any], "a JSON object"), expected, "the output")
    saved = await bench.run("connector svc get --id text -o saved && cat saved")
    probe.equal(saved.stdout, "hi", "the saved reply")


@cases.add("connector.program.list", "Tools are listed, reads and writes apart.", covers="CS-19")
async def listing(bench: Bench, probe: Probe) -> None:
    declared = {
        "search": {"method": "POST", "path": "/", "writes": False},
        "ping": {"path": "/", "writes": True},
    }
    await bench.connect(tools=TOOLS | declared)
    tools = probe.decode(
        (await bench.run("connector list svc")).stdout, list[dict[str, Any]], "JSON"
    )
    writes = {tool.get("name"): tool.get("writes") for tool in tools}
    probe.equal(writes, {"get": False, "put": True, "search": False, "ping": True}, "what writes")
    for command, word in (("", "svc"), ("svc", "search"), ("svc put", "--title")):
        stdout = (await bench.run(f"connector {command} --help")).stdout
        probe.expect(word in stdout, f"the help to name {word}", stdout)


@cases.add("connector.attach.scope", "Only what is attached can be used.", covers="CS-20")
async def attachment(bench: Bench, probe: Probe) -> None:
    await bench.connect()
    await bench.harness.detach("svc")
    await bench.run("connector svc get", 77)
    await bench.harness.attach("svc", bench.session, ["get"])
    await bench.run("connector svc get", 77, await bench.harness.new_session("trust"))
    await bench.run("connector svc put", 77)
    await bench.run("connector svc get")
    bench.expect_requests(1)


@cases.add("connector.attach.import", "A declaration arrives detached.", covers="CS-21")
async def travelling(bench: Bench, probe: Probe) -> None:
    await bench.connect()
    archive = await bench.harness.move()
    is_carried = b"connector.declared" in archive and b"/items/{id}" in archive
    probe.expect(is_carried, "the declaration in the archive", "none")
    await bench.run("connector svc get", 77)
    bench.expect_requests(0)


@cases.add("connector.token", "A token is good for its own command alone.", covers="CS-22")
async def token(bench: Bench, probe: Probe) -> None:
    await bench.connect()
    old = (await bench.run("echo ${MOORAGE_GATEWAY#*:}")).stdout.strip()
    for session in (bench.session, await bench.harness.new_session("trust")):
        await bench.run(
            f"MOORAGE_GATEWAY=${{MOORAGE_GATEWAY%:*}}:{old} connector svc get", 125, session
        )
    bench.expect_requests(0)


@cases.add("connector.write.modes", "The mode decides on a write.", covers="CS-23", section=_WRITES)
async def modes(bench: Bench, probe: Probe) -> None:
    await bench.connect()
    codes: dict[Mode, int] = {"read-only": 77, "ask": 75, "auto": 75, "trust": 0}
    for mode, code in codes.items():
        session = await bench.harness.new_session(mode)
        await bench.run("connector svc get && connector svc put", code, session)
    probe.equal([x.method for x in bench.service.seen], ["GET"] * 4 + ["POST"], "what arrived")


@cases.add(
    "connector.write.shown", "What is shown is what is sent.", covers="CS-24", section=_WRITES
)
async def shown(bench: Bench, probe: Probe) -> None:
    await bench.connect("auto")
    await bench.harness.decide(await bench.pending("connector svc put --title 'é \"x\"'"), True)
    bench.expect_requests(1)
    asked = (await bench.payloads(events.ApprovalRequested))[0]
    text = probe.present(asked.request, "a request in the approval").text
    probe.equal(text.partition("\n")[0], f"POST {bench.service.url}/items", "its first line")
    probe.equal(text.partition("\n\n")[2].encode(), bench.service.seen[0].body, "its body")


@cases.add("connector.write.once", "One approval, one request.", covers="CS-25", section=_WRITES)
async def once(bench: Bench, probe: Probe) -> None:
    await bench.connect("auto")
    await bench.harness.decide(await bench.pending(), False)
    approval = await bench.pending()
    bench.expect_requests(0)
    await bench.harness.decide(approval, True)
    with suppress(MoorageError):
        await bench.harness.decide(approval, True)
    bench.expect_requests(1)


@cases.add("connector.write.stale", "A stale request is not sent.", covers="CS-26", section=_WRITES)
async def stale(bench: Bench, probe: Probe) -> None:
    await bench.connect("auto")
    changed, moved = await bench.pending(), await bench.pending()
    await bench.add(tools={"put": TOOLS["put"] | {"path": "/elsewhere"}})
    await bench.harness.decide(changed, True)
    await bench.add()
    await bench.harness.move()
    await bench.harness.attach("svc", None, None)
    await bench.harness.decide(moved, True)
    bench.expect_requests(0)
    outcomes = [each.outcome for each in await bench.payloads(events.ConnectorAnswered)]
    probe.equal(outcomes, ["not_sent"] * 2, "the outcomes")


@cases.add("connector.write.record", "A write is on record first.", covers="CS-27", section=_WRITES)
async def record(bench: Bench, probe: Probe) -> None:
    answers, counts = [Answer({"id": 7}, 201), Answer(status=400), None], []

    async def look_at_the_log(_: object) -> Answer | None:
        counts.append(len(await bench.payloads(events.ConnectorSent)))
        return answers.pop(0) if answers else None

    bench.service.routes["/items"] = look_at_the_log
    await bench.connect()
    await bench.run("connector svc put; connector svc put; connector svc put", 69)
    probe.equal(counts, [1, 2, 3], "the `connector.sent` events as each request arrived")
    ends = [(x.outcome, x.status) for x in await bench.payloads(events.ConnectorAnswered)]
    probe.equal(ends, [("succeeded", 201), ("failed", 400), ("unknown", None)], "the outcomes")


@cases.add("connector.write.undo", "Undo names what remains.", covers="CS-28", section=_WRITES)
async def undo(bench: Bench, probe: Probe) -> None:
    await bench.connect()
    await bench.run("connector svc get && connector svc put > reply")
    outside = (await bench.harness.undo()).outside
    probe.expect(len(outside) == 1 and "svc put" in outside[0], "one effect, of svc put", outside)
