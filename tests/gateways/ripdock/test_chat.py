"""A Device at work with the agent."""

import asyncio
import json

import pytest

from moorage.conformance.ripdock.frames import PNG
from moorage.core.errors import ModelError
from moorage.core.model import TextPiece
from moorage.protocols.ripdock import BlockAdded, Completed, RipDockError, TextAdded
from moorage.protocols.ripdock import messages as m
from tests.support.ripdock import answer
from tests.support.scripted import bash, say


@pytest.fixture
async def waiting(harbour, folder):
    """A conversation whose turn wants to delete a file, and the question that it put."""
    (folder / "notes.txt").write_text("keep me\n```\n\x1b[2J\n")
    harbour.model.replies += [bash("rm notes.txt"), say("Finished.")]
    app = await harbour.app()
    conversation = await app.create()
    return app, conversation, await answer(app, conversation, "Tidy up")


async def denied(app, conversation, text):
    with pytest.raises(RipDockError) as refusal:
        await answer(app, conversation, text)
    return refusal.value.reason == "authorization.denied"


async def test_commands_are_cards_and_undo_takes_them_back(harbour, folder):
    harbour.model.replies += [bash("echo hi > a.txt; false"), say("Do", "ne.")]
    app = await harbour.app()
    conversation = await app.create()
    updates = [update async for update in app.ask(conversation, "Write")]
    cards = [json.loads(each.block.content) for each in updates if isinstance(each, BlockAdded)]
    assert [card["status"] for card in cards] == ["running", "failed"]
    assert len({card["detail_id"] for card in cards}) == 1
    assert "Undone.* Files: 1 deleted" in await answer(app, conversation, "/undo")
    assert not (folder / "a.txt").exists()
    assert "nothing to undo" in await answer(app, conversation, " /UNDO ")
    await answer(app, conversation, "/redo")
    assert (folder / "a.txt").read_text() == "hi\n"
    assert (await harbour.workspace.sessions())[0].id == conversation


async def test_a_branch_is_reviewed_and_merged(harbour, folder):
    (folder / "mine").write_text("keep me\n")
    await (await harbour.workspace.new_session(branch="b")).bash("rm mine")
    app = await harbour.app()
    conversation = await app.create()
    assert "`b`: 1 change" in await answer(app, conversation, "/branches")
    assert "-keep me" in await answer(app, conversation, "/diff b")
    assert "no turn b" in await answer(app, conversation, "/undo b")
    assert "-keep me" in await answer(app, conversation, "/merge b")
    assert (folder / "mine").exists()
    await answer(app, conversation, "/approve")
    assert not (folder / "mine").exists()
    await answer(app, conversation, "/drop b")
    assert await harbour.workspace.branches() == []


async def test_an_approval_shows_its_diff_and_outlasts_a_restart(harbour, folder, waiting):
    app, conversation, question = waiting
    assert "-keep me" in question and "\x1b" not in question and question.count("```") == 4
    assert "-keep me" in await answer(app, conversation, "/diff")
    assert "Nothing was approved" in await answer(app, conversation, "/approve unless it is mine")
    assert "Nothing was approved" in await answer(app, conversation, f"/approve{' ' * 500_000}not")
    await harbour.apps.aclose()
    await harbour.start()
    assert await answer(await harbour.app(), conversation, "/approve") == "*Approved.*\n\nFinished."
    assert not (folder / "notes.txt").exists()


async def test_a_denial_tells_the_model_why(harbour, folder, waiting):
    app, conversation, _ = waiting
    assert "needs your approval" in await answer(app, conversation, "Hello?")
    assert "Denied" in await answer(app, conversation, "/deny I need it")
    assert (folder / "notes.txt").exists()
    assert "I need it" in repr(harbour.model.requests[-1].messages)


async def test_a_device_decides_only_what_it_was_shown(harbour, folder, waiting):
    _, conversation, _ = waiting
    [approval] = await harbour.workspace.approvals()
    other = await harbour.app("tablet")
    assert "-keep me" in await answer(other, conversation, f"/approve {approval.id}")
    assert (folder / "notes.txt").exists()
    assert "Approved" in await answer(other, conversation, "/approve")


