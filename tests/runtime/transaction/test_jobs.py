import asyncio
import os
import socket
import sys

import pytest

import moorage
from tests.support.sandbox import processes_with, until
from tests.support.scripted import ScriptedModel, bash, calls, say

pytestmark = pytest.mark.usefixtures("sandbox")

SERVE = "python3 -m http.server -b 127.0.0.1 $PORT"
GET = "curl -s --retry 30 --retry-delay 1 --retry-connrefused localhost:$PORT"


async def has_ended(session, index):
    while (await session.jobs())[index].running:
        await asyncio.sleep(0.01)


@pytest.mark.slow
async def test_a_server_serves_what_was_edited_after_it_started(trusted, folder):
    (folder / "page").write_text("one")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    await trusted.bash(f"export PORT={port} PATH={sys.base_prefix}/bin:$PATH")
    await trusted.bash(SERVE, background=True)
    assert (await trusted.bash(f"{GET}/page; {GET}/new -f")).stdout == "one"
    await trusted.bash("printf two > page; printf new > new")
    assert (await trusted.bash(f"{GET}/page; {GET}/new")).stdout == "twonew"
    await trusted.undo()
    assert (await trusted.bash(f"{GET}/page; {GET}/new -f")).stdout == "one"
    (folder / "saved").write_text("by hand")
    (folder / "saved").replace(folder / "page")
    assert (await trusted.bash(f"{GET}/page")).stdout == "by hand"
    assert "GET /page" in (await trusted.bash("job log 1")).stdout
    assert (await trusted.bash("job stop 1; job list")).stdout == f"1\tended\t{SERVE}\n"
    assert (await trusted.bash("curl -s localhost:$PORT")).exit_code == 7


async def test_its_changes_are_an_execution_of_their_own(workspace, session, folder):
    (folder / "old").write_text("x")
    await session.bash("export A=1")
    script = "rm old; trap 'echo $A > bye; exit' TERM; touch ~/up; sleep 600 & wait"
    await session.bash(script, background=True)
    assert (await session.bash("until test -e ~/up; do sleep .01; done")).outcome == "unchanged"
    result = await session.stop_job(1)
    assert (result.outcome, (folder / "old").exists()) == ("pending", True)
    await workspace.approve(result.id)
    assert [path.read_text() for path in folder.iterdir()] == ["1\n"]
    await session.undo()
    assert [path.name for path in folder.iterdir()] == ["old"]


async def test_it_does_not_overwrite_a_later_edit(trusted, folder):
    await trusted.bash("echo job > f; touch ~/up; sleep 600", background=True)
    await trusted.bash("until test -e ~/up; do sleep .01; done; echo later > f")
    assert (await trusted.stop_job(1)).outcome == "conflict"
    assert (folder / "f").read_text() == "later\n"


async def test_it_is_its_sessions_alone_and_ends_with_the_workspace(folder, sandbox):
    limits = moorage.Limits(jobs=1)
    async with moorage.open(
        folder, settings=moorage.Settings(sandbox=sandbox, limits=limits)
    ) as workspace:
        session, other = await workspace.new_session(), await workspace.new_session()
        nap = f"600.{os.getpid()}"
        await session.bash(f"touch made; sleep {nap}", background=True)
        await until(lambda: processes_with(nap))
        assert "limits.jobs" in (await session.bash("true", background=True)).notes[0]
        assert (await other.bash("job stop 1")).exit_code == 1
        assert [job.running for job in await session.jobs()] == [True]
    assert not processes_with(nap)
    assert (folder / "made").exists()


async def test_the_model_starts_one_and_hears_of_its_end(folder):
    start = calls('{"command": "touch made ~/up; sleep 600", "background": true}')
    stop = bash("until test -e ~/up; do sleep .01; done; job stop 1")
    model = ScriptedModel(start, stop, say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await (await (await workspace.new_session()).start("Go")).wait()
    started, stopped = (request.messages[-1].content for request in model.requests[1:])
    assert "job log 1" in started
    assert "Job 1 ended with exit code 143. Applied: created made" in stopped


async def test_a_link_that_one_plants_does_not_mislead_the_next(trusted, folder, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (folder / "f").write_text("x")
    plant = f"mv {folder.parent} {folder.parent}.old && ln -s {outside} {folder.parent}"
    await trusted.bash(f"ln -s {outside} ~/.cache", scope=moorage.Scope(read_only=("f",)))
    for number, script in enumerate([plant, "cat f"], start=1):
        await trusted.bash(script, background=True)
        await has_ended(trusted, -1)
        result = await trusted.stop_job(number)
        assert result.exit_code == (1 if script == plant else 0)
    assert (result.stdout, os.listdir(outside)) == ("x", [])


async def test_its_view_loses_a_folder_that_is_removed(trusted, folder):
    await trusted.bash("mkdir -p d/e; touch d/e/f")
    await trusted.bash("touch ~/up; until test -e ~/go; do sleep .01; done; ls", background=True)
    await trusted.bash("until test -e ~/up; do sleep .01; done; mv d moved")
    await trusted.bash("touch ~/go")
    await has_ended(trusted, 0)
    result = await trusted.stop_job(1)
    assert (result.stdout, result.outcome) == ("moved\n", "unchanged")


@pytest.mark.parametrize(
    ("first", "then", "outcome"),
    [
        ("trust", "read-only", "discarded"),
        ("trust", "auto", "pending"),
        ("auto", "trust", "pending"),
    ],
)
@pytest.mark.slow
async def test_the_stricter_of_its_first_and_last_mode_holds(
    workspace, folder, first, then, outcome
):
    (folder / "old").write_text("x")
    session = await workspace.new_session(mode=first)
    await session.bash("rm old; touch ~/up; sleep 600", background=True)
    await session.bash("until test -e ~/up; do sleep .01; done")
    await session.configure(mode=then)
    assert ((await session.stop_job(1)).outcome, (folder / "old").exists()) == (outcome, True)
