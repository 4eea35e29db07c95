import os
import shutil
import subprocess

import pytest

import moorage
from moorage.core.errors import ConflictError, NotFoundError, StateError, UsageError
from tests.support.history import LINES, lines, sed, turn_of
from tests.support.logs import collect
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.trees import git, repository, snapshot, write

CARGO_TOML = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
MAKEFILE = "build/app: $(wildcard *.c)\n\tmkdir -p build; cc -o $@ $^\n"


def outside(folder, command):
    done = subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)
    return done.stdout.decode()


async def test_an_old_turn_is_undone_beneath_later_edits(sandbox, folder, workspace, trusted):
    write(folder, {"a": LINES})
    first = await turn_of(trusted, sed("a", _3="first") + "; echo x >b")
    await trusted.bash(sed("a", _10="second") + "; chmod +x a")
    outside(folder, sed("a", _20="mine"))
    undone = await workspace.undo(first)
    assert undone.notes == ("Merged with other edits: a.",)
    assert (os.listdir(folder), os.access(folder / "a", os.X_OK)) == (["a"], True)
    assert (folder / "a").read_text() == lines(_10="second", _20="mine")
    outside(folder, sed("a", _25="more"))
    await workspace.redo()
    assert (folder / "a").read_text() == lines(_3="first", _10="second", _20="mine", _25="more")


@pytest.mark.parametrize(
    ("keep", "line"),
    [
        ("current", "mine"),
        ("incoming", "line 3"),
        ("both", "<<<<<<< current\nmine\n=======\nline 3\n>>>>>>> incoming"),
    ],
)
async def test_an_overlap_shows_both_sides_and_either_can_be_kept(folder, trusted, keep, line):
    write(folder, {"a": LINES})
    await trusted.bash(sed("a", _3="theirs", _10="theirs too"))
    write(folder, {"a": (edited := lines(_3="mine", _10="theirs too", _20="mine too"))})
    with pytest.raises(ConflictError) as refusal:
        await trusted.undo()
    [file] = refusal.value.files
    assert [(s.line, s.current, s.incoming) for s in file.sides] == [(3, "mine\n", "line 3\n")]
    assert (folder / "a").read_text() == edited
    await trusted.undo(keep=keep)
    assert (folder / "a").read_text() == lines(_3=line, _20="mine too")
    await trusted.redo()
    assert (folder / "a").read_text() == edited


async def test_a_binary_file_is_a_conflict_and_takes_no_markers(folder, trusted):
    write(folder, {"image": b"\0" + LINES.encode()})
    await trusted.bash(sed("image", _3="theirs"))
    outside(folder, sed("image", _20="mine"))
    edited = snapshot(folder)
    for keep in (None, "both"):
        with pytest.raises(ConflictError) as refusal:
            await trusted.undo(keep=keep)
        assert "binary" in refusal.value.files[0].reason and snapshot(folder) == edited
    await trusted.undo(keep="incoming")
    assert (folder / "image").read_bytes() == b"\0" + LINES.encode()


async def test_keeping_the_incoming_side_makes_a_deleted_directory_again(folder, trusted):
    write(folder, {"d/e/a": "old"})
    await trusted.bash("echo new >d/e/a")
    shutil.rmtree(folder / "d")
    with pytest.raises(ConflictError):
        await trusted.undo()
    await trusted.undo(keep="incoming")
    assert (folder / "d/e/a").read_text() == "old"


async def test_a_rename_is_undone_with_the_edits_made_since(folder, trusted):
    write(folder, {"old": LINES})
    await trusted.bash("mkdir d; mv old d/new")
    outside(folder, sed("d/new", _3="mine"))
    await trusted.undo()
    assert (os.listdir(folder), (folder / "old").read_text()) == (["old"], lines(_3="mine"))


