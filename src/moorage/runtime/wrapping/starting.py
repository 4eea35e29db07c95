"""Starting a wrapped program with its profile, its way out and its checkpoints."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import cast

import msgspec
from msgspec.structs import replace

from moorage.core.errors import MoorageError, SandboxError, UsageError
from moorage.core.profile import Setup, stand_in
from moorage.core.progress import Progress
from moorage.core.records import new_id
from moorage.core.results import Mode
from moorage.core.sandbox import WRAPPED_PROGRAMS, Wrapped, networked
from moorage.core.store import WorkspaceStore
from moorage.core.tasks import shielded
from moorage.core.text import counted, listed, valid_text
from moorage.core.wrapping import BusyView, Launch, LiveView, WrappingSandbox
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.deployment import Deployment
from moorage.runtime.egress.programs import SHIM, Caller, Reply
from moorage.runtime.egress.server import Gateway
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.presence import Presence, announced
from moorage.runtime.transaction.manager import Transactions
from moorage.runtime.wrapping.checkpoints import Checkpointing, Checkpoints, Label, recover
from moorage.runtime.wrapping.program import WrappedProgram
from moorage.runtime.wrapping.questions import LaterQuestions

FindMode = Callable[[], Awaitable[Mode]]

_LONGEST_COMMAND = 4000


class _HookInput(msgspec.Struct):
    prompt: str = ""


@dataclass
class Wrapping:
    dependencies: Dependencies
    deployment: Deployment
    transactions: Transactions
    gateway: Gateway
    parts: Checkpointing

    @asynccontextmanager
    async def start(
        self, session: str, find_mode: FindMode, launch: Launch, profile: str | None
    ) -> AsyncIterator[WrappedProgram]:
        setup, mode = self._setup(launch, profile), await find_mode()
        command = valid_text(shlex.join([setup.name, *launch.arguments[1:]])[:_LONGEST_COMMAND])

        async def new_recorder() -> Recorder:
            caller.mode = await find_mode()
            return await self.parts.branches.recorder(session, new_id("t"), caller.mode)

        started: asyncio.Future[WrappedProgram] = asyncio.get_running_loop().create_future()
        caller = Caller(
            session,
            mode,
            questions := LaterQuestions(setup.name, new_recorder),
            hosts=setup.profile.hosts,
            programs={"checkpoint": partial(_mark_turn, started), "history": _refuse_history},
        )
        async with AsyncExitStack() as stack:
            spec = await self.transactions.lasting_spec(await new_recorder())
            wrapped = Wrapped(tuple(setup.files("")), setup.home)
            sandbox = await self.dependencies.provider.acquire(replace(spec, wrapped=wrapped))
            stack.push_async_callback(sandbox.release)
            self._check_provider()  # Only now is it certain which provider this is.
            caller.scope, caller.sandbox = spec.scope, networked(sandbox)
            if setup.upstreams:
                from moorage.runtime.wrapping.api_relay import ApiRelay

                relay = ApiRelay(setup.upstreams, self.dependencies.settings.network)
                stack.push_async_callback(relay.aclose)
                caller.api = relay.serve
            admitting = self.gateway.admitting(caller, sandbox.gateway_port)
            gateway = await stack.enter_async_context(admitting)
            launch = _completed(launch, setup, gateway, self.dependencies.variables)
            label = msgspec.json.encode(Label(session, mode, setup.name, command=command))
            process = await cast(WrappingSandbox, sandbox).launch(launch, label)
            stack.enter_context(announced(self.parts.store.scratch, Presence(session, setup.name)))
            checkpoints = Checkpoints(self.parts, process.view)
            number = partial(self._branch_number, session)
            started.set_result(program := WrappedProgram(process, checkpoints, find_mode, number))
            stack.push_async_callback(program.aclose)
            yield program
        if hosts := await questions.withdraw():
            remedy = "To allow a host, list it under network.allow in the settings."
            program.notes += (f"{setup.name} was refused {listed(hosts)}. {remedy}",)

    async def recover(self, views: Sequence[LiveView]) -> None:
        """A view that cannot be saved now stays for the next process to try."""
        for view in views:
            try:
                told = await recover(self.parts, view)
            except (MoorageError, OSError) as error:
                told = f"A wrapped program's last changes could not be recovered yet. {error}"
            if told:
                self.dependencies.on_progress(Progress(told))

    async def hurry(self, view: BusyView, files: WorkspaceStore, session: str | None) -> None:
        """Before an undo of these files, have a program's newest work recorded. An agent may not
        have marked the end of a prompt that failed or was interrupted."""
        label = msgspec.json.decode(view.label, type=Label)
        is_reached = session in (None, label.session) and label.mode != "read-only"
        if is_reached and await self.parts.branches.store_for(label.session) is files:
            await view.ask_to_collect()

    def _setup(self, launch: Launch, profile: str | None) -> Setup:
        if not (launch.arguments and launch.arguments[0]):
            raise UsageError("There is no program to run.", "Name one, with its arguments.")
        if any("\0" in each for each in launch.arguments):
            raise UsageError("An argument cannot hold a NUL character.")
        if self.deployment.commit_lock_path is None:
            raise UsageError(
                "A program can be wrapped only in a folder whose history is on this machine.",
                "Use the built-in store, outside a cluster.",
            )
        self._check_provider()
        find_setup, program = self.dependencies.find_setup, launch.arguments[0]
        return find_setup(program, profile) if find_setup else Setup(program)

    def _check_provider(self) -> None:
        if WRAPPED_PROGRAMS not in (provider := self.dependencies.provider).capabilities:
            raise SandboxError(
                f"The {provider.name} sandbox cannot wrap a program.",
                "This needs the overlay sandbox. `moorage doctor` says whether that works here.",
            )

    async def _branch_number(self, session: str) -> int:
        name = await self.parts.branches.name_for(session)
        return (await self.parts.branches.view(name).log.state()).number if name else 0


def _completed(
    launch: Launch, setup: Setup, gateway: dict[str, str], passed: Container[str]
) -> Launch:
    """Variables that the user has `passed` in stay as they are, unless they hold an API's key."""
    port, _, token = gateway["MOORAGE_GATEWAY"].partition(":")
    api_url = f"http://127.0.0.1:{port}/api/{token}"
    variables = {**(setup.terminal_variables if launch.wiring.on_terminal else {})}
    variables |= setup.profile.variables
    variables = {name: value for name, value in variables.items() if name not in passed} | gateway
    for number, upstream in enumerate(setup.upstreams):
        variables[upstream.api.url_variable] = f"{api_url}/{number}"
        variables |= {name: stand_in(name) for name in upstream.keys}
    files = {name: text.encode() for name, text in setup.files(api_url).items()}
    return Launch(
        (launch.arguments[0], *setup.profile.arguments, *launch.arguments[1:]),
        {**variables, **launch.variables},
        launch.wiring,
        {**files, "checkpoint": b"#!/usr/bin/env bash\n" + SHIM},
    )


async def _mark_turn(
    started: Awaitable[WrappedProgram], caller: Caller, arguments: list[str]
) -> Reply:
    """The sandbox's `checkpoint`, which the hooks in a profile call."""
    program = await shielded(started)
    match arguments:
        case ["begin", "-"]:
            try:
                given = msgspec.json.decode(await caller.read_input(), type=_HookInput)
            except msgspec.DecodeError:
                given = _HookInput()
            await program.begin_turn(given.prompt)
        case ["begin", *words]:
            await program.begin_turn(" ".join(words))
        case ["end"] | ["end", "--json"]:
            if (result := await program.end_turn()) and result.outcome == "pending":
                waiting = counted(len(result.changes), "change")
                told = f"Approval is needed for {waiting}. In another terminal, run `moorage diff`."
                if arguments[1:]:  # The form in which several agents' hooks address the user.
                    return Reply(msgspec.json.encode({"systemMessage": told}))
                return Reply(stderr=f"{told}\n")
        case _:
            raise UsageError("Usage: checkpoint begin [PROMPT | -] | checkpoint end [--json]")
    return Reply()


async def _refuse_history(caller: Caller, arguments: list[str]) -> Reply:
    raise UsageError("A wrapped program has no `history`.", "The user can run `moorage undo`.")
