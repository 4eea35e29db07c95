"""Branches: working on one, merging it, and dropping it."""

from typing import Any

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.protocol.client import Client, Named

cases = Cases[Client](section="bash-tool.md 7")

_Object = dict[str, Any]


async def _listing(client: Client) -> object:
    return client.one(await client.run("echo *"), "command.finished").get("stdout")


async def _post(client: Client, action: str, status: int = 200, **body: object) -> _Object:
    path = f"{client.workspace}/branches/{action}"
    return await client.call("POST", path, _Object, status, json={"name": "one", **body})


async def _unmerged(client: Client) -> list[object]:
    path = f"{client.workspace}/branches/changes"
    changes = await client.call("GET", path, list[_Object], params={"name": "one"})
    return [change.get("path") for change in changes]


@cases.add("protocol.branch.private", "A branch is private.", covers="BT-43", versions="2")
async def private(client: Client, probe: Probe) -> None:
    await client.put("old", b"old")
    in_folder = client.session
    await client.new_session("ask", branch="one")
    report = client.one(await client.run("rm old; touch new"), "effects.reported")
    probe.equal((report.get("outcome"), await client.files()), ("applied", ["old"]), "the folder")
    on_branch, client.session = client.session, in_folder
    await client.put("later", b"later")
    client.session = on_branch
    probe.equal(await _listing(client), "later new\n", "what the branch shows")
    await client.new_session("auto", branch="two")
    probe.equal(await _listing(client), "later old\n", "what another branch shows")


@cases.add("protocol.branch.merge", "A merge is one judged turn.", covers="BT-44", versions="2")
async def merge(client: Client, probe: Probe) -> None:
    await client.put("mine", b"mine")
    await client.new_session("auto", branch="one")
    await client.run("rm mine; touch a")
    await client.run("touch b")
    await _post(client, "merge", only=["a"])
    seen = await client.files(), await _unmerged(client)
    probe.equal(seen, (["a", "mine"], ["b", "mine"]), "the folder, and what is not merged")
    pending = await _post(client, "merge")
    probe.equal(pending.get("outcome"), "pending", "the outcome of a merge that deletes")
    decision = f"{client.workspace}/approvals/{pending.get('id')}/decision"
    await client.call("POST", decision, Named, json={"approved": True})
    probe.equal((await client.files(), await _unmerged(client)), (["a", "b"], []), "after approval")
    await client.call("POST", f"{client.workspace}/undo", _Object)
    probe.equal((await client.files(), await _unmerged(client)), seen, "after undo")


@cases.add("protocol.branch.drop", "A dropped branch can return.", covers="BT-45", versions="2")
async def drop(client: Client, probe: Probe) -> None:
    await client.new_session("auto", branch="one")
    await client.run("touch a")
    turn = await client.start("echo running; sleep 600")
    await client.until(("output.delta",), turn.first_seq)
    for action in ("merge", "drop"):
        await _post(client, action, 409)
    await client.call("POST", f"{client.session}/cancel", Named)
    await _post(client, "drop")
    listed = await client.call("GET", f"{client.workspace}/branches", list[_Object])
    probe.equal(listed, [], "the branches")
    await _post(client, "merge", 404)
    await _post(client, "recover")
    probe.equal(await _unmerged(client), ["a"], "what the recovered branch has")
