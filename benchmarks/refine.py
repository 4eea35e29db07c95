"""The Refine server on a 1 MB document, and `verify` against the makers' runner.

    python -m benchmarks.refine [--makers DIR]

Times are taken at a client, through the socket of a real `moorage refine serve`.
"""

import argparse
import asyncio
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import medians, report
from moorage.protocols.refine import Attention, Client, Identity, Presentation, Range, TextBuffer

MOORAGE = (sys.executable, "-m", "moorage")
SIZE = 1_000_000
SCREEN = 3000


class Window(TextBuffer):
    def __init__(self, text: str) -> None:
        super().__init__(text, "markdownDocument")
        self._news = asyncio.Event()

    def present(self, presentation: Presentation | None) -> None:
        super().present(presentation)
        self._news.set()

    async def shows(self, location: int) -> None:
        while not self.presentation or all(
            each.activation_range.location != location for each in self.presentation.suggestions
        ):
            await self._next()

    async def completes(self) -> Presentation:
        while not self.presentation or self.presentation.status != "complete":
            await self._next()
        return self.presentation

    async def _next(self) -> None:
        self._news.clear()
        await self._news.wait()


def document() -> str:
    """Different paragraphs of the manual's sentences, every tenth with a typo."""
    manual = " ".join(
        page.read_text() for page in sorted(Path(__file__).parents[1].glob("docs/*.md"))
    )
    sentences = re.findall(r"(?<=\. )[A-Z][a-z ,]{30,150}\.", " ".join(manual.split()))
    chance, paragraphs, size = random.Random(1), [], 0
    while size < SIZE:
        number = len(paragraphs)
        last = f"This is {'teh' if number % 10 == 0 else 'the'} end of *note* {number}."
        paragraphs.append("\n".join([*chance.sample(sentences, 2), last]) + "\n\n")
        size += len(paragraphs[-1])
    return "".join(paragraphs)


async def edit(descriptor: Path) -> None:
    window, identity = Window("A first teh."), Identity("org.moorage.benchmark", "1", "memory")
    async with Client(window, identity, descriptor=descriptor) as client:
        await window.completes()  # The engine has loaded.
        text = document()
        typo = text.index("teh", 3 * SIZE // 4)
        await asyncio.sleep(0.5)
        began = time.perf_counter()
        window.text = text
        client.attend(Attention("document", (Range(typo - SCREEN // 2, SCREEN),), typo))
        await window.shows(typo)
        visible = time.perf_counter() - began
        found = len((await window.completes()).suggestions)
        first_pass, keystrokes = time.perf_counter() - began, []
        for number in range(1, 10):
            await asyncio.sleep(0.5)
            at = window.text.index(" end of", number * SIZE // 10)
            began = time.perf_counter()
            window.text = f"{window.text[:at]}m{window.text[at:]}"
            client.changed()
            await window.completes()
            keystrokes.append(time.perf_counter() - began)
    print(f"{len(text):,} characters, {found:,} suggestions")
    for name, seconds, target in (
        ("One keystroke, in hundredths of the first pass", statistics.median(keystrokes), 100),
        ("Visible text, in fiftieths of the first pass", visible, 50),
    ):
        report(name, seconds, first_pass / target, 1)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--makers", type=Path, help="The makers' whole repository.")
    if root := parser.parse_args().makers:
        commands = {
            "ours": [*MOORAGE, "conform", "refine", "--root", root, "verify"],
            "theirs": [sys.executable, "-B", root / "runner/conformance.py", "verify"],
        }
        works = {name: lambda c=each: subprocess.check_output(c) for name, each in commands.items()}
        times = await medians(9, works)
        report("verify, against the makers' runner", times["ours"], times["theirs"], 0.5)
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [*MOORAGE, "refine", "serve", "--json", "--descriptor-dir", f"{folder}/endpoint"],
            env=os.environ | {"MOORAGE_HOME": folder},
            stdout=subprocess.PIPE,
        ) as server,
    ):
        try:
            await edit(Path(json.loads(server.stdout.readline())["descriptor"]))
        finally:
            server.terminate()


if __name__ == "__main__":
    asyncio.run(main())