async def test_an_edit_between_two_commands_of_a_turn_is_kept(folder):
    def edit_then_go_on(request):
        outside(folder, sed("a", _10="mine"))
        return bash(sed("a", _20="second"))

    write(folder, {"a": LINES})
    model = ScriptedModel(bash(sed("a", _3="first")), edit_then_go_on, say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await collect((await workspace.new_session()).run("Go"))
        await workspace.undo()
    assert (folder / "a").read_text() == lines(_10="mine")


async def test_parts_of_a_turn_are_undone_and_redone_in_order(folder, workspace, trusted):
    first = await turn_of(trusted, "echo >a; echo >b; mkdir d; echo >d/c")
    await trusted.bash("echo >later")
    assert (await workspace.undo(first, only="./a")).partial
    await workspace.undo(first, only=[folder / "d"])
    assert sorted(os.listdir(folder)) == ["b", "later"]
    assert (await workspace.turn(first)).partly_undone
    assert (await workspace.last_changed_turn()).title == "echo >later"
    with pytest.raises(NotFoundError, match="What remains of turn"):
        await workspace.undo(first, only="a")
    assert not (await workspace.undo(first, only="b")).partial
    for names in (["b"], ["b", "d"], ["a", "b", "d"]):
        await workspace.redo()
        assert sorted(os.listdir(folder)) == [*names, "later"]
    with pytest.raises(StateError, match="nothing to redo"):
        await workspace.redo()
    await workspace.undo(first)
    assert os.listdir(folder) == ["later"]


async def test_bad_requests_say_why_and_change_nothing(folder, workspace, trusted):
    repository(folder, {"old": LINES})
    idle = await turn_of(trusted, "true")
    turn = await turn_of(trusted, "git mv old new; git commit -qm Move")
    before = snapshot(folder)
    for request, error, words in (
        (lambda: workspace.undo("t_none"), NotFoundError, "no turn t_none"),
        (lambda: workspace.undo(""), NotFoundError, "no turn"),
        (lambda: workspace.restore("t_none"), NotFoundError, "no turn t_none"),
        (lambda: workspace.apply("x_none"), NotFoundError, "No changes are kept"),
        (lambda: workspace.undo(idle), StateError, "changed no file"),
        (lambda: workspace.redo(turn), StateError, "is not undone"),
        (lambda: workspace.restore(turn), StateError, "nothing to revert"),
        (lambda: workspace.undo(only="other"), NotFoundError, "did not change other"),
        (lambda: workspace.undo(only="../new"), UsageError, "not a path inside"),
        (lambda: workspace.undo(only=[]), UsageError, "No path or hunk"),
        (lambda: workspace.undo(only="new"), UsageError, "half of a rename"),
        (lambda: workspace.undo(only=".git/index"), UsageError, "part of git's own files"),
        (lambda: workspace.undo(keep="mine"), UsageError, "Cannot keep"),
    ):
        with pytest.raises(error, match=words):
            await request()
    assert (await workspace.undo(dry_run=True)).changes
    assert (await workspace.restore(idle, dry_run=True)).turn is None
    assert snapshot(folder) == before


async def test_restore_is_one_step_across_sessions_commits_and_undos(folder, workspace, trusted):
    repository(folder, {"a": LINES})
    early = await turn_of(trusted, "echo >early")
    point = await turn_of(trusted, "true")
    at_point, other = snapshot(folder), await workspace.new_session(mode="trust")
    await other.bash(sed("a", _3="one") + "; git commit -qam One")
    await workspace.undo(early)
    await trusted.bash(sed("a", _10="two") + "; git commit -qam Two; mkdir d; mv a d")
    at_end = snapshot(folder)
    revision = await workspace.restore(point)
    assert snapshot(folder) == at_point
    assert (await workspace.undo()).turn == revision.turn
    assert snapshot(folder) == at_end
    git(folder, "fsck", "--strict")
    assert not (await workspace.maintenance.fsck()).problems


async def test_a_repository_that_moved_on_is_left_alone_only_if_asked(folder, workspace, trusted):
    repository(folder, {"a": LINES})
    await trusted.bash(sed("a", _3="theirs") + "; git commit -qam Theirs")
    git(folder, "commit", "--allow-empty", "-m", "Mine")
    with pytest.raises(ConflictError, match="git revert"):
        await workspace.undo()
    assert (await workspace.undo(keep="current")).left == (".git",)
    assert (folder / "a").read_text() == LINES
    assert git(folder, "log", "--format=%s") == "Mine\nTheirs\nStart\n"


async def test_restoring_a_file_does_not_make_it_the_sessions_to_delete(folder, workspace, session):
    write(folder, {"thesis": LINES})
    point = await turn_of(session, "true")
    await (await workspace.new_session(mode="trust")).bash("rm thesis")
    await workspace.restore(point)
    assert (await session.bash("rm thesis")).outcome == "pending"


async def test_the_model_is_told_what_was_reverted(folder):
    model = ScriptedModel(bash("touch a b c"), say("Done"), then=say("Noted"))
    async with moorage.open(folder, model=model) as workspace:
        point = await turn_of(await workspace.new_session(), "true")
        session = await workspace.new_session()
        await collect(session.run("Go"))
        await workspace.undo(only="a")
        await workspace.restore(point)
        await collect(session.run("And now?"))
    assert [message.text for message in model.requests[-1].messages[-3:-1]] == [
        "[The user undid part of a turn: deleted a]",
        "[The user reverted the turns after 'true': deleted b, deleted c]",
    ]


@pytest.mark.parametrize("has_git", [True, False])
async def test_a_later_make_does_not_block_an_undo(folder, trusted, has_git):
    files = {"Makefile": MAKEFILE, "a.c": "int main() { return 1; }\n", ".gitignore": "build\n"}
    (repository if has_git else write)(folder, files)
    outside(folder, "make")
    await trusted.bash("sed -i s/1/2/ a.c; make")
    outside(folder, "cc -g -o build/app a.c")
    assert (await trusted.undo()).left in (("build",), ("build/app",))
    assert outside(folder, "make -s; build/app; echo $?") == "1\n"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
async def test_a_later_cargo_build_does_not_block_an_undo(folder, trusted):
    write(folder, {"Cargo.toml": CARGO_TOML, "src/main.rs": 'fn main() { print!("old"); }\n\n'})
    outside(folder, "cargo build --offline")
    assert (await trusted.bash("sed -i s/old/new/ src/main.rs; cargo build")).exit_code == 0
    outside(folder, "echo '// Mine' >>src/main.rs; cargo build --offline")
    await trusted.undo()
    assert outside(folder, "cargo run -q --offline") == "old"
