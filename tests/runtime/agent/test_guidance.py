"""Instruction files, skills and images."""

import subprocess

import pytest

import moorage
from moorage.core.effects import FOLDER, Root
from moorage.core.errors import UsageError
from moorage.core.model import Image, ToolResult
from moorage.core.scope import Scope
from moorage.runtime.agent.guides import Project, opening_guides
from moorage.runtime.agent.skills import find_skills
from tests.support.images import PNG
from tests.support.logs import collect, of_type
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.trees import write


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


async def turn(folder, *commands, scope=None, images=(), takes_images=True):
    """The last request, and the results of the commands."""
    model = ScriptedModel(*map(bash, commands), say("Done"))
    model.takes_images = takes_images
    async with moorage.open(folder, model=model) as workspace:
        session = await workspace.new_session()
        if scope:
            await session.set_scope(scope)
        assert (await collect(session.run("Go", images=images)))[-1].type == "turn.completed"
    request = model.requests[-1]
    return request, [each for each in request.messages if isinstance(each, ToolResult)]


def skill(description, body="The body."):
    return f"---\ndescription: {description}\n---\n{body}\n"


async def test_guides_come_from_the_user_and_from_the_repositorys_top_down(folder, home):
    write(home, {"AGENTS.md": "<user>"})
    write(folder.parent, {"AGENTS.md": "<outside>"})
    write(folder, {"CLAUDE.md": "<top>", "a/AGENTS.md": "<middle>", "a/CLAUDE.md": "<unused>"})
    write(folder, {"a/b/claude.md": "<here>", "a/b/c/AGENTS.md": "<below>"})
    subprocess.run(["git", "init", "-q", folder], check=True)
    request, _ = await turn(folder / "a/b")
    told = [line for line in request.context.splitlines() if line.startswith("<")]
    assert told == ["<user>", "<top>", "<middle>", "<here>"]


async def test_a_subfolders_guide_is_given_once_when_the_agent_works_there(folder):
    names = ("read", "changed", "entered", "hidden", "node_modules/x")
    write(folder, {f"{name}/AGENTS.md": f"<{name}>" for name in names} | {"read/deep/f": ""})
    commands = (
        "cat read/deep/f",
        "ls read",
        "touch chan{ged/x,nel}",
        "ls hidden node_modules/x",
        "cd ent*",
    )
    _, results = await turn(folder, *commands, scope=moorage.Scope(hidden=("hidden",)))
    told = [[name for name in names if f"<{name}>" in each.content] for each in results]
    assert told == [["read"], [], ["changed"], [], ["entered"]]


async def test_skills_are_listed_in_the_prompt_and_read_on_demand(folder, home, user):
    write(user, {".claude/skills/pdf/SKILL.md": skill("The user's"), "private": skill("A secret")})
    write(
        user,
        {
            ".agents/skills/x/SKILL.md": "\ufeff---\r\nname: Ship\r\n"
            "description: Use when: asked\r\n---\r\n"
        },
    )
    write(
        home,
        {"skills/lint/SKILL.md": skill(">\n  Two\n  lines"), "skills/lint/bin/go.sh": "echo ran"},
    )
    write(
        folder,
        {
            ".agents/skills/pdf/SKILL.md": skill("The project's"),
            ".agents/skills/bare/SKILL.md": "x",
        },
    )
    (folder / ".agents/skills/pdf/notes").symlink_to(user / "private")
    (folder / ".agents/skills/linked").mkdir()
    (folder / ".agents/skills/linked/SKILL.md").symlink_to(user / "private")
    run = 'd=$(mktemp -d); read_skill lint --tar | tar -xC "$d"; sh "$d/bin/go.sh"'
    request, results = await turn(
        folder,
        "read_skill lint",
        run,
        "read_skill pdf notes; read_skill lint ../../x; read_skill no",
    )
    assert request.instructions.endswith(
        "- lint: Two lines\n- pdf: The project's\n- ship: Use when: asked"
    )
    assert "The body." not in request.instructions + request.context
    assert "The body.\n\n[Its other files: bin/go.sh." in results[0].content
    assert results[1].content == "exit code 0\nran"
    assert (
        results[2].content.count("has no file") == 2
        and "There are: lint, pdf, ship" in results[2].content
    )


async def test_images_from_the_user_and_from_a_command_reach_the_model(sandbox, folder):
    large = PNG + bytes(200_000)
    write(folder, {"a b.png": large, "text": "x"})
    commands = (
        "cp 'a b.png' ~/c; view_image ~/c; view_image - <a*",
        "view_image text; view_image no",
    )
    request, (shown, refused) = await turn(folder, *commands, images=[PNG])
    assert request.messages[0].images == (Image("image/png", PNG),)
    assert shown.images == (Image("image/png", large),) * 2
    assert "text is not a PNG" in refused.content and "no file no" in refused.content


async def test_a_model_that_takes_no_images_is_told_so(folder):
    write(folder, {"a.png": PNG})
    request, [result] = await turn(folder, "view_image a.png", images=[PNG], takes_images=False)
    for text, message in (
        (result.content, result),
        (request.messages[0].text, request.messages[0]),
    ):
        assert "this model takes no images" in text and not message.images
    async with moorage.open(folder, model=ScriptedModel()) as workspace:
        session = await workspace.session()
        assert len(of_type(await collect(session.events()), "error.reported")) == 2
        with pytest.raises(UsageError, match=r"over 3\.75 MB"):
            await session.start("Go", images=[PNG + bytes(4_000_000)])


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_guide_may_have_any_line_ending(folder, ending):
    write(folder, {"AGENTS.md": f"\ufeffOne{ending}Two{ending}"})
    [guide] = opening_guides(Project((Root(FOLDER, str(folder)),), Scope()), None)
    assert guide.endswith(":\nOne\nTwo")


@pytest.mark.parametrize("value", ['"\\UFFFFFFFF"', '"\\U00110000"', "[" * 200])
def test_a_skill_with_a_field_that_is_not_yaml_is_still_listed(folder, value):
    write(folder, {".agents/skills/a/SKILL.md": f"---\ndescription: Helps\nother: {value}\n---\n"})
    assert (
        find_skills(Project((Root(FOLDER, str(folder)),), Scope()), [])["a"].description == "Helps"
    )
