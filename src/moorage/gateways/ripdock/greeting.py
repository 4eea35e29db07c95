"""What the Runtime says about itself (§12). It has one agent: that of the served folder."""

from typing import get_args

from moorage.core.results import Mode
from moorage.core.text import valid_text
from moorage.core.version import VERSION
from moorage.gateways.ripdock.hub import Hub
from moorage.gateways.ripdock.trust.devices import Device, Grant
from moorage.protocols.ripdock import messages as m

MODES: tuple[Mode, ...] = get_args(Mode)  # From tight to loose.

METADATA = m.RuntimeMetadata("Moorage", "#ffffff", "⚓", "#0b5394")
POLICY = m.EndpointPolicy(m.MessageLimit(m.MAX_MESSAGE_BYTES))
_CAPABILITIES = m.RuntimeCapabilities(
    **dict.fromkeys(m.RuntimeCapabilities.__struct_fields__, True) | {"multimodal": False}
)

# Each slash command's description, arguments, and the grant that it needs.
COMMANDS: dict[str, tuple[str, str | None, Grant | None]] = {
    "approve": ("Allow what the agent is waiting for", "[ID]", "approve"),
    "deny": ("Refuse what the agent is waiting for", "[ID] [REASON]", "approve"),
    "diff": ("Show all of the change that is waiting, or of a branch", "[BRANCH]", None),
    "undo": ("Take back this conversation's last change, or one turn", "[TURN]", "undo"),
    "redo": ("Put back what was undone last", "[TURN]", "undo"),
    "branches": ("List the branches", None, None),
    "merge": ("Apply a branch's changes to the folder", "BRANCH", "approve"),
    "drop": ("Discard a branch", "BRANCH", "undo"),
    "mode": ("Show or set which changes need approval", "[MODE]", None),
    "help": ("List these commands", None, None),
}


def is_looser(mode: Mode, than: Mode) -> bool:
    return MODES.index(mode) > MODES.index(than)


def mode_for(hub: Hub, device: Device, current: Mode | None = None) -> Mode:
    """The mode of this Device's next turn, in a session whose mode is `current`."""
    wanted = device.mode or current or hub.mode
    if "loosen" in device.grants:
        return wanted
    return min(wanted, current or wanted, hub.mode, key=MODES.index)


def agent(hub: Hub, device: Device) -> m.Agent:
    allowed = MODES if "loosen" in device.grants else MODES[: MODES.index(hub.mode) + 1]
    mode = m.Setting("mode", "Mode", "enum", mode_for(hub, device), allowed)
    name = valid_text(hub.workspace.folder.name) or "Agent"
    return m.Agent(hub.workspace.id, name, settings=(mode,))


def runtime_settings(device: Device) -> tuple[m.RuntimeSetting, ...]:
    """RipDock has no member for a current value, so `default` carries it."""
    return (
        m.RuntimeSetting("show_commands", "Show commands", "boolean", device.shows_commands),
        m.RuntimeSetting("reset", "Reset this Device's settings", "action"),
    )


def commands(device: Device) -> tuple[m.SlashCommand, ...]:
    return tuple(
        m.SlashCommand(name, f"/{name}", description, hint)
        for name, (description, hint, grant) in COMMANDS.items()
        if grant is None or grant in device.grants
    )


def greeting(hub: Hub, device: Device) -> list[m.Message]:
    identity, id = hub.registry.identity, hub.runtime_id
    introduction = m.RuntimeIntroduction(
        runtime_id=id,
        display_name=identity.display_name,
        runtime_public_key=identity.public_key,
        runtime_public_key_fingerprint=identity.public_key_fingerprint,
        runtime_identity_created_at=identity.created_at,
        runtime_identity=identity,
        runtime_metadata=METADATA,
        runtime_type="moorage",
        runtime_version=VERSION,
    )
    return [introduction, _CAPABILITIES, *catalogs(hub, device)]


def catalogs(hub: Hub, device: Device) -> list[m.Message]:
    """The part of the greeting that can change."""
    return [
        m.RuntimeAgents(hub.runtime_id, (agent(hub, device),)),
        m.RuntimeSlashCommands(hub.runtime_id, commands(device)),
        m.RuntimeSettings(hub.runtime_id, runtime_settings(device), "moorage"),
    ]