async def test_a_sync_counts_as_being_shown(harbour, waiting):
    _, conversation, question = waiting
    other = await harbour.app("tablet")
    assert await other.sync(conversation) == [("user", "Tidy up"), ("assistant", question)]
    assert "Approved" in await answer(other, conversation, "/approve")


async def test_a_late_answer_does_not_fall_on_the_next_request(harbour, folder, waiting):
    app, conversation, _ = waiting
    (folder / "b.txt").write_text("b")
    harbour.model.replies[:] = [bash("rm notes.txt; echo x > .envrc")]
    with app.updates() as updates:
        await harbour.workspace.deny()
        while not isinstance(await anext(updates), Completed):
            pass
    assert "decided already" in await answer(app, conversation, "/approve")
    assert len(await harbour.workspace.approvals()) == 1


async def test_the_operator_can_withhold_approval_and_undo(harbour, waiting):
    app, conversation, _ = waiting
    await harbour.operator.permit(harbour.device(), None, [])
    for command in ("/approve", "/deny", "/undo", "/redo"):
        assert await denied(app, conversation, command)
    assert len(await harbour.workspace.approvals()) == 1
    await harbour.apps.aclose()
    assert {each.name for each in (await harbour.app()).commands} == {
        "branches",
        "diff",
        "mode",
        "help",
    }


async def test_only_a_grant_loosens_the_mode(harbour):
    harbour.model.replies += [say("a"), say("b"), say("c")]
    app, trusting = await harbour.app(), await harbour.workspace.new_session(mode="trust")

    async def mode_of_a_turn(conversation):
        await answer(app, conversation, "Hello")
        return (await harbour.workspace.turns(conversation))[0].mode

    assert await mode_of_a_turn(trusting.id) == "auto"
    assert await denied(app, trusting.id, "/mode trust")
    await app.configure({"mode": "ask"})
    assert await mode_of_a_turn(trusting.id) == "ask"
    await app.configure(actions=["reset"])
    assert await denied(app, trusting.id, "/mode auto")
    await harbour.operator.permit(harbour.device(), None, ["loosen"])
    await answer(app, trusting.id, "/mode trust")
    assert await mode_of_a_turn(trusting.id) == "trust"


async def test_a_device_cannot_steer_a_looser_turn(harbour):
    harbour.model.replies.append([asyncio.Event()])
    session = await harbour.workspace.new_session(mode="trust")
    await session.start("The operator's task")
    assert await denied(await harbour.app(), session.id, "Also delete everything")


async def test_cancel_ends_the_answer_but_a_late_one_spares_the_next(harbour):
    harbour.model.replies += [
        [TextPiece("One"), asyncio.Event()],
        [TextPiece("Two"), asyncio.Event()],
    ]
    app = await harbour.app()
    conversation = await app.create()
    async for update in app.ask(conversation, "Go"):
        if isinstance(update, TextAdded):
            assert (await app.delete(conversation)).reason == "turn_open"
            await app.cancel(conversation)
    await app.send(conversation, "Again")
    await app._connection.send(m.MessageCancel(conversation, update.message))
    await app.ping()
    assert [turn.state for turn in await harbour.workspace.turns()] == ["running", "cancelled"]
    assert await app.delete(conversation, {"moorage": {"cancel": True}}) is None
    assert await app.conversations() == []


async def test_a_repeated_message_runs_once(harbour):
    harbour.model.replies.append(say("Once."))
    app = await harbour.app()
    await answer(app, await app.create(), "Hello")
    [sent] = [frame for frame in harbour.frames if frame["type"] == "message.create"]
    await app._connection.send(
        m.MessageCreate(*(sent[name] for name in m.MessageCreate.__struct_fields__[:5]))
    )
    await app.ping()
    assert len(await harbour.workspace.turns()) == 1


