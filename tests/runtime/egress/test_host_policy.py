"""The proxy and its approvals. Names are looked up in a table, and lead to our own server."""

import asyncio

import pytest

import moorage
from moorage.core import addresses
from tests.support.command_line import InTerminal
from tests.support.command_line import moorage as run
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.web import serving

GET = "curl -fsS http://files.test/page"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "page").write_text("served")
    with serving(tmp_path) as running:
        yield running


@pytest.fixture(autouse=True)
def lookups(server, monkeypatch):
    """Every name is public and is our server, but for those with `inner` in them."""
    names, connect = [], addresses.connect

    async def resolve(host, port):
        names.append(host)
        return ["127.0.0.1"]

    async def to_our_server(host, port, *, allow_private):
        allowed = allow_private or "inner" not in host
        return await connect(host, server.server_port, allow_private=allowed, resolve=resolve)

    monkeypatch.setattr(addresses, "connect", to_our_server)
    return names


def opened(folder, **network):
    return moorage.open(folder, settings=moorage.Settings(network=moorage.Network(**network)))


async def test_an_allowed_host_is_reached_and_sees_no_token(folder, server):
    async with opened(folder, allow=("*.test",)) as workspace:
        session = await workspace.new_session()
        post = "head -c 3000000 /dev/zero | curl -fsS --data-binary @- files.test | wc -c"
        result = await session.bash(f"{GET} files.test/page; {GET} --proxytunnel; {post}")
    assert (result.stdout, result.approvals) == ("servedservedserved3000000\n", ())
    assert not [name for _, headers in server.seen for name in headers if "proxy" in name.lower()]


async def test_a_new_host_waits_unseen_and_is_then_allowed_once(folder, lookups):
    async with moorage.open(folder) as workspace:
        result = await (await workspace.new_session()).bash(f"{GET}; {GET}")
        assert (result.exit_code, len(result.approvals), lookups) == (22, 1, [])
        assert result.notes == ("Connecting to files.test needs approval, so it was refused.",)
    async with moorage.open(folder) as workspace:
        approval = await workspace.approval()
        assert (approval.kind, approval.subject) == ("host", "files.test")
        assert (await workspace.approve()).state == "completed"
        assert lookups == []
        again = await workspace.new_session()
        assert [(await again.bash(GET)).stdout for _ in range(2)] == ["served"] * 2
        assert (await (await workspace.new_session()).bash(GET)).approvals


async def test_always_is_for_good(folder, home):
    async with moorage.open(folder) as workspace:
        await (await workspace.new_session()).bash(GET)
        await workspace.approve(always=True)
    assert (home / "settings.toml").read_text() == '[[rules]]\nhosts = ["files.test"]\n'
    async with moorage.open(folder) as workspace:
        for _ in range(2):
            assert (await (await workspace.new_session()).bash(GET)).stdout == "served"


@pytest.mark.parametrize(("approved", "stdout"), [(True, "served"), (False, "")])
async def test_a_live_approver_answers_while_the_command_waits(
    workspace, session, approved, stdout
):
    with workspace.attended():
        turn = await session.start_bash(GET)
        async for event in turn.events():
            if event.type == "approval.requested":
                await workspace.decide(event.data.id, approved=approved)
    result = await turn.result()
    assert (result.stdout, result.approvals, event.type) == (stdout, (), "turn.completed")


async def test_cancelling_withdraws_the_question(workspace, session):
    with workspace.attended():
        turn = await session.start_bash(GET)
        async for event in turn.events():
            if event.type == "approval.requested":
                turn.cancel()
    assert (event.type, await workspace.approvals()) == ("turn.cancelled", [])


async def test_hosts_and_files_are_decided_apart_and_the_model_is_told(folder):
    (folder / "old").write_text("x")
    model = ScriptedModel(bash(f"rm old; {GET}; curl -s other.test"), bash(GET), say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await (await (await workspace.new_session()).start("Go")).wait()
        first, second, files = await workspace.approvals()
        assert (await workspace.approve(files.id)).state == "waiting"
        assert (await workspace.deny(second.id, "Not that")).state == "waiting"
        assert (await workspace.approve(first.id)).state == "completed"
    told, retried = (request.messages[-1].content for request in model.requests[1:])
    assert "Applied: deleted old" in told and "has since allowed files.test" in told
    assert "did not allow other.test. Their reason: Not that" in told
    assert "served" in retried


@pytest.mark.parametrize("host", ["inner.test", "127.0.0.1", "localhost"])
async def test_a_private_address_is_refused_even_in_trust(trusted, server, host):
    result = await trusted.bash(f"curl -f --noproxy '' http://{host}:{server.server_port}/page")
    assert (result.exit_code, server.seen, result.approvals) == (22, [], ())
    assert "network.private" in result.notes[0]


async def test_a_name_that_is_listed_as_private_is_reached(folder):
    async with opened(folder, allow=("inner.test",), private=("inner.lan",)) as workspace:
        result = await (await workspace.new_session()).bash("curl -fs inner.{test,lan}/page")
    assert (result.stdout, "inner.test is at the private" in result.notes[0]) == ("served", True)


@pytest.mark.parametrize("network", [{"enabled": False}, {"deny": ("files.test",)}])
async def test_the_settings_can_forbid(folder, lookups, network):
    async with opened(folder, allow=("files.test",), **network) as workspace:
        result = await (await workspace.new_session(mode="trust")).bash(GET)
    assert (result.exit_code, result.approvals, lookups) == (22, (), [])


async def test_a_token_dies_with_its_command(trusted, server):
    await trusted.bash("export OLD=$http_proxy WAS=$MOORAGE_GATEWAY")
    result = await trusted.bash(
        "curl -so /dev/null -w '%{http_code} ' -x $OLD files.test; "
        "MOORAGE_GATEWAY=$WAS job list; echo $?"
    )
    assert (result.stdout, server.seen) == ("407 125\n", [])


async def test_nonsense_and_floods_spoil_nothing(session):
    door = "/dev/tcp/127.0.0.1/${MOORAGE_GATEWAY%:*}"
    result = await session.bash(
        f"head -c 1000000 /dev/urandom > {door}; echo CALL > {door}; "
        f"printf 'GET /\\n\\n' > {door}; "
        "for n in {1..12}; do curl -s h$n.test; done"
    )
    assert len(result.approvals) == 8
    assert len(asyncio.all_tasks()) < 5


def test_the_terminal_asks_while_the_command_waits(folder):
    with InTerminal("exec", "-C", folder, f"{GET}; echo then $?") as terminal:
        terminal.expect("new host: files.test")
        terminal.expect("Allow?")
        terminal.type("n\n")
        terminal.expect("then 22")
        assert terminal.finish() == 0


def test_with_no_terminal_exec_exits_75(folder):
    assert run("exec", "-C", folder, GET).returncode == 75
    assert "Denied " in run("deny", "-C", folder).stderr
    assert run("exec", "-C", folder, GET).returncode == 75
    assert "Run the command again" in run("approve", "-C", folder).stderr


@pytest.mark.parametrize("approved", [True, False])
async def test_a_live_question_can_be_answered_from_another_process(folder, approved):
    async with moorage.open(folder) as workspace, moorage.open(folder) as other:
        with workspace.attended():
            turn = await (await workspace.new_session()).start_bash(GET)
            async for event in turn.events():
                if event.type == "approval.requested":
                    await (await other.decide(event.data.id, approved=approved)).wait()
        result = await turn.result()
    assert (result.stdout, result.approvals) == ("served" if approved else "", ())
