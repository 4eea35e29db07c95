"""An editor for `moorage acp`, built on the protocol's official client."""

import asyncio
import os
from contextlib import asynccontextmanager

from acp import PROTOCOL_VERSION, schema, spawn_agent_process

from tests.support.command_line import MOORAGE


class Editor:
    """Each of `answers` is an option's ID, or `None` for no choice. After them, nobody answers."""

    def __init__(self, answers):
        self.answers, self.asked, self.statuses, self.written = list(answers), [], {}, []
        self.said = self.heard = self.output = ""
        self.commands = asyncio.get_running_loop().create_future()
        self.agent = self.session = None

    async def start(self, folder):
        self.session = (await self.agent.new_session(cwd=str(folder))).session_id
        return self.session

    async def prompt(self, text, *more):
        self.said = ""
        blocks = [schema.TextContentBlock(text=text), *more]
        reply = await self.agent.prompt(session_id=self.session, prompt=blocks)
        return reply.stop_reason

    async def session_update(self, session_id, update, **_):
        match update:
            case schema.AgentMessageChunk():
                self.said += update.content.text
            case schema.UserMessageChunk():
                self.heard += update.content.text
            case schema.AvailableCommandsUpdate() if not self.commands.done():
                self.commands.set_result([each.name for each in update.available_commands])
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self.output = str(update.content)
                if update.status:
                    self.statuses[update.tool_call_id] = update.status

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if not self.answers:
            await asyncio.Future()
        choice = self.answers.pop(0)
        outcome = schema.AllowedOutcome(option_id=choice) if choice else schema.DeniedOutcome()
        return schema.RequestPermissionResponse(outcome=outcome)

    async def write_text_file(self, session_id, path, content, **_):
        self.written.append(path)


@asynccontextmanager
async def editor(*arguments, answers=()):
    client = Editor(answers)
    command = (*MOORAGE, "acp", *map(str, arguments))
    spawned = spawn_agent_process(
        client, *command, env=dict(os.environ), transport_kwargs={"stderr": None}
    )
    async with spawned as (client.agent, _):
        files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
        client.greeting = await client.agent.initialize(
            protocol_version=PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(fs=files, terminal=True),
        )
        yield client
