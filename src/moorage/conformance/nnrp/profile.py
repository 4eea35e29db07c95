"""Selecting an API profile's recipes for an adapter, and checking the events that it saw."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from moorage.conformance.nnrp.baseline import matrix, selection_of
from moorage.conformance.nnrp.documents.base import (
    Artifacts,
    Refused,
    paired,
    read,
    require,
    require_same,
    same_json,
    schema_url,
    within,
)
from moorage.conformance.nnrp.documents.baseline import ProtocolManifest
from moorage.conformance.nnrp.documents.profile import (
    ApiCapabilities,
    ApiCase,
    ApiExpectation,
    ApiPlan,
    ApiRequest,
    ApiResult,
    ApiResults,
    ProfileManifest,
    Recipe,
)
from moorage.conformance.nnrp.gate import Reported, Tally, tally

PROFILE, SCHEMA_VERSION = "openai-compatible", "openai-compatible/1"


def recipes_of(profile: Path, protocol: Path | None) -> list[Path]:
    manifest = read(profile, ProfileManifest)
    if protocol:
        version = read(protocol, ProtocolManifest).protocol_version
        problem = f"{profile}: `$.protocol_baselines` does not list {version}."
        require(version in manifest.protocol_baselines, problem)
    return [profile.parent / name for name in manifest.recipe_manifests]


def plan_profile(capabilities: Path, recipes: Sequence[Path], artifacts: Artifacts) -> ApiPlan:
    claims, cases = read(capabilities, ApiCapabilities), []
    with within(capabilities):
        require_same(
            ApiResults(PROFILE, SCHEMA_VERSION, "", []), claims, "profile", "schema_version"
        )
    for path in recipes:
        recipe = read(path, Recipe)
        with within(path):
            require_same(claims, recipe, "profile", "schema_version")
        body, hints = (
            _filled(v, recipe.parameters) for v in (recipe.request.body, recipe.request.nnrp)
        )
        needs = sorted(set(recipe.required_capabilities or _implied_needs(recipe)))
        request = ApiRequest(body, hints)
        cases.append(
            ApiCase(recipe.id, recipe.operation, recipe.status, needs, request, recipe.expect)
        )
    claimed = set(_tokens(claims))
    return ApiPlan(
        claims.profile,
        claims.schema_version,
        claims.adapter,
        artifacts,
        matrix(cases, claimed),
        [case for case in cases if selection_of(case, claimed) == "selected"],
        schema=schema_url("api-profile-execution-plan"),
    )


def validate_profile(plan: ApiPlan, report: ApiResults) -> Tally:
    require_same(plan, report, "profile", "schema_version", "adapter")
    pairs = paired(plan.cases, report.results)
    for index, (case, result) in enumerate(pairs):
        if result.outcome == "passed":
            with within(f"`$.results[{index}]` ({result.id})"):
                check_events(case.expect, result)
    labels = {name: name for name in ("passed", "failed", "skipped")}
    return tally("cases", labels, (Reported(c.id, c.status, result.outcome) for c, result in pairs))


def check_events(expect: ApiExpectation, result: ApiResult) -> None:
    require(
        result.terminal == expect.terminal,
        f"It ends in {result.terminal}, and must end in {expect.terminal}.",
    )
    kinds, start = [event["type"] for event in result.events], 0
    for wanted in expect.events:
        least = int(not wanted.optional) if wanted.min_count is None else wanted.min_count
        if (count := kinds.count(wanted.type)) < least:
            raise Refused(f"It has {count} of {wanted.type}, and needs at least {least}.")
        if least:
            require(wanted.type in kinds[start:], f"Its {wanted.type} is out of order.")
            start = kinds.index(wanted.type, start) + 1
            event = result.events[start - 1]
            for name, value in wanted.fields.items() if isinstance(wanted.fields, dict) else ():
                is_there = name != "type" and name in event and _contains(event[name], value)
                require(is_there, f"The `{name}` of its {wanted.type} must hold {value!r}.")
    if result.terminal != "success":
        require(f"response.{result.terminal}" in kinds, f"It lacks response.{result.terminal}.")


def member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _tokens(claims: ApiCapabilities) -> Iterator[str]:
    yield from (f"api.level{level}" for level in claims.compatibility_levels)
    for operation in claims.operations:
        yield f"api.{operation.name}"
        abilities = ("streaming", "non_streaming", "tool_calls", "cancellation")
        yield from (f"api.{name}" for name in abilities if getattr(operation, name))
    for extension in claims.extensions:
        yield f"api.extension.{extension.name}"
        if extension.critical:
            yield f"api.extension.{extension.name}.critical"


def _implied_needs(recipe: Recipe) -> Iterator[str]:
    body, hints = recipe.request.body, recipe.request.nnrp
    yield f"api.{recipe.operation}"
    yield "api.streaming" if member(body, "stream") is True else "api.non_streaming"
    if isinstance(tools := member(body, "tools"), list) and tools:
        yield "api.tool_calls"
    if type(after := member(hints, "cancel_after_events")) is int and after >= 0:
        yield "api.cancellation"
    if isinstance(extensions := member(hints, "extensions"), list):
        yield from (f"api.extension.{name}" for name in extensions if isinstance(name, str))


def _filled(value: Any, parameters: Mapping[str, str]) -> Any:
    """Only a string that is all of one `${NAME}` is replaced."""
    if isinstance(value, dict):
        return {name: _filled(inner, parameters) for name, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, parameters) for inner in value]
    if isinstance(value, str) and value.startswith("${") and value.endswith("}"):
        return parameters.get(value[2:-1], value)
    return value


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(name in whole and _contains(whole[name], part[name]) for name in part)
    if isinstance(whole, list) and isinstance(part, list):
        return len(part) <= len(whole) and all(map(_contains, whole, part))
    return same_json(whole, part)
