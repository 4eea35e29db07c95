"""The real agents under `wrap`. `WRAPPED_AGENTS` names the `bin` of a private installation."""

import json
import os
from pathlib import Path

import pytest

from moorage.app.profiles import load_profiles
from tests.support.agents import Claude, Codex, Gemini, Opencode, Script, Tmux
from tests.support.command_line import MOORAGE, moorage
from tests.support.model_server import ModelServer
from tests.support.trees import repository, write

KEY = "real-key-7f3a9c1e5b"
# It prints only the lines that have the key or its stand-in, and names neither in full.
SEARCH = (
    "grep -rhsaoE '(real-ke[y]|moorage-stand-i[n])[-_A-Za-z0-9]*' /proc/[0-9]*/environ /run/wrap ~/"
)


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.parametrize("kind", [Claude, Codex, Gemini, Opencode])
def test_one_undo_takes_back_one_prompt(kind, folder, home, tmp_path):
    agent, programs = kind(), os.environ.get("WRAPPED_AGENTS")
    name, edited = agent.command[0], folder / "edited.txt"
    if not (programs and Path(programs, name).exists()):
        pytest.skip(f"WRAPPED_AGENTS does not name a directory with {name} in it")
    repository(folder, {"edited.txt": "version-0\n", "shell.txt": ""})
    hosts = list(load_profiles(home)[name].hosts)
    write(home, {"settings.toml": f"[network]\ndeny = {json.dumps(hosts)}"})
    write(home / "homes" / name / str(os.geteuid()), agent.first_answers(folder))

    def work(n):
        # The pause is longer than any between two changes of one burst.
        command = f"echo shell-{n} >>shell.txt; touch made-{n}; sleep {n * 1.5 - 1.5}"
        change = agent.edit(edited, f"version-{n - 1}", f"version-{n}")
        return agent.shell(command), agent.read(edited), change, f"Finished-{n}"

    def turns():
        listed = json.loads(moorage("log", "-C", folder, "--json").stdout)
        return [turn["title"] for turn in listed if turn["title"].startswith(f"{name}:")]

    def files():
        return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}

    looking = agent.read(edited), agent.shell(f"cat shell.txt; {SEARCH} | sort -u"), "Finished-3"
    prompts = {"Alpha job": work(1), "Bravo job": work(2), "Charlie job": looking}
    prompts["Delta job"] = agent.shell("echo x >.envrc"), "Finished-4"
    with ModelServer(then=Script(agent, prompts)) as model:
        environ = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "LANG": "C.UTF-8",
            "MOORAGE_HOME": str(home),
            agent.key: KEY,
            agent.url: model.origin + agent.path,
        }
        command = [*MOORAGE, "wrap", "-C", folder, "--", *agent.command]
        with Tmux(tmp_path / "tmux", command, environ) as terminal:
            terminal.wait_for(agent.ready)
            terminal.submit("Alpha job", "Finished-1")
            terminal.submit("Bravo job", "Finished-2")
            terminal.until(lambda: (folder / "made-2").exists())
            assert turns() == [f"{name}: Bravo job", f"{name}: Alpha job"]
            second = {"edited.txt": "version-2\n", "shell.txt": "shell-1\nshell-2\n", "made-2": ""}
            assert files() == {**second, "made-1": ""}

            assert moorage("undo", "-C", folder).returncode == 0
            assert files() == {"edited.txt": "version-1\n", "shell.txt": "shell-1\n", "made-1": ""}
            terminal.submit("Charlie job", "Finished-3")
            terminal.submit("Delta job", "Finished-4")
            terminal.wait_for("Approval is needed")
            terminal.submit(agent.leave, "Apply?")
            terminal.submit("later", "status=75")

    bodies = [json.dumps(request.body) for request in model.requests]
    last = next(body for body in reversed(bodies) if "call_2_1" in body)
    seen = last[last.index("call_2_0") :]
    assert "version-1" in seen and "shell-1" in seen and f"stand-in-for-{agent.key}" in seen
    assert "version-2" not in seen and "shell-2" not in seen
    assert all(KEY in "".join(request.headers.values()) for request in model.requests)
    stored = [
        path.read_bytes() for path in home.rglob("*") if path.is_file() and not path.is_symlink()
    ]
    assert not any(KEY in body for body in bodies) and not any(
        KEY.encode() in each for each in stored
    )
