"""Give the agent a task, and keep its work only if a check then passes.

python examples/keep_if_it_passes.py FOLDER "Fix the failing test" "make test"
"""

import asyncio
import sys

import moorage
from moorage.core.events import CommandStarted, TurnFailed


async def main(folder: str, task: str, check: str) -> int:
    async with moorage.open(folder) as workspace:
        work = await workspace.new_session(mode="auto")
        async for event in work.run(task):
            if isinstance(event.data, CommandStarted):
                print("$", event.data.command)
            elif isinstance(event.data, TurnFailed):
                print(event.data.message)
        await work.cancel()  # Nobody is here to approve a change that waits.

        # Whatever the check writes is thrown away.
        checker = await workspace.new_session(mode="read-only")
        if (await checker.bash(check)).exit_code == 0:
            print("The check passes.")
            return 0
        if await workspace.last_changed_turn(work.id):
            await work.undo()
        print("The check fails, so the folder is as it was.")
        return 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) == 4 else __doc__)
