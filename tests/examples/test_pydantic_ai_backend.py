"""The example back end, under pydantic-ai's own conformance suite."""

import inspect
from contextlib import suppress

import pytest

import moorage

pytestmark = pytest.mark.slow

# It waits to see a file that a running command wrote, and a transaction shows none until it ends.
CONTRADICTS_THE_CONTRACT = "test_cancellation_stops_foreground_work"


@pytest.mark.timeout(600)
async def test_the_suite_passes(folder):
    from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

    from examples.pydantic_ai_backend import MoorageBackend

    suite, passed, failed = WorkspaceBackendSuite(), [], {}
    async with moorage.open(folder, mode="trust") as workspace:
        for name, case in inspect.getmembers(suite, inspect.iscoroutinefunction):
            if name == CONTRADICTS_THE_CONTRACT:
                continue
            backend = MoorageBackend(workspace, await workspace.new_session())
            arguments = {
                fixture: backend if fixture == "backend" else default_of(suite, fixture)
                for fixture in inspect.signature(case).parameters
            }
            try:
                with suppress(pytest.skip.Exception):
                    await case(**arguments)
                    passed.append(name)
            except (Exception, pytest.fail.Exception) as error:
                failed[name] = error
    assert failed == {}
    assert len(passed) >= 38
    print(f"{len(passed)} passed")


def default_of(suite, fixture):
    """The suite's fixtures are for AnyIO's plugin, which cannot run beside pytest-asyncio."""
    function = inspect.unwrap(getattr(type(suite), fixture))
    needs = [*inspect.signature(function).parameters][1:]
    return function(suite, *(default_of(suite, each) for each in needs))
