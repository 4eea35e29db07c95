"""What the protocol leaves to the server. The `live` suite covers what it does not."""

import asyncio
import json
import logging
from contextlib import asynccontextmanager

import pytest

from moorage.conformance import Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.live.driver import Live
from moorage.core.errors import StateError, UsageError
from moorage.gateways.refine.link import Link
from moorage.gateways.refine.server import serve
from moorage.gateways.refine.settings import Settings
from moorage.protocols.refine import Attention, Client, Range, stream
from moorage.protocols.refine import messages as m
from tests.support.refine import IDENTITY, Recorder, Typos, until

NOTES = "".join(f"Note {n} is teh end.\n\n" for n in range(100))


@pytest.fixture
def engine():
    return Typos()


@pytest.fixture
def editing(tmp_path, engine):
    @asynccontextmanager
    async def start(text, syntax="markdownDocument", **settings):
        buffer = Recorder(text, syntax)
        async with (
            serve(tmp_path / "e", engine.checker(), Settings(**settings)) as descriptor,
            Client(buffer, IDENTITY, descriptor=descriptor) as client,
        ):
            yield client, buffer

    return start


@pytest.fixture
def wired(tmp_path, engine):
    @asynccontextmanager
    async def start(**settings):
        async with (
            serve(tmp_path / "e", engine.checker(), Settings(**settings)) as descriptor,
            (probe := Probe()).cleanup,
        ):
            yield Live(descriptor, probe)

    return start


async def test_a_keystroke_in_a_long_note_rechecks_only_its_block(editing, engine):
    async with editing("".join(f"Line {n}.\n\n" for n in range(5000))) as (client, buffer):
        await client.check()
        engine.asked.clear()
        buffer.text = buffer.text.replace("Line 2500.", "Line 2500 teh.")
        assert len((await client.check()).suggestions) == 1
    assert engine.asked == ["Line 2500 teh."]


async def test_visible_text_is_checked_and_shown_first(editing, engine):
    async with editing("", debounce_seconds=60) as (client, buffer):
        await client.check()
        buffer.text, buffer.shown = NOTES, []
        client.attend(Attention("document", (Range(NOTES.index("Note 70"), 30),)))
        assert len((await client.check()).suggestions) == 100
    assert engine.asked[:2] == ["Note 70 is teh end.", "Note 71 is teh end."]
    early = buffer.shown[0]
    assert (early.status, len(early.suggestions)) == (
        "checking",
        early.progress.completed_unit_count,
    )
    assert len(early.suggestions) <= 2


async def test_a_burst_of_changes_is_not_checked_until_it_pauses(editing, engine):
    async with editing("a", debounce_seconds=60) as (client, buffer):
        await until(lambda: buffer.presentation)
        for text in ("ab", "abc", "abcd"):
            buffer.text = text
            client.changed()
            await asyncio.sleep(0.03)
        await client.check()
    assert engine.asked == ["a", "abcd"]


async def test_a_change_cancels_the_check_that_is_running(editing, engine):
    engine.gate.clear()
    async with editing(NOTES, debounce_seconds=0) as (client, buffer):
        await until(lambda: engine.asked)
        buffer.text = "New."
        client.changed()
        await until(lambda: "New." in engine.asked)
        engine.gate.set()
        await until(lambda: buffer.presentation)
    assert engine.asked == ["Note 0 is teh end.", "New."]


async def test_too_many_suggestions_make_the_coverage_partial(editing):
    async with editing(NOTES, max_suggestions=3) as (client, _):
        client.attend(Attention("document", (), len(NOTES)))
        result = await client.check()
    assert (len(result.suggestions), result.coverage) == (3, "partial")
    assert result.suggestions[0].activation_range.location > NOTES.index("Note 97")


async def test_a_dismissal_outlives_edits_elsewhere(editing):
    async with editing("One teh.\n\nTwo teh.") as (client, buffer):
        assert await client.act("dismiss", (await client.check()).suggestions[0]) == "completed"
        assert len(buffer.presentation.suggestions) == 1
        buffer.text = f"A title\n\n{buffer.text}"
        (left,) = (await client.check()).suggestions
        assert left.activation_range.location == buffer.text.rindex("teh")


