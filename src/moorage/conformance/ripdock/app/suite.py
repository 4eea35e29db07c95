"""The suite that judges an App, through an adapter that docs/ripdock.md describes."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from moorage.conformance import Probe, Subject, Suite
from moorage.conformance.ripdock.app import chat, files, history, pairing, trust, validation
from moorage.conformance.ripdock.app.stage import Disguise, Listen, Stage
from moorage.conformance.ripdock.frames import SECRET_NAMES
from moorage.conformance.ripdock.requirements import REQUIREMENTS
from moorage.protocols.ripdock import RipDockError

SUITE = Suite(
    "ripdock",
    "app",
    [case for each in (pairing, trust, validation, chat, history, files) for case in each.cases],
    versions=["1"],
    timeout=60,
    concurrency=4,
    closed_errors=(RipDockError,),
    secret_names=SECRET_NAMES,
    requirements=REQUIREMENTS,
)


def subject(
    command: Sequence[str], listen: Listen, name: str, disguise: Disguise | None = None
) -> Subject[Stage]:
    @asynccontextmanager
    async def open_stage(probe: Probe) -> AsyncIterator[Stage]:
        stage = Stage(probe, command, disguise or Disguise())
        await stage.set_up(listen)
        yield stage
        stage.check_frames()

    return Subject(SUITE, name, open_stage)
