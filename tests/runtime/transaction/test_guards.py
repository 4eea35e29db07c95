"""Limits and scope: what each stops, and what the model is told."""

import os
import re
from contextlib import asynccontextmanager

import pytest

import moorage
from moorage import Scope
from tests.support.sandbox import write
from tests.support.scripted import ScriptedModel, bash, say

pytestmark = pytest.mark.usefixtures("sandbox")


@asynccontextmanager
async def limited(folder, **limits):
    settings = moorage.Settings(mode="trust", limits=moorage.Limits(**limits))
    async with moorage.open(
        folder, settings=settings, sandbox=os.environ["MOORAGE_SANDBOX"]
    ) as workspace:
        yield await workspace.new_session()


@pytest.mark.parametrize(
    ("limit", "value", "script"),
    [
        ("memory_bytes", 50_000_000, "perl -e '$x = q(x) x 100_000_000; sleep 60'"),
        ("processes", 20, "for n in {1..40}; do sleep 60 & done; wait"),
        ("changed_files", 20, "touch {1..30}"),
        ("changed_bytes", 100_000, "for n in 1 2 3; do head -c 50000 /dev/zero > $n; done"),
    ],
)
async def test_a_limit_stops_it_and_is_named(folder, limit, value, script):
    async with limited(folder, **{limit: value}) as session:
        result = await session.bash(f"touch first; {script}")
        assert (result.outcome, list(folder.iterdir())) == ("discarded", [])
        assert f"limits.{limit}" in result.notes[0]
        assert (await session.bash("touch next")).outcome == "applied"


async def test_one_file_cannot_fill_the_disk(folder):
    async with limited(folder, changed_bytes=100_000) as session:
        result = await session.bash("yes > ~/endless")
    assert "limits.changed_bytes" in result.notes[0]


async def test_the_model_pages_through_what_was_left_out(folder):
    def follow_the_hint(request):
        return bash(
            re.search(r"output x_\w+", request.messages[-1].content)[0] + " | sed -n 50000p"
        )

    model = ScriptedModel(bash("seq 100000"), follow_the_hint, say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await (await (await workspace.new_session()).start("Go")).wait()
    assert model.requests[-1].messages[-1].content == "exit code 0\n50000"


FILES = {"src/a": "a", "src/keys/k": "k", "docs/d": "d", ".env": "e"}
READ = "cat src/a src/keys/k docs/d .env"


@pytest.mark.parametrize(
    ("scope", "readable", "writable"),
    [
        (Scope(only=("src/",)), "ak", "src/a src/keys/k"),
        (Scope(only=("./src", ".env"), hidden=("src/keys",)), "ae", "src/a .env"),
        (Scope(hidden=(".env", "src/keys"), read_only=("docs",)), "ad", "src/a"),
        (Scope(read_only=(".",)), "akde", ""),
    ],
)
async def test_scope(trusted, folder, scope, readable, writable):
    write(folder, FILES)
    assert (await trusted.bash(READ, scope=scope)).stdout == readable
    for path in FILES:
        result = await trusted.bash(f"printf ! >> {path}", scope=scope)
        assert (result.outcome == "applied") == (path in writable.split())
        assert result.outcome == "applied" or "scope" in result.notes[-1]
    assert (await trusted.bash(READ)).stdout.count("!") == len(writable.split())


@pytest.mark.parametrize(
    "script",
    ["mv src moved; cat moved/keys/k", "ln -s src/keys l; cat l/k", "ln src/keys/k h; cat h"],
)
async def test_what_is_hidden_has_no_other_name(trusted, folder, script):
    write(folder, FILES)
    assert (await trusted.bash(script, scope=Scope(hidden=("src/keys",)))).stdout == ""
    assert (folder / "src/keys/k").read_text() == "k"


async def test_a_hidden_path_cannot_be_created(trusted, folder):
    result = await trusted.bash("touch ok .env", scope=Scope(hidden=(".env",)))
    assert (result.outcome, list(folder.iterdir())) == ("discarded", [])
    assert ".env" in result.notes[0]


async def test_a_sandbox_is_reused_only_if_it_has_seen_no_more(trusted, folder):
    write(folder, FILES)
    narrow = Scope(hidden=(".env",))
    await trusted.bash("echo warm > ~/w", scope=narrow)
    assert (await trusted.bash("cat ~/w; cp .env ~/e; cp .env ~/.cache/e")).stdout == "warm\n"
    assert (await trusted.bash("cat ~/w ~/e ~/.cache/e", scope=narrow)).stdout == ""


async def test_a_sessions_scope_lasts_and_holds_for_the_prompt_too(folder):
    write(folder, {**FILES, "AGENTS.md": "private words"})
    async with moorage.open(folder) as workspace:
        await (await workspace.new_session()).set_scope(Scope(only=("src",)))
    model = ScriptedModel(say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        session = await workspace.session()
        assert (await session.bash(READ, scope=Scope(only=("docs", "src/keys")))).stdout == "k"
        await (await session.start("Go")).wait()
    assert not re.search("private words|docs/", model.requests[0].context)


@pytest.mark.parametrize("path", ["", "/etc", "a/../../b", "*.env"])
def test_a_scope_names_places_in_the_folder(path):
    with pytest.raises(moorage.MoorageError, match="scope's path"):
        Scope(hidden=(path,))


async def test_caches_outlast_the_sandbox_and_are_no_effect(folder):
    async with limited(folder) as session:
        assert (await session.bash("mkdir -p ~/.cache; echo 1 > ~/.cache/x")).changes == []
    async with limited(folder) as session:
        assert (await session.bash("cat ~/.cache/x")).stdout == "1\n"


async def test_a_command_that_is_not_text_is_refused(session):
    with pytest.raises(moorage.MoorageError, match="surrogate"):
        await session.bash("echo \ud800")
