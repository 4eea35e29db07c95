"""Tokens, attachments and writes, beyond what the conformance suite can reach."""

import asyncio
import json
import sys

import pytest

import moorage
from moorage.conformance.harness.connector.service import never
from moorage.core.errors import NotFoundError, StateError, UsageError
from moorage.store.sqlite.store import SqliteStore
from tests.support.command_line import MOORAGE
from tests.support.connectors import BEARER, TOOLS, add
from tests.support.logs import assert_whole, collect, of_type

WRITE = "connector svc add_note --text x"


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def test_another_sessions_live_token_is_refused(workspace, service):
    owner, other = await workspace.new_session(), await workspace.new_session()
    workspace.connectors.detach("svc")
    await workspace.connectors.attach("svc", session=owner.id)
    await owner.bash(
        "echo $MOORAGE_GATEWAY > /tmp/t; mv /tmp/t /tmp/token; sleep 60", background=True
    )
    result = await other.bash(
        "until [ -e /tmp/token ]; do sleep .01; done; "
        "MOORAGE_GATEWAY=$(cat /tmp/token) connector svc echo"
    )
    assert (result.exit_code, service.seen) == (77, [])


async def test_each_live_approval_is_for_one_request(workspace, service):
    session, answers = await workspace.new_session(), [True, False, True]
    with workspace.attended():
        turn = await session.start_bash(f"for n in 1 2 3; do ({WRITE} >&2; echo $?) & done; wait")
        async for event in turn.events():
            if event.type == "approval.requested":
                await workspace.decide(event.data.id, approved=answers.pop())
    assert sorted((await turn.result()).stdout.split()) == ["0", "0", "77"]
    assert len(service.seen) == 2
    assert_whole(await collect(session.events()))


async def test_a_request_can_be_decided_as_soon_as_it_is_seen(workspace, service, monkeypatch):
    commit, decided = SqliteStore.commit, asyncio.Event()

    async def slow_to_return(store, given):
        stored = await commit(store, given)
        if stored[0].type == "approval.requested":
            await decided.wait()
        elif stored[0].type == "approval.decided":
            decided.set()
            await asyncio.sleep(0.01)
        return stored

    monkeypatch.setattr(SqliteStore, "commit", slow_to_return)
    with workspace.attended():
        turn = await (await workspace.new_session()).start_bash(WRITE)
        async for event in turn.events():
            if event.type == "approval.requested":
                await workspace.decide(event.data.id, approved=True)
    assert ((await turn.result()).exit_code, len(service.seen)) == (0, 1)


async def test_a_retry_loop_stores_one_request_and_no_rule_covers_it(workspace, service):
    result = await (await workspace.new_session()).bash(f"{WRITE} || {WRITE}; {WRITE}y")
    assert len(result.approvals) == 2
    with pytest.raises(UsageError):
        await workspace.approve(always=True)
    assert (await workspace.approve(result.approvals[0])).state == "waiting"
    workspace.connectors.detach("svc")
    assert (await workspace.approve()).state == "completed"
    assert [request.body for request in service.seen] == [b'{"text": "x"}']


async def test_a_cancelled_write_is_unknown_and_undo_says_so(workspace, service):
    service.routes["/notes"] = never
    session = await workspace.new_session(mode="trust")
    turn = await session.start_bash(WRITE)
    await until(lambda: service.seen)
    await session.cancel()
    answers = of_type(await collect(turn.events()), "connector.answered")
    assert [answer.outcome for answer in answers] == ["unknown"]
    with pytest.raises(StateError, match=r"remain: svc add_note \(POST .*if it took effect"):
        await session.undo()


async def test_a_write_is_not_repeated_after_a_crash(workspace, service, folder):
    service.routes["/notes"] = never
    session = await workspace.new_session()
    [approval] = (await session.bash(WRITE)).approvals
    process = await asyncio.create_subprocess_exec(*MOORAGE, "approve", "-C", folder)
    await until(lambda: service.seen)
    process.kill()
    await process.wait()
    await workspace.recover()
    with pytest.raises(NotFoundError):
        await workspace.approve(approval)
    events = await collect(session.events())
    assert_whole(events)
    assert [answer.outcome for answer in of_type(events, "connector.answered")] == ["unknown"]
    assert len(service.seen) == 1


async def test_a_connector_that_is_removed_and_added_again_is_detached(workspace, service):
    declaration = {"base_url": service.url, "auth": BEARER, "tools": TOOLS}
    add(declaration).remove("svc")
    add(declaration)
    assert (await (await workspace.new_session()).bash("connector svc echo")).exit_code == 77


async def test_an_export_has_the_newest_declaration_and_a_fork_no_attachment(
    workspace, service, tmp_path
):
    add({"base_url": service.url, "tools": TOOLS, "description": "New"})
    await workspace.maintenance.export(tmp_path / "a.tar")
    await workspace.maintenance.fork(tmp_path / "fork")
    await moorage.import_workspace(tmp_path / "a.tar", tmp_path / "copy")
    for name in ("fork", "copy"):
        async with moorage.open(tmp_path / name) as copy:
            assert (await copy.connectors.declarations())["svc"]["description"] == "New"
            assert copy.connectors.attachments() == []


async def test_the_shim_carries_large_and_odd_input_and_loses_no_reply(workspace, service):
    session = await workspace.new_session(mode="trust")
    result = await session.bash(
        "(printf 'a\\0'; yes é | head -c 3000000) | connector svc add_note --text - >&2;"
        "yes | connector svc add_note --text -; echo $?;"
        "printf '\\xff' | connector svc add_note --text -; echo $?;"
        "connector svc add_note --text $'\\xff'; echo $?;"
        "echo '[1]' | connector svc add_note -; echo $?;"
        'echo \'{"text": "piped"}\' | connector svc add_note >&2;'
        "connector svc echo -o no/such/file; echo $?"
    )
    assert result.stdout == '2\n2\n2\n2\n{"ok": true}73\n'
    assert json.loads(service.seen[0].body) == {"text": "a\0" + "é\n" * 1_000_000}
    assert service.seen[1].body == b'{"text": "piped"}'


async def test_a_cold_command_loads_nothing_for_connectors(folder):
    script = (
        "import sys; from moorage.cli import main\n"
        f"main(['exec', '-C', {str(folder)!r}, 'true'], standalone_mode=False)\n"
        "print([name for name in sys.modules if 'connector' in name or name in ('mcp', 'yaml')])"
    )
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script, stdout=-1)
    assert (await process.communicate())[0] == b"[]\n"
