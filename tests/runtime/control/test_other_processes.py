"""What one terminal can do while a turn runs in another."""

import asyncio
import signal
from subprocess import PIPE

import pytest

import moorage
from moorage.core.errors import StateError
from moorage.core.model import TextPiece
from tests.support.command_line import MOORAGE
from tests.support.command_line import moorage as run
from tests.support.scripted import ScriptedModel, bash, say

IMPATIENT = moorage.Settings(limits=moorage.Limits(lease_wait=30))


@pytest.fixture
async def other(folder):
    """Locks belong to a handle, so a second one stands to the first as another process does."""
    async with moorage.open(folder, settings=IMPATIENT) as opened:
        yield opened


async def until(turn, kind):
    async for event in turn.events():
        if event.type == kind:
            return event
    pytest.fail(f"There was no {kind}.")


@pytest.mark.parametrize("busy", ["output.delta", "text.delta"])
@pytest.mark.slow
async def test_no_command_waits_for_a_running_turn(folder, busy):
    thinking = [TextPiece("Hm"), asyncio.Event()]
    reply = thinking if busy == "text.delta" else bash("echo now; sleep 600")
    async with moorage.open(folder, model=ScriptedModel(reply)) as workspace:
        turn = await (await workspace.new_session()).start("Go")
        await until(turn, busy)
        for words, code in [
            (("exec", "--mode", "ask", "echo a > a"), 75),
            (("approve",), 0),
            (("exec", "--mode", "ask", "echo b > b"), 75),
            (("deny",), 0),
            (("exec", "echo c > c"), 0),
            (("undo",), 0),
            (("status",), 0),
        ]:
            done = await asyncio.to_thread(run, words[0], "-C", folder, *words[1:])
            assert done.returncode == code, done.stderr
        assert [path.name for path in folder.iterdir()] == ["a"]
        assert (await workspace.turn(turn.id)).state == "running"


async def test_a_turn_is_abandoned_only_when_its_process_dies(folder, other):
    arguments = (*MOORAGE, "exec", "-C", str(folder), "echo now; sleep 600")
    process = await asyncio.create_subprocess_exec(*arguments, stdout=PIPE)
    try:
        await process.stdout.readline()
        [turn], session = await other.turns(), await other.new_session()
        async for event in (await other.session(turn.session)).events(follow=True):
            if event.type == "output.delta":
                break
        await session.bash("true")  # By now it has let go of the lease.
        process.send_signal(signal.SIGSTOP)
        await session.bash("true")
        assert (await other.turn(turn.id)).state == "running"
    finally:
        process.kill()
        await process.wait()
    await session.bash("true")
    assert (await other.turn(turn.id)).state == "failed"


async def test_a_turn_can_be_cancelled_from_elsewhere(trusted, folder, other):
    turn = await trusted.start_bash("echo now | tee a; sleep 600")
    await until(turn, "output.delta")
    await (await other.session(trusted.id)).cancel()
    assert (await other.turn(turn.id)).state == "cancelled"
    assert ((await turn.result()).status, list(folder.iterdir())) == ("cancelled", [])


async def test_a_message_from_elsewhere_is_answered_and_no_second_turn_starts(folder):
    model = ScriptedModel([TextPiece("One"), sent := asyncio.Event(), *say(".")], say("Two."))
    async with (
        moorage.open(folder, model=model) as workspace,
        moorage.open(folder, model=ScriptedModel()) as other,
    ):
        turn = await (await workspace.new_session()).start("First")
        await until(turn, "text.delta")
        session = await other.session(turn.session)
        with pytest.raises(StateError, match="already running"):
            await session.start("Another")
        assert await session.steer("Second") == turn.id
        sent.set()
        assert (await turn.wait()).state == "completed"
    assert [message.text for message in model.requests[1].messages] == ["First", "One.", "Second"]


async def test_a_turn_that_still_runs_elsewhere_is_not_undone(folder, other):
    model = ScriptedModel(bash("echo a > a"), [asyncio.Event()])
    async with moorage.open(folder, model=model) as workspace:
        await until(await (await workspace.new_session()).start("Go"), "call.answered")
        with pytest.raises(StateError, match="still running"):
            await other.undo()
    assert (folder / "a").exists()
