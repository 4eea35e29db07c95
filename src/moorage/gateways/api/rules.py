"""Operations on what is allowed without asking."""

import asyncio

from moorage.core.settings import Rule
from moorage.gateways.api.operations import WORKSPACE, Call, Operations
from moorage.gateways.api.paging import Paged

operations = Operations()


@operations.add("GET", WORKSPACE + "/rules")
async def list_rules(call: Call, query: Paged) -> list[Rule]:
    """List the rules that hold in the workspace."""
    return query.of(await asyncio.to_thread((await call.workspace()).rules))


@operations.add("POST", WORKSPACE + "/rules/remove")
async def remove_rule(call: Call, body: Rule) -> Rule:
    """Take a rule out of the settings, so that what it allowed is asked about again."""
    await asyncio.to_thread((await call.workspace()).remove_rule, body)
    return body
