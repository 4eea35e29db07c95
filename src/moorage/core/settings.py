"""What a user may tune, with the defaults."""

from typing import Annotated

from msgspec import Meta, Struct

from moorage.core.results import Mode

Count = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0, le=7 * 24 * 3600)]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    timeout: Seconds = 120
    """For a command that asks for no other."""
    max_timeout: Seconds = 1800
    """The most that a model may ask for."""
    output_bytes: Count = 16_000
    """How much of each stream a result shows, half from its start and half from its end."""
    spill_bytes: Count = 16_000_000
    """How much of each stream is kept raw."""
    steps: Count = 100
    """Model decisions in one turn."""
    tokens: Count = 5_000_000
    """Input and output tokens in one turn, cached input aside."""
    lease_wait: Seconds = 600
    """How long to wait for another process that is using the workspace."""


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    mode: Mode = "auto"
    model: str | None = None
    sandbox: str | None = None
    limits: Limits = Limits()
