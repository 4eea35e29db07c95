"""The sandbox's `output` program, with which a model reads what a result left out."""

from moorage.core import events
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.store import WorkspaceStore
from moorage.runtime.gateway.programs import Caller, Reply


async def whole_output(store: WorkspaceStore, caller: Caller, arguments: list[str]) -> Reply:
    match arguments:
        case [execution] | [execution, "stdout" | "stderr"] if not execution.startswith("-"):
            finished = await _find(store, caller.session, execution)
        case _:
            raise UsageError("Usage: output ID [stdout|stderr]")
    text, spill = (
        (finished.stderr, finished.stderr_spill)
        if arguments[1:] == ["stderr"]
        else (finished.stdout, finished.stdout_spill)
    )
    if spill is None:
        return Reply(text.encode())
    cut = f"Only the first {spill.kept:,} of {spill.size:,} bytes were kept.\n"
    return Reply(await store.read_blob(spill.digest), cut if spill.kept < spill.size else "")


async def _find(store: WorkspaceStore, session: str, execution: str) -> events.CommandFinished:
    after = 0
    while page := await store.read_events(
        session, after, limit=200, types=[events.CommandFinished.type]
    ):
        for event in page:
            if isinstance(event.data, events.CommandFinished) and event.data.execution == execution:
                return event.data
        after = page[-1].seq
    raise NotFoundError("This session has no command with that ID.")
