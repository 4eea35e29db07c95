"""What the server shows (section 12): suggestions, their look, and explanations."""

from typing import Annotated, Literal

from msgspec import Meta

from moorage.protocols.refine.values import Count, Identifier, Range, Value, distinct, require

Colour = Annotated[str, Meta(pattern=r"\A#[0-9A-F]{6}\Z")]
Name = Annotated[str, Meta(min_length=1)]
Direction = Literal["ltr", "rtl"]
ActionKind = Literal["apply", "dismiss", "explain", "report"]
SuggestionKind = Literal["grammar", "fluency", "mixed"]
DiffKind = Literal["unchanged", "delete", "insert"]
HighlightStyle = Literal["underline", "dashedUnderline", "highlight"]
ActivationStyle = Literal["highlightChanges", "showTipAndHighlight"]
Status = Literal["pending", "checking", "complete", "unavailable", "closed"]
Coverage = Literal["full", "partial"]
ActionKey = Literal[
    "tab", "escape", "return", "space", "delete", "leftArrow", "rightArrow", "upArrow", "downArrow",
    "leftShift", "rightShift", "leftOption", "rightOption", "leftControl", "rightControl",
]  # fmt: skip
Outage = Literal[
    "disconnected", "checkFailed", "engineUnavailable", "invalidDocument", "unsupportedSource",
    "resourceLimit", "writingCheckEntitlementRequired",
]  # fmt: skip
Obstacle = Literal[
    "disconnected", "engineUnavailable", "validationUnavailable", "readOnly", "nonAtomic",
    "mutationUnavailable", "mutationIndeterminate", "applyNotProven", "reportingUnavailable",
]  # fmt: skip


class Highlight(Value, frozen=True):
    style: HighlightStyle
    grammar_color: Colour
    fluency_color: Colour


class DiffLook(Value, frozen=True):
    addition_color: Colour
    deletion_color: Colour
    show_hidden_whitespace: bool


class Appearance(Value, frozen=True):
    highlight: Highlight
    diff: DiffLook


class QuickApply(Value, frozen=True):
    enabled: bool
    apply_key: ActionKey
    dismiss_key: ActionKey
    activation_style: ActivationStyle


class Interaction(Value, frozen=True):
    automatic_checks_enabled: bool
    quick_apply: QuickApply


class Attribution(Value, frozen=True):
    language_display_name: Name
    text_direction: Direction
    check_model_display_name: Name


class DiffRun(Value, frozen=True):
    kind: DiffKind
    text: str


class Suggestion(Value, frozen=True):
    id: Identifier
    source_id: Identifier
    kind: SuggestionKind
    attribution: Attribution
    activation_range: Range
    highlight_ranges: tuple[Range, ...]
    diff: tuple[DiffRun, ...]
    available_actions: tuple[ActionKind, ...]

    def __post_init__(self) -> None:
        require(distinct(self.available_actions), "a suggestion offers an action twice")


class Progress(Value, frozen=True):
    completed_unit_count: Count
    total_unit_count: Count

    def __post_init__(self) -> None:
        is_sane = self.completed_unit_count <= self.total_unit_count
        require(is_sane, "progress is past its total", "progress-order")


class Presentation(Value, frozen=True):
    document_revision: Identifier
    status: Status
    suggestions: tuple[Suggestion, ...]
    appearance: Appearance
    interaction: Interaction
    coverage: Coverage | None = None
    unavailable_reason: Outage | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        status = self.status
        fits = (
            bool(self.coverage) == (status == "complete")
            and bool(self.unavailable_reason) == (status == "unavailable")
            and (self.progress is None or status == "checking")
            and (not self.suggestions or status in ("checking", "complete"))
        )
        require(fits, f"a presentation's members do not fit the status {status}")


class ExplanationAttribution(Value, frozen=True):
    language_display_name: Name
    text_direction: Direction
    model_display_name: Name


class ExplanationStarted(Value, frozen=True, tag_field="status", tag="started"):
    attribution: ExplanationAttribution


class ExplanationStreaming(Value, frozen=True, tag_field="status", tag="streaming"):
    text: str


class ExplanationCompleted(Value, frozen=True, tag_field="status", tag="completed"):
    text: str


class ExplanationStale(Value, frozen=True, tag_field="status", tag="stale"):
    pass


class ExplanationUnavailable(Value, frozen=True, tag_field="status", tag="unavailable"):
    reason: Obstacle


Explanation = (
    ExplanationStarted
    | ExplanationStreaming
    | ExplanationCompleted
    | ExplanationStale
    | ExplanationUnavailable
)
