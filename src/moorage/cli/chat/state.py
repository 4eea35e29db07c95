"""What a chat's slash commands act on."""

from collections.abc import Callable
from dataclasses import dataclass

from moorage.cli.options import Options
from moorage.cli.terminal import Terminal
from moorage.core.records import TurnInfo
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace


@dataclass
class ChatState:
    """What a slash command acts on, and may change."""

    options: Options
    workspace: Workspace
    session: Session
    terminal: Terminal
    is_over: bool = False
    merge: str | None = None
    """The turn of a `/merge`, until the chat goes on. A merge has a session of its own."""

    async def session_for(self, wants: Callable[[TurnInfo], bool]) -> Session:
        """That of the merge, if a command `wants` it as it now stands. Otherwise the chat's."""
        if self.merge and wants(turn := await self.workspace.turn(self.merge)):
            return await self.workspace.session(turn.session)
        return self.session

    async def deciding(self) -> str:
        """The ID of the session whose approval is meant."""
        return (await self.session_for(lambda merge: merge.state == "waiting")).id
