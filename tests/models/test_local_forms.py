import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.core.effects import FOLDER, Root
from moorage.core.errors import ModelError
from moorage.core.model import AssistantMessage, ModelRequest, ToolCall, ToolResult, UserMessage
from moorage.models import open_model
from moorage.models.local import adapter
from moorage.models.local.shell_form import ShellForm
from moorage.runtime.agent.prompt import folder_context


def ran(command, failed=False):
    call = ToolCall("1", "bash", json.dumps({"command": command}))
    return AssistantMessage("", (call,)), ToolResult("1", "exit code 0", failed)


def form_after(*messages):
    return ShellForm(ModelRequest("For a large model", (UserMessage("Go"), *messages), (), "Here"))


@given(st.sets(st.integers(0, 30)))
def test_a_reply_reads_the_same_however_it_is_split(cuts):
    edges = [0, *sorted(cuts)]
    for reply, shown, commands in [
        ("Answer: It is done.", "It is done.", []),
        ("```bash\necho `date` \\;\n```", "", ["echo `date` \\;"]),
        ("```bash\nrm -r bui", "", []),
    ]:
        form = form_after()
        pieces = [reply[a:b] for a, b in zip(edges, [*edges[1:], None], strict=True)]
        assert "".join(map(form.feed, pieces)) == shown
        assert [json.loads(call.arguments)["command"] for call in form.conclude()] == commands


@pytest.mark.parametrize(
    ("history", "allowed"),
    [
        (ran("make"), False),
        (ran("make", failed=True), False),
        ((*ran("make", failed=True), *ran("touch Makefile")), True),
        ((*ran("make"), AssistantMessage("Done"), UserMessage("Again")), True),
    ],
)
def test_a_repeated_command_becomes_an_answer(history, allowed):
    form = form_after(*history)
    form.feed("```bash\nmake\n```")
    assert bool(list(form.conclude())) is allowed
    assert (form.second_try() is None) is allowed
    if not allowed:
        root = "admission" if history[-1].failed else "answer"
        assert form.second_try().constraint["grammar"].startswith(f"root ::= {root}\n")


def test_own_instructions_replace_those_for_a_large_model():
    prompt = json.dumps(form_after().messages)
    assert "For a large model" not in prompt
    assert "Here" in prompt


async def test_a_missing_extra_is_named(home, ask, monkeypatch):
    monkeypatch.setattr(adapter, "find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r"moorage\[local\]"):
        await ask(open_model("local", home=home, environ={}))


@pytest.mark.parametrize(
    ("content", "expected"),
    [(None, "Could not read"), (b"<html>", "not a GGUF file"), (b"GGUF\3\0", "Could not load")],
)
async def test_a_bad_file_gets_one_quiet_message(home, tmp_path, ask, capfd, content, expected):
    if content:
        (tmp_path / "m.gguf").write_bytes(content)
    with pytest.raises(ModelError, match=expected):
        await ask(open_model(f"local:{tmp_path}/m.gguf", home=home, environ={}))
    assert capfd.readouterr() == ("", "")


def test_the_runtimes_listing_only_serves_to_escape_names(folder):
    for name in ("my notes.txt", "unrelated.md"):
        (folder / name).touch()
    (folder / "AGENTS.md").write_text("Keep it tidy.")
    context = folder_context((Root(FOLDER, str(folder)),), "auto")
    request = ModelRequest("", (UserMessage("Sort my notes.txt, not 'my notes.txt'"),), (), context)
    prompt = ShellForm(request).messages[-1]["content"]
    assert prompt.endswith("Keep it tidy.\n\nTask: Sort my\\ notes.txt, not my\\ notes.txt")
    assert "unrelated.md" not in prompt


@pytest.mark.parametrize(("failures", "root"), [(2, "command | answer"), (3, "admission")])
def test_a_run_of_failures_ends_in_an_answer(failures, root):
    history = [message for n in range(failures) for message in ran(f"try {n}", failed=True)]
    assert form_after(*history).constraint["grammar"].startswith(f"root ::= {root}\n")
