"""Run a command, and apply its changes only if they are all to Markdown files.

python examples/own_policy.py FOLDER "sed -i s/colour/color/ *"
"""

import asyncio
import sys

import moorage


async def main(folder: str, command: str) -> int:
    async with moorage.open(folder, mode="ask") as workspace:
        session = await workspace.new_session()
        result = await session.bash(command)
        if result.outcome != "pending":
            print("Nothing changed.")
            return 0
        paths = {path for c in result.changes for path in (c.path, c.old_path) if path}
        if others := sorted(path for path in paths if not path.endswith(".md")):
            await workspace.deny(result.id, "Only Markdown may change.")
            print("Denied, because of", *others)
            return 1
        await workspace.approve(result.id)
        print("Approved:", *sorted(paths))
        return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) == 3 else __doc__)
