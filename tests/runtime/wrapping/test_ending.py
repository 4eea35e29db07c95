"""A program can end at any moment, also while its view is being read or brought up to date."""

import asyncio
import gc
import itertools

import pytest

from moorage.core.errors import StoreError
from moorage.runtime.log.recorder import Recorder
from moorage.sandbox.overlay.live.view import OverlayView
from moorage.sandbox.overlay.supervisor_client import SupervisorClient
from tests.support.trees import write
from tests.support.wrapping import wrapped_shell


@pytest.fixture
def ended(monkeypatch):
    """An event that is set when a view learns that its program has ended."""
    event, detach = asyncio.Event(), OverlayView.detach

    def detach_and_tell(view, **options):
        detach(view, **options)
        event.set()

    monkeypatch.setattr(OverlayView, "detach", detach_and_tell)
    return event


@pytest.mark.parametrize("moment", range(6))
async def test_it_ends_during_any_step_of_a_checkpoint(session, folder, monkeypatch, ended, moment):
    refresh, moments = SupervisorClient.refresh, itertools.repeat(None)

    async def refresh_or_end(client):
        await refresh(client)
        if next(moments) == moment:
            shell.program.terminate()
            await ended.wait()

    monkeypatch.setattr(SupervisorClient, "refresh", refresh_or_end)
    async with wrapped_shell(session) as shell:
        await shell.turn("mkdir d; echo old >d/theirs")
        await shell.program.begin_turn()
        await shell.run("echo ours >d/ours")
        write(folder, {"d/theirs": "new\n", "d/added": "added\n"})
        moments = itertools.count()
        await shell.program.end_turn()
        await shell.program.catch_up()
        assert ended.is_set()
    found = {path.name: path.read_text() for path in (folder / "d").iterdir()}
    assert found == {"ours": "ours\n", "theirs": "new\n", "added": "added\n"}


async def test_a_checkpoint_that_fails_as_it_ends_is_taken_again_quietly(
    session, folder, monkeypatch, ended, caplog
):
    apply = Recorder.apply

    async def end_and_fail(*_, **__):
        monkeypatch.setattr(Recorder, "apply", apply)
        shell.program.terminate()
        await ended.wait()
        await asyncio.sleep(0)
        raise StoreError("The database is busy.")

    monkeypatch.setattr(Recorder, "apply", end_and_fail)
    async with wrapped_shell(session) as shell:
        await shell.run("echo a >a")
        await shell.program.wait()
    gc.collect()
    assert ((folder / "a").read_text(), caplog.text) == ("a\n", "")