async def test_a_report_goes_to_the_users_own_file(editing, tmp_path):
    path = tmp_path / "reports.jsonl"
    async with editing("So teh end.", reports=path) as (client, _):
        (suggestion,) = (await client.check()).suggestions
        assert not path.exists()
        assert await client.act("report", suggestion) == "completed"
        record = json.loads(path.read_text())
        assert (record["original"], record["revised"], path.stat().st_mode & 0o77) == (
            "teh",
            "the",
            0,
        )
        path.unlink()
        path.mkdir()
        assert await client.act("report", suggestion) == "reportingUnavailable"


async def test_an_engines_crash_fails_the_check_and_logs_no_text(editing, engine, caplog):
    async def crash(block, language):
        raise ValueError(block.prose)

    engine.check = crash
    with caplog.at_level(logging.DEBUG, "moorage"):
        async with editing("My secret.") as (client, _):
            assert (await client.check()).unavailable_reason == "checkFailed"
    assert "ValueError" in caplog.text
    assert "secret" not in caplog.text


async def test_retained_runs_are_bounded_in_number_and_time(wired):
    async def leave(server):
        talk = await server.connect()
        await talk.wire.stream.aclose()
        for _ in range(20):  # Turns of the loop, in which the server sees the close.
            await asyncio.sleep(0.001)
        return talk.run_id

    async with wired(max_retained_runs=1) as server:
        runs = [await leave(server), await leave(server)]
        assert [(await server.connect(run)).welcome.run_resumed for run in runs] == [False, True]
    async with wired(retention_seconds=0) as server:
        assert not (await server.connect(await leave(server))).welcome.run_resumed


async def test_a_full_server_and_a_busy_run_say_to_retry(wired):
    async with wired(max_clients=1) as server:
        first = await server.connect()
        for run_id, reason in (("another", "serverBusy"), (first.run_id, "runUnavailable")):
            wire = await server.dial()
            wire.send(s.hello(run_id))
            assert await wire.message("an answer") == m.Rejected(reason, "retry", m.VERSION)


async def test_a_peer_of_another_user_is_told_nothing(wired, monkeypatch):
    async with wired() as server:
        monkeypatch.setattr(stream, "peer_uid", lambda _: 54321)
        wire = await server.dial()
        wire.send(s.hello())
        assert await wire.next("a close") is None


async def test_an_apply_is_proved_and_a_repeated_action_is_one_transaction(wired):
    async with wired() as server:
        talk = await server.opened()
        suggestion = (await talk.suggestions())[0]
        request = await talk.begin_apply(suggestion)
        talk.send(s.perform("apply", request.action_id, suggestion.id))
        await talk.gets(request)
        for _ in range(2):
            talk.send(talk.receipt(request, "applied", "Something else."))
            await talk.gets(m.ActionRejected(request.action_id, "applyNotProven"))


async def test_the_server_closes_after_its_last_sequence(wired):
    async with wired() as server:
        wire = await server.dial()
        link = Link(wire.stream, "epoch", m.LAST_SEQUENCE)
        assert not wire.stream.is_closing
        link.send(m.ActionCompleted("a"))
        assert wire.stream.is_closing


async def test_a_live_owner_is_never_displaced(tmp_path, engine):
    async with serve(tmp_path / "e", engine.checker()) as descriptor:
        before = descriptor.read_bytes()
        with pytest.raises(StateError, match="Another Refine server"):
            async with serve(tmp_path / "e", engine.checker()):
                pass
        assert descriptor.read_bytes() == before
        assert descriptor.with_name("owner.lock").exists()
    assert list((tmp_path / "e").iterdir()) == []


async def test_a_folder_with_other_files_keeps_its_mode(folder, engine):
    folder.chmod(0o755)
    (folder / "notes").touch()
    with pytest.raises(UsageError, match="not private"):
        async with serve(folder, engine.checker()):
            pass
    assert folder.stat().st_mode & 0o777 == 0o755
