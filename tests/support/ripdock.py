"""Moorage's RipDock Runtime in this process, and its App, over real TLS."""

import asyncio
import json
import os
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema_rs

import moorage
from moorage.app.devices import open_registry, ripdock_folder
from moorage.conformance.ripdock.tamper import Tamper
from moorage.gateways.ripdock.service import RipDockOptions, ripdock_service
from moorage.gateways.ripdock.trust.operator import Operator
from moorage.protocols.ripdock import App, Profiles, TextAdded, Vault, pair
from tests.support.scripted import ScriptedModel


@cache
def makers_validator(name="event"):
    """`None` without the makers' files."""
    if root := os.environ.get("MOORAGE_UPSTREAM"):
        paths = Path(root, "ripdock/schemas").glob("*.schema.json")
        schemas = {path.name: json.loads(path.read_text()) for path in paths}
        # Every frame is checked, so this is the fast validator, which is only for development.
        registry = jsonschema_rs.Registry([(each["$id"], each) for each in schemas.values()])
        return jsonschema_rs.validator_for(
            schemas[f"{name}.schema.json"], registry=registry, offline=True
        )
    return None


class Harbour:
    """`frames` has every event in either direction."""

    def __init__(self, home, folder, scratch):
        self.model = ScriptedModel()
        self.frames = []
        self.downloads = scratch / "downloads"
        self.apps = AsyncExitStack()
        self._places = home, folder
        self._running = AsyncExitStack()
        self._port = 0

    async def start(self, mode="auto", **options):
        await self._running.aclose()
        (home, folder), enter = self._places, self._running.enter_async_context
        self.workspace = await enter(moorage.open(folder, model=self.model))
        self.registry = await enter(open_registry(home))
        self.operator = Operator(self.registry)
        tamper = Tamper(self._record, self._record)
        self.service = await enter(
            ripdock_service(
                *(self.registry, self.workspace, mode, ripdock_folder(home)),
                RipDockOptions(ports=(self._port,), **options),
                lambda app: tamper.around(app, {}),
            )
        )
        self._port = urlsplit(self.service.url).port

    async def close(self):
        await self.apps.aclose()
        await self._running.aclose()
        if validator := makers_validator():
            assert [frame for frame in self.frames if not validator.is_valid(frame)] == []

    async def pair(self, name="phone", target=None, **options):
        def approve(profile):
            self._approving = asyncio.create_task(self.operator.approve(profile.device.device_id))

        options.setdefault("certificate", self.service.certificate.read_text())
        profiles = self.profiles_of(name)
        return await pair(profiles, target or self.service.url, on_waiting=approve, **options)

    def profiles_of(self, name):
        return Profiles(Vault(self.downloads.with_name(name)))

    def device(self, name="phone"):
        return self.profiles_of(name).get().device.device_id

    async def app(self, name="phone"):
        if not self.profiles_of(name).all():
            await self.pair(name)
        return await self.apps.enter_async_context(
            App(self.profiles_of(name), downloads=self.downloads)
        )

    def _record(self, frame, memory):
        if not frame.get("type", "").startswith("("):
            self.frames.append(frame)
        return [frame]


async def answer(app, conversation, text, file=None):
    updates = [update async for update in app.ask(conversation, text, file)]
    return "".join(update.text for update in updates if isinstance(update, TextAdded))
