"""A warm `bash` call through `moorage mcp`, against `session.bash` in this process."""

import asyncio
import itertools
import os
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

import moorage
from benchmarks.measure import medians, report


async def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        (folder := (top := Path(directory)) / "folder").mkdir()
        server = StdioServerParameters(
            command=sys.executable,
            args=["-m", "moorage", "mcp", "-C", str(folder)],
            env=os.environ | {"MOORAGE_HOME": str(top / "home")},
        )
        async with moorage.open(folder, home=top / "home") as workspace, Client(server) as client:
            session, numbers = await workspace.new_session(), itertools.count()

            async def over_mcp(command: str) -> None:
                if (result := await client.call_tool("bash", {"command": command})).is_error:
                    raise RuntimeError(f"{command!r} gave {result}")

            for name, template in (("true", "true"), ("one-file edit", "echo {} > file")):
                works = {
                    side: lambda run=run, template=template: run(template.format(next(numbers)))
                    for side, run in (("mcp", over_mcp), ("direct", session.bash))
                }
                times = await medians(8, works, burst=25)
                report(f"{name} over MCP / session.bash", times["mcp"], times["direct"], 2)


if __name__ == "__main__":
    asyncio.run(main())
