"""The manual's links lead somewhere, its commands exist, and its examples do what it says."""

import ast
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

import moorage
from moorage.app.settings import load_settings
from moorage.cli import main
from moorage.core.events import PAYLOAD_TYPES
from scripts.command_reference import PAGE, reference
from tests.support.command_line import moorage as run
from tests.support.model_server import ModelServer, bash, say
from tests.support.refine import serving
from tests.support.server import Server

CHECKOUT = Path(__file__).parents[1]
PAGES = [
    path
    for pattern in ("*.md", "docs/*.md", "examples/**/*.md")
    for path in sorted(CHECKOUT.glob(pattern))
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    found = FENCED.findall((CHECKOUT / page).read_text())
    return [text for name, text in found if name == language]


@pytest.fixture
def shell(tmp_path):
    """Runs a script as a user with an empty home, and gives all that it printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def printed(script, flags="-ec", **environ):
        done = subprocess.run(
            ["bash", flags, script],
            cwd=tmp_path,
            env=os.environ | {"HOME": str(tmp_path), "PATH": path} | environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    return printed


async def execute(source, **names):
    code = compile(source, "the manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(running := eval(code, names)):
        await running
    return names


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "Run scripts/generate-reference."


def test_the_readme_lists_every_page():
    table = (CHECKOUT / "README.md").read_text().partition("## Manual")[2]
    assert [p.name for p in CHECKOUT.glob("docs/*.md") if f"(docs/{p.name})" not in table] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", page.read_text())):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def unknown_word(line):
    """The first command or option in a line that `moorage` does not have."""
    command, context = main, click.Context(main)
    for word in line.split():
        name = word.strip("[]…,").partition("=")[0]
        if word in ("--", "|", "#", "--client", "--adapter") or word[0] in "'\"":
            break
        if re.fullmatch(r"--?[A-Za-z][\w-]*", name):
            if not any(name in each.opts for each in command.get_params(context)):
                return word
        elif isinstance(command, click.Group) and re.fullmatch(r"[a-z-]+", word):
            command = command.get_command(context, word)
            if command is None:
                return word
    return None


def test_every_command_and_option_that_it_names_exists():
    assert [unknown_word(x) for x in ("conform lst", "log -C a --al", "log -n 1")] == [
        "lst",
        "--al",
        None,
    ]
    named = r"(?:^\$? ?|`)(?:\w+=\S+ )*(?:moorage|scripts/run) ([^`\n]+)"
    lines = [
        (page.name, line)
        for page in PAGES
        for line in re.findall(named, page.read_text().replace("\\\n", ""), re.MULTILINE)
    ]
    assert len(lines) > 100
    assert [(page, line) for page, line in lines if unknown_word(line)] == []


def check_transcript(shown, shell):
    """Runs the lines that begin with `$`. An ellipsis stands for an ID, a time or a size."""
    typed = [line[2:] for line in shown.splitlines() if line.startswith("$ ")]
    script = "".join(f"echo {shlex.quote('$ ' + line)}; {line}\n" for line in typed)
    said = shell(script + "true", "-c")
    if not re.fullmatch(re.escape(shown).replace("…", r"[\da-f.: -]+"), said):
        assert said == shown


@pytest.mark.slow
def test_the_readmes_tour(shell):
    [script], [shown] = blocks("README.md", "sh"), blocks("README.md", "text")
    lines = shown.splitlines()
    with ModelServer(bash(lines[0].removeprefix("$ ")), say(lines[5])) as model:
        said = shell(script.replace("scripts/run", "moorage"), **model.environ)
    assert [line for line in said.splitlines() if "tokens in" not in line] == lines
    check_transcript("".join(blocks("README.md", "console")), shell)


@pytest.mark.parametrize(
    "page",
    [
        "agent",
        "branches",
        "commands",
        "conformance",
        "connectors",
        "history",
        "live-folder",
        "sandbox",
        "usage",
        "workspaces",
        "wrap",
        pytest.param("refine", marks=pytest.mark.slow),
        "writing",
    ],
)
@pytest.mark.slow
def test_a_session_prints_what_it_shows(page, shell):
    [shown] = blocks(f"docs/{page}.md", "console")
    check_transcript(shown, shell)


def test_the_counts_of_requirements_are_current():
    page = (CHECKOUT / "docs/conformance.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \| (\d+) \|$", page, re.MULTILINE)
    assert len(rows) == 4
    for suite, musts, covered in rows:
        assert f"MUST: {covered} of {musts} " in run("conform", "coverage", suite).stdout


def test_export_and_import(shell, tmp_path):
    shell("mkdir notes; echo kept > notes/a\n" + blocks("docs/workspaces.md", "sh")[0])
    assert (tmp_path / "notes-copy/a").read_text() == "kept\n"


@pytest.mark.slow
def test_the_api_from_curl(shell, folder):
    if not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl and jq are needed")
    # The stream has no end of its own.
    script = blocks("docs/api.md", "sh")[1].replace("call -N", "! call --max-time 5 -N")
    with ModelServer(say("Sorted.")) as model, Server(folder, environ=model.environ) as server:
        names = {name.upper(): server.endpoints[name] for name in ("api", "token", "workspace")}
        assert '"type":"turn.completed"' in shell(script, **names, no_proxy="*")


async def test_the_readmes_program(folder, monkeypatch, capsys):
    with ModelServer(bash("touch fixed"), say("Fixed.")) as model:
        for name, value in model.environ.items():
            monkeypatch.setenv(name, value)
        await execute(blocks("README.md", "python")[0], moorage=moorage, folder=folder)
    assert "effects.reported" in capsys.readouterr().out and os.listdir(folder) == []


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("docs/python.md", "+hello"),
        ("docs/nnrp.md", "b'done'"),
        ("docs/conformance.md", "Caught 3 of 3 faults"),
    ],
)
def test_a_whole_program(page, printed, shell):
    assert printed in shell(shlex.join(["python", "-c", blocks(page, "python")[0]]))


@pytest.mark.slow
async def test_the_refine_client(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with serving():
        names = await execute(blocks("docs/refine.md", "python")[0])
    assert names["buffer"].text == "This is the end. More."


def test_every_event_type_is_described():
    page = (CHECKOUT / "docs/api.md").read_text()
    assert [name for name in PAYLOAD_TYPES if f"`{name}`" not in page] == []


def test_settings_are_valid_and_the_defaults_are_true(home):
    found = []
    for text in (*blocks("docs/settings.md", "toml"), *blocks("docs/network.md", "toml")):
        (home / "settings.toml").write_text(text)
        found.append(load_settings(home, {}))
    assert found[0] == moorage.Settings() and len(found) >= 3


@pytest.mark.slow
def test_connector_declarations_can_be_added(tmp_path):
    for text in blocks("docs/connectors.md", "yaml"):
        (path := tmp_path / "declaration.yaml").write_text(text)
        assert f"Added {yaml.safe_load(text)['name']}" in run("connector", "add", path).stdout
