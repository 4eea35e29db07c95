"""What a chat's slash commands act on."""

from dataclasses import dataclass

from moorage.cli.options import Options
from moorage.cli.terminal import Terminal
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
