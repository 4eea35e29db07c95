"""What a small model is told about the bash tool. It learns more from examples than from rules."""

from typing import NamedTuple

INSTRUCTIONS = (
    "You do tasks in the user's folder by running bash commands there. "
    "Reply with one short bash command that does the whole task, using relative paths. "
    "Before you move or copy files into a folder, make it with mkdir -p. "
    "You will see the result. If the command failed, try a corrected one. "
    'Once it has worked, reply with "Answer:" and one sentence.'
)


class Example(NamedTuple):
    task: str
    steps: tuple[tuple[str, str], ...]
    answer: str


EXAMPLES = (
    Example(
        "How big is song.ogg?", (("du -h song.ogg", "exit code 0\n2M\tsong.ogg"),), "It takes 2M."
    ),
    Example(
        r"Copy road\ trip.m3u to spare.m3u",
        ((r"cp road\ trip.m3u spare.m3u", "exit code 0\nApplied: created spare.m3u"),),
        "I copied it to spare.m3u.",
    ),
    Example(
        "Fix the typo teh in letter.tex",
        (("sed -i 's/teh/the/g' letter.tex", "exit code 0\nApplied: modified letter.tex"),),
        "I corrected the typo in letter.tex.",
    ),
    Example(
        "Show v1.yaml and v2.yaml side by side in review/both.out",
        (
            (
                "paste v1.yaml v2.yaml > review/both.out",
                "exit code 1\nstderr:\nbash: review/both.out: No such file or directory",
            ),
            (
                "mkdir -p review && paste v1.yaml v2.yaml > review/both.out",
                "exit code 0\nApplied: created review/, created review/both.out",
            ),
        ),
        "I wrote them side by side in review/both.out.",
    ),
    Example(
        "Put my invoices (the PDFs) into a folder called paid",
        (
            (
                "mkdir -p paid && mv *.pdf paid/",
                "exit code 0\nApplied: created paid/, renamed rent.pdf -> paid/rent.pdf",
            ),
        ),
        "I moved rent.pdf into paid.",
    ),
)
