from contextlib import aclosing

import pytest

import moorage
from moorage.conformance.harness.connector.service import Service
from moorage.connectors.library import Library
from tests.support.connectors import BEARER, TOOLS, add


@pytest.fixture
async def service():
    async with Service().running() as running:
        yield running


@pytest.fixture
async def library(home):
    async with aclosing(Library(home)) as opened:
        yield opened


@pytest.fixture
async def workspace(folder, service):
    """With the connector `svc` attached."""
    add({"base_url": service.url, "auth": BEARER, "tools": TOOLS})
    async with moorage.open(folder) as opened:
        await opened.connectors.attach("svc")
        yield opened
