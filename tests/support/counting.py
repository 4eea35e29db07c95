"""A process that increments a shared counter through Moorage, and writes files of its own.

python -m tests.support.counting FOLDER NAME TIMES
"""

import asyncio
import sys

import moorage

INCREMENT = "echo $(( $(cat counter) + 1 )) > counter"


async def count(folder, name, times):
    async with moorage.open(folder, mode="trust") as workspace:
        session = await workspace.new_session()
        for number in range(times):
            result = await session.bash(f"{INCREMENT}; echo {number} > {name}-{number}")
            print(result.outcome, result.exit_code, flush=True)


if __name__ == "__main__":
    asyncio.run(count(sys.argv[1], sys.argv[2], int(sys.argv[3])))
