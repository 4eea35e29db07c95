"""The bundle's command line, which is the upstream runner's."""

import argparse
import asyncio
import json
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from moorage.conformance.refine.package.verify import verify
from moorage.conformance.refine.runner import run_server, run_socket
from moorage.core.errors import MoorageError, UsageError
from moorage.core.text import inert


def _parser(file: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="The conformance runner for Refine Protocol 1.0.")
    homes = (folder for folder in file.parents if (folder / "vectors").is_dir())
    parser.add_argument(
        "--root",
        type=Path,
        default=next(homes, Path()),
        metavar="DIR",
        help="the package (default: the one around this file, or the working directory)",
    )
    modes = parser.add_subparsers(dest="mode", required=True)
    checking = modes.add_parser("verify", help="check the files, digests, vectors and transcripts")
    checking.add_argument(
        "--data-only", action="store_true", help="accept a copy with only the JSON files"
    )
    checking.add_argument("--pin", type=Path, metavar="FILE", help="the digests that it must have")
    for name, flag, summary in (
        ("socket", "--client", "play a scenario against a client"),
        ("server", "--adapter", "run an adapter that starts and drives its own server"),
    ):
        mode = modes.add_parser(name, help=summary)
        mode.add_argument("--scenario", default="base-handshake", metavar="ID")
        mode.add_argument(
            flag,
            dest="command",
            nargs=argparse.REMAINDER,
            required=True,
            help="the command, as the last option",
        )
    return parser


async def _until_signalled(work: Coroutine[Any, Any, dict[str, object]]) -> dict[str, object]:
    """A signal cancels the work, so that it ends the adapter's processes first."""
    task = asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await task


def main(file: str) -> int:
    parser = _parser(Path(file).resolve())
    given = parser.parse_args()
    root = given.root.resolve()
    if given.mode != "verify" and not given.command:
        parser.error("the adapter's command is missing")
    try:
        if given.mode == "verify":
            result = verify(root, data_only=given.data_only, pin=given.pin)
        else:
            run = run_socket if given.mode == "socket" else run_server
            result = asyncio.run(_until_signalled(run(root, given.scenario, given.command)))
    except MoorageError as error:
        print(f"error: {inert(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except (KeyboardInterrupt, asyncio.CancelledError):
        return 130
    print(json.dumps(result, sort_keys=True, separators=(",", ":")))
    return 0
