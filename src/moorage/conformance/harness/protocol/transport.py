"""Access, errors, the envelope and the stream."""

import asyncio
import json
from contextlib import aclosing
from typing import Any

from msgspec import to_builtins

from moorage.conformance import Cases, Probe, contract_root
from moorage.conformance.harness.protocol.client import RESTING, Client, Started

cases = Cases[Client](section="protocol.md 4")


@cases.add("protocol.access.token", "A request needs the token.", covers="EP-10")
async def token(client: Client, probe: Probe) -> None:
    for given in ("", "Bearer wrong"):
        for method, path in (
            ("GET", f"{client.session}/events"),
            ("POST", f"{client.workspace}/undo"),
        ):
            await client.refused(method, path, 401, headers={"Authorization": given})


@cases.add("protocol.access.site", "A foreign host or origin is refused.", covers="EP-11")
async def site(client: Client, probe: Probe) -> None:
    for headers in ({"Host": "elsewhere.invalid"}, {"Origin": "https://elsewhere.invalid"}):
        await client.refused("GET", client.session, 403, headers=headers)


@cases.add("protocol.access.errors", "A bad request gets a coded error.", covers="EP-12")
async def errors(client: Client, probe: Probe) -> None:
    for body in (b"{", b'{"input": 1}', b'{"input": "true", "kind": "other"}'):
        code = await client.refused("POST", f"{client.session}/turns", 400, content=body)
        probe.equal(code, "usage", "the code")
    probe.equal(await client.refused("GET", f"{client.session}x", 404), "not_found", "the code")
    probe.equal(len(await client.log()), 1, "the number of events after bad requests")


@cases.add("protocol.access.paths", "No path leaves the folder.", covers="EP-13")
async def paths(client: Client, probe: Probe) -> None:
    await client.run("ln -s /etc link")
    for path in ("link/passwd", "../manifest.json", "/etc/passwd"):
        response = await client.send("GET", f"{client.workspace}/file", params={"path": path})
        probe.one_of(response.status_code, (400, 404), f"the status of reading {path}")


@cases.add("protocol.access.idempotent", "One key starts one turn.", covers="EP-14")
async def idempotent(client: Client, probe: Probe) -> None:
    path, key = f"{client.session}/turns", {"Idempotency-Key": "once"}
    body = {"kind": "exec", "input": "echo x >>a"}
    turns = await asyncio.gather(
        *(client.call("POST", path, Started, 202, json=body, headers=key) for _ in range(3))
    )
    probe.equal(len(set(turns)), 1, "the number of turns")
    await client.until(RESTING)
    await client.refused("POST", path, 422, json=body | {"input": "other"}, headers=key)
    probe.equal(await client.read("a"), b"x\n", "the file")


_EVENTS = "protocol.md 1"


@cases.add("protocol.events.schema", "Events fit the schema.", covers="EP-1", section=_EVENTS)
async def schema(client: Client, probe: Probe) -> None:
    from moorage.core.schemas import compile_schema

    document = json.loads((contract_root("harness", "1") / "schemas/event.json").read_text())
    validator = compile_schema(document, check_formats=True)
    await client.new_session("ask")
    await client.decide(await client.run(r"echo out; touch $'\xff'"), approved=True)
    await client.call("POST", f"{client.workspace}/undo", dict[str, Any])
    for event in await client.log():
        if event.type in document["properties"]["type"]["enum"]:
            probe.expect(validator.is_valid(to_builtins(event)), f"a valid {event.type}", event)


@cases.add("protocol.events.numbering", "seq counts from 1.", covers="EP-2", section=_EVENTS)
async def numbering(client: Client, probe: Probe) -> None:
    await client.run("true")
    await client.new_session("auto")
    await client.run("echo x")
    log = await client.log()
    probe.equal([event.seq for event in log], list(range(1, len(log) + 1)), "the numbers")
    probe.equal([event.type for event in log[:1]], ["session.started"], "the first event")


_STREAM = "protocol.md 3"


@cases.add(
    "protocol.stream.replay", "A replay joins the live stream.", covers="EP-8", section=_STREAM
)
async def replay(client: Client, probe: Probe) -> None:
    await client.run("echo before")
    async with aclosing(client.follow(3)) as stream, probe.waiting_for("the next event"):
        seen = [await anext(stream)]
        for _ in range(3):
            await client.run("echo after")
        log = await client.log()
        while seen[-1].seq < log[-1].seq:
            seen.append(await anext(stream))
    probe.equal(seen, log[3:], "the streamed events")


@cases.add("protocol.stream.pages", "A page honours its cursor.", covers="EP-9", section=_STREAM)
async def pages(client: Client, probe: Probe) -> None:
    await client.run("true")
    query = {"after": 2, "limit": 2}
    page = await client.call("GET", f"{client.session}/events", list[dict[str, Any]], params=query)
    probe.equal([event.get("seq") for event in page], [3, 4], "the page")
