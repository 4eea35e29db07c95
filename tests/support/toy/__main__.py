"""`moorage`, with the toy as its only suite."""

from moorage.cli import main
from moorage.cli.commands.conform.suites import SUITES

SUITES.clear()
SUITES["toy"] = ("tests.support.toy.suite", "Judge a toy server.")
main(prog_name="moorage")
