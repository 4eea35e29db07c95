"""Moorage as the client that the kit's own cases judge."""

import asyncio

from moorage.conformance.nnrp.cases.client import REQUESTS
from moorage.protocols import nnrp


async def call(url: str) -> None:
    async with await nnrp.connect(url) as client, await client.open_session() as session:
        calls = (session.call(b"Say hello.") for _ in range(REQUESTS))
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
