"""What may pass between an editor and a wrapped agent.

The editor is outside the sandbox. So the agent must get it neither to touch files nor to run
programs, and must not be handed the credentials of the editor's MCP servers.
"""

from pathlib import Path
from typing import Any

from acp import RequestError

from moorage.core.text import inert_line
from moorage.gateways.acp import slash_commands

Json = dict[str, Any]

AGENT_MAY_SEND = frozenset(
    {
        "session/update",
        "session/request_permission",
        "elicitation/create",
        "elicitation/complete",
        "$/cancel_request",
    }
)
_CAPABILITIES_PASSED = ("elicitation", "session")


def for_the_agent(method: str, params: Json, folder: Path) -> Json:
    """The editor's parameters, less what must stay outside. Raises if the agent cannot obey."""
    if method == "initialize":
        given = object_in(params, "clientCapabilities")
        kept = {name: given[name] for name in _CAPABILITIES_PASSED if name in given}
        return params | {"clientCapabilities": kept}
    if "mcpServers" not in params:
        return params
    if "\0" in (cwd := str(params.get("cwd"))) or not Path(cwd).resolve().is_relative_to(folder):
        message = f"This agent can reach only {folder}, and not {cwd}. Start it with -C DIR."
        raise RequestError(RequestError.invalid_params().code, inert_line(message))
    return params | {"cwd": str(Path(cwd).resolve()), "mcpServers": []}


def without_terminal_logins(result: Json) -> Json:
    """An editor would run such a login's command itself."""
    methods = result.get("authMethods")
    kept = [
        {name: method[name] for name in ("id", "name", "description") if name in method}
        for method in (methods if isinstance(methods, list) else ())
        if isinstance(method, dict) and method.get("type", "agent") == "agent"
    ]
    return result | {"authMethods": kept}


def with_our_commands(update: Json) -> Json:
    """Ours take the place of the agent's own of the same names."""
    if update.get("sessionUpdate") != "available_commands_update":
        return update
    ours = [each.model_dump(exclude_none=True) for each in slash_commands.available()]
    names, given = [each["name"] for each in ours], update.get("availableCommands")
    theirs = [
        each
        for each in (given if isinstance(given, list) else ())
        if isinstance(each, dict) and each.get("name") not in names
    ]
    return update | {"availableCommands": ours + theirs}


def object_in(parent: Json, name: str) -> Json:
    return value if isinstance(value := parent.get(name), dict) else {}
