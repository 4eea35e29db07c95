"""Asking about each finding in turn."""

import asyncio
import sys
from pathlib import Path

from moorage.cli.proofreading.findings import LINE_ENDING, Choice, Draft, Finding
from moorage.cli.proofreading.output import show_finding
from moorage.cli.terminal import Terminal
from moorage.core.text import inert_line
from moorage.writing.dictionary import add_word


class Interview:
    """It writes to standard error, so that standard output can still be JSON."""

    def __init__(self) -> None:
        self._terminal = Terminal(sys.stderr)
        self._has_quit = False

    async def go_through(self, draft: Draft, name: str, dictionary: Path, *, explain: bool) -> int:
        """Gives how many findings were applied. Those accepted before `q` still are."""
        if self._has_quit:
            return 0
        lines, choices, added = LINE_ENDING.split(draft.text), [], set()
        for finding in (await draft.review(explain=explain)).findings:
            if finding.original.lower() in added:
                continue
            show_finding(self._terminal, name, finding, lines)
            texts = (finding.revised, *finding.alternatives)
            answer = await self._answer(finding, texts)
            if answer == "q":
                self._has_quit = True
                break
            if answer == "a":
                add_word(dictionary, finding.original)
                added.add(finding.original.lower())
                self._terminal.line(f"Added to {inert_line(str(dictionary))}.")
            elif answer != "n":
                choices.append(Choice(finding, texts[0 if answer == "y" else int(answer) - 1]))
        return await draft.apply(choices)

    async def _answer(self, finding: Finding, texts: tuple[str, ...]) -> str:
        numbered = {
            str(number): f'{number} "{inert_line(text)}"' for number, text in enumerate(texts, 1)
        }
        offered = {"y": "[y]es", "n": "[n]o", **(numbered if len(texts) > 1 else {})}
        if finding.rule == "Spelling" and finding.original.replace("'", "").isalpha():
            offered["a"] = "[a]dd to the dictionary"
        offered["q"] = "[q]uit"
        while True:
            answer = await self._read(f"Apply? {', '.join(offered.values())}: ")
            if answer is None:
                return "q"
            answer = answer.lower()
            if (
                key := answer[0] if answer in ("yes", "no", "add", "quit") else answer or "n"
            ) in offered:
                return key

    async def _read(self, question: str) -> str | None:
        if sys.stdin.isatty():
            return await self._terminal.ask(question)
        self._terminal.line(question)  # The answers come from a script, one a line.
        line = await asyncio.to_thread(sys.stdin.buffer.readline)
        return line.decode(errors="replace").strip() if line else None
