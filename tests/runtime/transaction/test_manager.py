import asyncio
import base64
import os
import tempfile
from pathlib import Path

import pytest

import moorage
from moorage.core.errors import NotFoundError, UsageError
from tests.support.logs import assert_whole, collect, of_type
from tests.support.outside import while_running
from tests.support.trees import snapshot, write


def kinds(result):
    return {change.path: change.kind for change in result.changes}


async def test_reports_each_kind_of_change(folder, trusted):
    write(folder, {"edit": "1", "gone": "2", "old": "3", "mode": "4"})
    result = await trusted.bash("echo x >edit; rm gone; mv old new; chmod +x mode; ln -s edit link")
    assert result.outcome == "applied"
    assert kinds(result) == {
        "edit": "modified",
        "gone": "deleted",
        "new": "renamed",
        "mode": "modified",
        "link": "created",
    }
    assert sorted(os.listdir(folder)) == ["edit", "link", "mode", "new"]


async def test_a_name_that_is_not_utf8_carries_its_bytes(folder, session):
    [change] = (await session.bash(r"touch $'a\xff\n'")).changes
    assert (change.path, base64.b64decode(change.path_base64)) == ("a\ufffd\n", b"a\xff\n")
    assert os.listdir(os.fsencode(folder)) == [b"a\xff\n"]
    await session.undo()
    assert not os.listdir(folder)


async def test_a_failed_command_still_applies_as_in_bash(folder, session):
    result = await session.bash("echo made >a; echo oops >&2; exit 3")
    assert (result.exit_code, result.stderr, result.outcome) == (3, "oops\n", "applied")


async def test_a_timeout_discards_half_done_work(folder, session):
    result = await session.bash("touch a; sleep 60", timeout=0.5)
    assert (result.status, result.outcome, os.listdir(folder)) == ("timed_out", "discarded", [])


async def test_read_only_reports_and_discards(folder, workspace):
    session = await workspace.new_session(mode="read-only")
    result = await session.bash("echo x >a")
    assert (result.outcome, kinds(result)) == ("discarded", {"a": "created"})
    assert not os.listdir(folder)


async def test_a_pending_change_survives_a_restart_and_applies_once(folder):
    async with moorage.open(folder, mode="ask") as workspace:
        result = await (await workspace.new_session()).bash("echo x >>a")
    assert (result.outcome, os.listdir(folder)) == ("pending", [])
    async with moorage.open(folder) as workspace:
        twice = [workspace.approve(result.id), workspace.approve(result.id)]
        first, second = await asyncio.gather(*twice, return_exceptions=True)
        assert first.state == "completed"
        assert isinstance(second, NotFoundError)
        assert_whole(await collect((await workspace.session()).events()))
    assert (folder / "a").read_text() == "x\n"


async def test_a_denial_changes_nothing(folder, workspace, session):
    write(folder, {"a": "mine"})
    before = snapshot(folder)
    await session.bash("rm a; touch b")
    await workspace.deny()
    assert snapshot(folder) == before
    assert await workspace.approvals() == []


@pytest.mark.parametrize(
    ("command", "edit"),
    [
        ("echo theirs >a", lambda folder: (folder / "a").write_text("edited")),
        ("echo theirs >>a", lambda folder: (folder / "a").unlink()),
        ("rm a", lambda folder: (folder / "a").write_text("edited")),
        ("echo theirs >new", lambda folder: (folder / "new").write_text("mine")),
        ("rm -r d", lambda folder: (folder / "d" / "new").write_text("mine")),
    ],
)
async def test_an_edit_during_the_command_is_a_conflict(folder, trusted, command, edit):
    write(folder, {"a": "start", "d/b": "start"})
    edited = []

    def edit_and_look():
        edit(folder)
        edited.append(snapshot(folder))

    result = await while_running(trusted, f"touch other; {command}", edit_and_look)
    assert result.outcome == "conflict"
    assert snapshot(folder) == edited[0]


async def test_an_edit_elsewhere_is_no_conflict(folder, trusted):
    write(folder, {"d/a": "start"})
    result = await while_running(trusted, "echo x >d/a", lambda: write(folder, {"d/b": "mine"}))
    assert result.outcome == "applied"


async def test_an_edit_before_approval_is_a_conflict(folder, workspace, session):
    write(folder, {"a": "start"})
    await session.bash("rm a; touch b")
    write(folder, {"a": "edited"})
    result = await (await workspace.decide(None, approved=True)).result()
    assert (result.outcome, result.conflicts) == ("conflict", ("a",))
    assert os.listdir(folder) == ["a"]


async def test_approval_writes_nothing_through_a_link_that_replaced_a_folder(folder, workspace):
    write(folder, {"d/a": "start"})
    await (await workspace.new_session(mode="ask")).bash("echo x >d/new")
    (folder / "d").rename(folder.parent / "outside")
    (folder / "d").symlink_to(folder.parent / "outside")
    assert (await (await workspace.decide(None, approved=True)).result()).outcome == "conflict"
    assert os.listdir(folder.parent / "outside") == ["a"]


async def test_cancelling_the_caller_ends_the_command_and_the_turn(folder, session):
    running = asyncio.Event()
    task = asyncio.create_task(
        session.bash("touch a; echo now; sleep 600", on_output=lambda *_: running.set())
    )
    await running.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    events = await collect(session.events())
    assert_whole(events)
    assert of_type(events, "command.finished")[0].status == "cancelled"
    assert not os.listdir(folder)
    assert (await session.bash("echo next")).stdout == "next\n"


async def test_commands_started_together_on_one_file_are_all_applied(folder, workspace):
    sessions = [await workspace.new_session() for _ in range(5)]
    results = await asyncio.gather(*(session.bash("echo x >>a") for session in sessions))
    assert {result.outcome for result in results} == {"applied"}
    assert (folder / "a").read_text() == "x\n" * 5


async def test_output_is_text_and_its_bytes_can_be_had(workspace, session):
    result = await session.bash(r"printf 'a\xff\x00b\e[31mred\e[0m\e]0;title\a'")
    assert result.stdout == "a\ufffd\\x00bred"
    assert (await workspace.read_blob(result.stdout_spill.digest)).startswith(b"a\xff\x00b\x1b")


async def test_long_output_keeps_its_start_its_end_and_a_capped_copy(folder):
    settings = moorage.Settings(limits=moorage.Limits(output_bytes=100, spill_bytes=70_000))
    async with moorage.open(folder, settings=settings) as workspace:
        result = await (await workspace.new_session()).bash("seq 100000")
        whole = "".join(f"{number}\n" for number in range(1, 100_001))
        gap = f"\n[{len(whole) - 100:,} of {len(whole):,} bytes left out]\n"
        assert result.stdout == whole[:50] + gap + whole[-50:]
        assert await workspace.read_blob(result.stdout_spill.digest) == whole[:70_000].encode()


async def test_a_nul_is_refused_before_anything_is_recorded(session):
    with pytest.raises(UsageError, match="NUL"):
        await session.bash("echo \0")
    assert (await session.info()).last_seq == 1


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a second filesystem")
async def test_state_on_another_filesystem(folder):
    write(folder, {"a": "start"})
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        async with moorage.open(folder, home=Path(home)) as workspace:
            await (await workspace.new_session()).bash("echo x >>a; head -c 200000 /dev/zero >big")
            assert sorted(os.listdir(folder)) == ["a", "big"]
            assert (folder / "big").read_bytes() == bytes(200_000)
            await workspace.undo()
    assert (os.listdir(folder), (folder / "a").read_text()) == (["a"], "start")
