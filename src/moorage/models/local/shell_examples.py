"""What a small model is told about the bash tool. It learns more from examples than from rules."""

from typing import NamedTuple

INSTRUCTIONS = (
    "You do tasks in the user's folder by running bash commands there. "
    "Reply with one short bash command that does the whole task, using relative paths. "
    "Do only what was asked. You will see the result. "
    "If the command failed, try a corrected one. "
    'Once it has worked, reply with "Answer:" and one sentence.'
)


class Example(NamedTuple):
    context: str
    task: str
    steps: tuple[tuple[str, str], ...]
    answer: str


EXAMPLES = (
    Example(
        "Files: bill-may.pdf, bill-june.pdf, cat.gif",
        "Put the PDFs away under a directory called paid",
        (
            (
                "mkdir -p paid && mv *.pdf paid/",
                "exit code 0\nApplied: created paid/, renamed bill-may.pdf -> paid/bill-may.pdf, "
                "renamed bill-june.pdf -> paid/bill-june.pdf",
            ),
        ),
        "I moved the two PDFs into paid.",
    ),
    Example(
        "Files: music/, road trip.m3u",
        "How big is road trip.m3u?",
        (('du -h "road trip.m3u"', "exit code 0\n12K\troad trip.m3u"),),
        "It takes 12K.",
    ),
    Example(
        "Files: letter.tex, refs.bib",
        "Fix the typo teh in letter.tex",
        (("sed -i 's/teh/the/g' letter.tex", "exit code 0\nApplied: modified letter.tex"),),
        "I corrected the typo in letter.tex.",
    ),
    Example(
        "Files: v1.yaml, v2.yaml",
        "Record how v1.yaml and v2.yaml compare side by side in review.out",
        (("paste v1.yaml v2.yaml > review.out", "exit code 0\nApplied: created review.out"),),
        "I wrote them side by side in review.out.",
    ),
)