async def test_a_failure_is_an_error_and_is_explained_in_the_history(harbour):
    harbour.model.replies.append([ModelError("The model is out of credit.")])
    app = await harbour.app()
    conversation = await app.create()
    with pytest.raises(RipDockError, match="could not"):
        await answer(app, conversation, "Hello")
    assert "out of credit" in (await app.sync(conversation))[-1][1]


async def test_an_answer_beyond_the_message_limit_streams_and_syncs_whole(harbour):
    text = "\x01é😀" * 150_000
    harbour.model.replies.append(say(text))
    app = await harbour.app()
    conversation = await app.create()
    assert await answer(app, conversation, "Hello") == text
    history = await (await harbour.app("tablet")).sync(conversation)
    assert "".join(part for role, part in history if role == "assistant") == text
    assert "".join(part for _, part in (await app.sync(conversation))[1:]) == text


async def test_an_answer_survives_a_lost_connection_with_no_hole_or_repeat(harbour):
    lost, back = asyncio.Event(), asyncio.Event()
    harbour.model.replies.append([TextPiece("1 "), lost, TextPiece("2 "), back, *say("3")])
    app, text = await harbour.app(), ""
    async for update in app.ask(await app.create(), "Count"):
        if isinstance(update, TextAdded) and (text := text + update.text) == "1 ":
            app._connection.link._socket.transport.abort()
            lost.set()
        if getattr(update, "is_connected", False):
            back.set()
    assert text == "1 2 3"


async def test_an_upload_lands_in_its_folder_where_the_agent_reads_it(harbour, folder, tmp_path):
    def measure(request):
        return bash(f"wc -c < {request.messages[-1].text.split()[-1]}")

    harbour.model.replies += [measure, lambda request: say(request.messages[-1].content)]
    (picture := tmp_path / "-my $(photo).envrc").write_bytes(PNG)
    app = await harbour.app()
    assert "256" in await answer(app, await app.create(), "Look", picture)
    assert [each.title for each in await app.conversations()] == ["Look"]
    [stored] = (folder / "uploads").iterdir()
    assert stored.match("my_photo_-??????.png") and stored.read_bytes() == PNG


@pytest.mark.parametrize("obstacle", ["link", "read-only"])
async def test_an_upload_goes_nowhere_else(harbour, folder, tmp_path, obstacle):
    (outside := tmp_path / "outside").mkdir()
    (picture := tmp_path / "a.png").write_bytes(PNG)
    if obstacle == "link":
        (folder / "uploads").symlink_to(outside)
    else:
        await harbour.start("read-only")
    app = await harbour.app()
    with pytest.raises(RipDockError, match="could not be sent"):
        await answer(app, await app.create(), "Look", picture)
    assert not list(outside.iterdir()) and not list(folder.glob("*/*"))


async def test_files_in_the_outbox_reach_each_device_once(harbour):
    script = "mkdir outbox; cd outbox; echo hi > a.txt; : > empty; ln -s /etc/passwd link"
    harbour.model.replies += [bash(f"{script}; truncate -s 11M big"), say("Sent.")]
    app = await harbour.app()
    conversation = await app.create()
    updates = [update async for update in app.ask(conversation, "Send")]
    assert [path.read_text() for path in harbour.downloads.iterdir()] == ["hi\n"]
    assert [u.error.reason for u in updates if hasattr(u, "error")] == [
        "runtime.transfer.file_too_large"
    ]
    await app.sync(conversation)
    other = await harbour.app("tablet")
    with other.updates() as later:
        await other.sync(conversation)
        while not hasattr(await anext(later), "path"):
            pass
    assert sorted(path.name for path in harbour.downloads.iterdir()) == ["a-2.txt", "a.txt"]


async def test_a_turn_begun_elsewhere_reaches_the_device(harbour):
    harbour.model.replies.append(say("From the desk."))
    app = await harbour.app()
    conversation = await app.create()
    with app.updates() as updates:
        await (await harbour.workspace.session(conversation)).start("Hello")
        assert (await anext(updates)).text == "From the desk."
    await (await harbour.workspace.session(conversation)).configure(title="Mine")
    assert [each.title for each in await app.conversations()] == ["Mine"]
