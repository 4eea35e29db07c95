"""What each side says that it can do: capabilities, agents, settings and commands (§12)."""

from typing import Annotated, Literal

from msgspec import Meta

from moorage.protocols.ripdock.messages.fields import (
    Count,
    Key,
    Message,
    Model,
    Text,
    require_distinct,
)

SettingValue = bool | str | int | float | None
_Positive = Annotated[int, Meta(ge=1)]
_Values = Annotated[dict[Key, SettingValue], Meta(min_length=1)]
_Actions = Annotated[tuple[Key, ...], Meta(min_length=1)]


class Features(Model, frozen=True):
    streaming: bool
    semantic_blocks: bool
    attachments: bool
    generated_artifacts: bool
    runtime_transfers: bool
    artifact_http_downloads: bool
    artifact_ack: bool
    inline_images: bool
    tool_cards: bool
    html: bool


class ContentRendering(Model, frozen=True):
    plain_text: bool
    basic_markdown: bool
    rich_text_v1: bool
    json: bool
    yaml: bool
    code_blocks: bool
    external_links: bool


class RichText(Model, frozen=True):
    bold: bool
    italic: bool
    underline: bool
    inline_code: bool
    code_blocks: bool
    lists: bool
    quotes: bool


class ClientCapabilities(Model, frozen=True):
    content_rendering: ContentRendering
    rich_text_v1: RichText


class Selection(Model, frozen=True):
    selected_runtime_type: Text | None = None


class ArtifactLimits(Model, frozen=True):
    max_artifact_bytes: _Positive | None = None
    max_chunk_bytes: _Positive | None = None
    transfer_timeout_seconds: _Positive | None = None


class Abilities(Model, frozen=True):
    content_types: tuple[Text, ...]
    features: Features
    client_capabilities: ClientCapabilities
    app_metadata: Selection | None = None
    artifact_limits: ArtifactLimits | None = None

    def __post_init__(self) -> None:
        require_distinct(self.content_types)


class AppCapabilities(Message, frozen=True):
    type = "app.capabilities"
    payload: Abilities


class RuntimeCapabilities(Message, frozen=True):
    type = "runtime.capabilities"
    streaming: bool
    tools: bool
    interrupt: bool
    multimodal: bool
    attachments: bool
    background_tasks: bool
    settings: bool
    agents: bool
    agent_settings: bool
    slash_commands: bool
    generated_artifacts: bool
    runtime_transfers: bool
    artifact_http_downloads: bool
    artifact_ack: bool


class RuntimeStatus(Message, frozen=True):
    type = "runtime.status"
    status: Text
    message: str | None = None


class Choice(Model, frozen=True):
    value: Text
    label: Text


class Setting(Model, frozen=True):
    nullable = ("default",)
    key: Key
    label: Text
    type: Literal["boolean", "string", "number", "enum", "action"]
    default: SettingValue = None
    enum_values: Annotated[tuple[Text | Choice, ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        require_distinct(self.enum_values)
        if self.type == "enum" and not self.enum_values:
            raise ValueError("An enum needs `enum_values`")

    def accepts(self, value: SettingValue) -> bool:
        """Null stands for the default."""
        if self.type == "enum" and value is not None:
            choices = self.enum_values or ()
            return any(value == (c.value if isinstance(c, Choice) else c) for c in choices)
        kinds = {"boolean": (bool,), "string": (str,), "number": (int, float)}
        return self.type != "action" and (value is None or type(value) in kinds[self.type])


class RuntimeSetting(Setting, frozen=True):
    category: Text | None = None
    section: Text | None = None
    developer_only: bool | None = None


class Agent(Model, frozen=True):
    agent_id: Key
    display_name: Text
    icon: str | None = None
    accent_color: str | None = None
    background_color: str | None = None
    sort_order: Count | None = None
    settings: tuple[Setting, ...] | None = None


class RuntimeAgents(Message, frozen=True):
    type = "runtime.agents"
    runtime_id: Text
    agents: tuple[Agent, ...]


class RuntimeSettings(Message, frozen=True):
    type = "runtime.settings"
    runtime_id: Text
    settings: tuple[RuntimeSetting, ...]
    runtime_type: Text | None = None
    display_name: Text | None = None


class SettingsUpdate(Message, frozen=True, kw_only=True):
    runtime_id: Text
    settings: _Values | None = None
    actions: _Actions | None = None

    def __post_init__(self) -> None:
        require_distinct(self.actions)
        if self.settings is None and self.actions is None:
            raise ValueError("An update needs `settings` or `actions`")

    def fits(self, advertised: tuple[Setting, ...]) -> bool:
        known = {setting.key: setting for setting in advertised}
        values = (self.settings or {}).items()
        return all(key in known and known[key].accepts(value) for key, value in values) and all(
            key in known and known[key].type == "action" for key in self.actions or ()
        )


class RuntimeSettingsUpdate(SettingsUpdate, frozen=True):
    type = "runtime.settings.update"


class AgentSettingsUpdate(SettingsUpdate, frozen=True, kw_only=True):
    type = "agent.settings.update"
    agent_id: Text


class SlashCommand(Model, frozen=True):
    name: Key
    display: Annotated[str, Meta(pattern=r"^/[A-Za-z0-9_.:-]+\Z")]
    description: Text
    argument_hint: Text | None = None
    category: Text | None = None
    aliases: tuple[Key, ...] | None = None

    def __post_init__(self) -> None:
        require_distinct(self.aliases)


class RuntimeSlashCommands(Message, frozen=True):
    type = "runtime.slash_commands"
    runtime_id: Text
    commands: tuple[SlashCommand, ...]

    def __post_init__(self) -> None:
        require_distinct(self.commands)
