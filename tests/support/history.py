"""Numbered lines to edit, and short ways to make history with them."""

import subprocess

LINES = "".join(f"line {number}\n" for number in range(1, 31))


def lines(**replaced):
    """`LINES`, where `_3="x"` replaces the third."""
    text = LINES
    for number, line in replaced.items():
        text = text.replace(f"line {number[1:]}\n", f"{line}\n")
    return text


def sed(path, **replaced):
    script = "; ".join(f"s/^line {number[1:]}$/{line}/" for number, line in replaced.items())
    return f"sed -i '{script}' {path}"


async def turn_of(session, command, **options):
    turn = await session.start_bash(command, **options)
    await turn.result()
    return turn.id


async def applied_patch(workspace, changes, directory):
    if patch := "".join([text async for text in workspace.patch(changes)]):
        command = ["git", "apply", "--whitespace=nowarn"]
        subprocess.run(command, cwd=directory, input=patch.encode(), check=True)
