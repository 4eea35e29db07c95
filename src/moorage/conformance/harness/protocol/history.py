"""Picking from the history: undoing any turn, restoring, approving in part, and kept changes."""

from typing import Any

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.protocol.client import RESTING, Client, Named

cases = Cases[Client](section="bash-tool.md 6")

_Object = dict[str, Any]


def _numbers(**replaced: str) -> bytes:
    """What `seq 30` prints, where `_3="x"` replaces the third line."""
    return "".join(f"{replaced.get(f'_{n}', n)}\n" for n in range(1, 31)).encode()


async def _turn(client: Client, command: str) -> str | None:
    return (await client.run(command))[-1].turn


async def _post(client: Client, route: str, **body: object) -> _Object:
    return await client.call("POST", f"{client.workspace}/{route}", _Object, json=body)


@cases.add("protocol.history.merge", "Edits to other lines are kept.", covers="BT-36", versions="2")
async def merge(client: Client, probe: Probe) -> None:
    await client.put("a", _numbers())
    await client.new_session("ask")
    waiting = await client.run("sed -i 3s/3/theirs/ a")
    await client.put("a", _numbers(_20="mine"))
    await client.decide(waiting, approved=True)
    probe.equal(await client.read("a"), _numbers(_3="theirs", _20="mine"), "the file on approval")
    await client.put("a", _numbers(_3="theirs", _20="mine", _25="more"))
    await _post(client, "undo", turn=waiting[-1].turn)
    probe.equal(await client.read("a"), _numbers(_20="mine", _25="more"), "the file after undo")


@cases.add(
    "protocol.history.overlap", "An overlap waits for a choice.", covers="BT-36", versions="2"
)
async def overlap(client: Client, probe: Probe) -> None:
    await client.put("a", _numbers())
    turn = await _turn(client, "sed -i '3s/3/theirs/; 10s/10/theirs/' a")
    await client.put("a", edited := _numbers(_3="mine", _10="theirs"))
    path = f"{client.workspace}/undo"
    refusal = await client.call("POST", path, dict[str, _Object], 409, json={"turn": turn})
    files = refusal.get("error", {}).get("files", ())
    sides = [(s.get("current"), s.get("incoming")) for f in files for s in f.get("sides", ())]
    probe.equal((sides, await client.read("a")), ([("mine\n", "3\n")], edited), "the refusal")
    await _post(client, "undo", turn=turn, keep="current")
    probe.equal(await client.read("a"), _numbers(_3="mine"), "the file with the current side kept")


@cases.add("protocol.history.undo", "Any turn or path can be undone.", covers="BT-37", versions="2")
async def undo_any(client: Client, probe: Probe) -> None:
    first = await _turn(client, "touch a b")
    await client.run("touch c")
    for body in ({"turn": "t_unknown"}, {"turn": first, "only": ["c"]}):
        await client.refused("POST", f"{client.workspace}/undo", 404, json=body)
    await _post(client, "undo", turn=first, only=["a"])
    probe.equal(await client.files(), ["b", "c"], "the files after undoing one path")
    await _post(client, "redo")
    probe.equal(await client.files(), ["a", "b", "c"], "the files after redo")
    await _post(client, "undo", turn=first)
    probe.equal(await client.files(), ["c"], "the files after undoing the older turn")


@cases.add("protocol.history.restore", "Restore is one step.", covers="BT-38", versions="2")
async def restore(client: Client, probe: Probe) -> None:
    first = await _turn(client, "touch a")
    await client.run("touch b")
    await client.new_session("trust")
    await client.run("rm a; touch c")
    await _post(client, "restore", turn=first)
    probe.equal(await client.files(), ["a"], "the files after restore")
    await _post(client, "undo")
    probe.equal(await client.files(), ["b", "c"], "the files after undoing the restore")


@cases.add(
    "protocol.history.part", "Paths and hunks are approved alone.", covers="BT-39", versions="2"
)
async def approve_part(client: Client, probe: Probe) -> None:
    await client.put("a", _numbers())
    await client.put("old", b"content")
    await client.new_session("ask")
    waiting = await client.run("sed -i '2s/2/x/; 28s/28/y/' a; touch b c; mv old new")
    path = client.decision_path(waiting)
    await client.refused("POST", path, 400, json={"approved": True, "only": ["old"]})
    body = {"approved": True, "only": ["b"], "hunks": {"a": [2]}}
    await client.call("POST", path, Named, json=body)
    await client.until(RESTING, waiting[-1].seq)
    seen = await client.files(), await client.read("a")
    probe.equal(seen, (["a", "b", "old"], _numbers(_28="y")), "the files")


@cases.add(
    "protocol.history.kept", "Changes that were not applied are kept.", covers="BT-40", versions="2"
)
async def kept(client: Client, probe: Probe) -> None:
    await client.run("touch late; sleep 600", timeout=1)
    await client.new_session("ask")
    await client.decide(await client.run("touch denied unwanted"), approved=False)
    waiting = await client.run("echo theirs >raced")
    await client.put("raced", b"mine\n")
    await client.decide(waiting, approved=True)
    found = await client.call("GET", f"{client.workspace}/kept", list[Named])
    probe.equal(len(found), 3, "the number of commands with kept changes")
    for each, body in zip(found, ({"keep": "incoming"}, {"only": ["denied"]}, {}), strict=True):
        await client.call("POST", f"{client.workspace}/kept/{each.id}/apply", _Object, json=body)
    seen = await client.files(), await client.read("raced")
    probe.equal(seen, (["denied", "late", "raced"], b"theirs\n"), "the files")


@cases.add(
    "protocol.history.output", "Build output never blocks an undo.", covers="BT-41", versions="2"
)
async def output(client: Client, probe: Probe) -> None:
    turn = await _turn(client, "touch a; mkdir node_modules; echo theirs >node_modules/built")
    await client.put("node_modules/built", b"rebuilt")
    undone = await _post(client, "undo", turn=turn)
    seen = await client.files(), await client.read("node_modules/built"), bool(undone.get("left"))
    probe.equal(seen, (["node_modules"], b"rebuilt", True), "the files, and whether any is left")


@cases.add(
    "protocol.history.net", "A net diff has only what changed.", covers="BT-42", versions="2"
)
async def net(client: Client, probe: Probe) -> None:
    first = await _turn(client, "seq 6000 >a")
    await client.run("sed -i 10s/^/x/ a; touch passing")
    await client.run("sed -i 5990s/^/x/ a; rm passing")
    page = await client.call("GET", f"{client.workspace}/diff", _Object, params={"since": first})
    counts = [(file.get("added"), file.get("removed")) for file in page.get("files", ())]
    probe.equal(counts, [(2, 2)], "the lines added and removed in each file")
