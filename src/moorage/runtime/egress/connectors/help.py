"""What `connector --help` tells a model, at each of its three levels."""

import json
from collections.abc import Mapping, Sequence

from moorage.core.connector import ConnectorTool, Listing
from moorage.runtime.egress.connectors.flags import properties_of, types_of

_USAGE = """\
connector NAME --help               Its tools
connector NAME TOOL --help          A tool's flags
connector NAME TOOL [--FLAG VALUE]… Call it. The reply is JSON on standard output
  -                                 Read more arguments from standard input, as a JSON object
  --FLAG -                          Read this one value from standard input
  -o FILE                           Save the reply, as it came, to a file
connector list [NAME]               The connectors, or one's tools, as JSON

Credentials are added for you. A tool that writes may need the user's approval.
Exit codes: 0 done, 1 the service reported an error, 2 wrong usage, 69 no reply,
75 waiting for approval (do not repeat the call), 77 refused.
"""
_SUMMARY_LENGTH = 120


def overview(listings: Sequence[Listing]) -> str:
    rows = [(each.name, _summary(each.description)) for each in listings]
    attached = f"Connectors:\n{_table(rows)}" if rows else "No connector is attached.\n"
    return f"{_USAGE}\n{attached}"


def of_connector(name: str, tools: Sequence[ConnectorTool]) -> str:
    rows = [(t.name, "[writes] " * t.writes + _summary(t.description)) for t in tools]
    return f"Tools of {name}:\n{_table(rows)}For one's flags: connector {name} TOOL --help\n"


def of_tool(name: str, tool: ConnectorTool) -> str:
    required = tool.parameters.get("required")
    rows = []
    for key, schema in properties_of(tool).items():
        details = schema if isinstance(schema, Mapping) else {}
        notes = ["required"] if isinstance(required, list) and key in required else []
        notes += [f"{k}: {json.dumps(details[k])}" for k in ("enum", "default") if k in details]
        meaning = " ".join(str(details.get("description", "")).split())
        flag = f"--{key} {'|'.join(types_of(schema)) or 'json'}"
        rows.append((flag, f"{meaning} ({'; '.join(notes)})".removesuffix("()").strip()))
    kind = "writes" if tool.writes else "reads"
    return (
        f"connector {name} {tool.name} ({kind})\n{tool.description}".strip() + f"\n{_table(rows)}"
    )


def _summary(description: str) -> str:
    return description.strip().partition("\n")[0][:_SUMMARY_LENGTH]


def _table(rows: Sequence[tuple[str, str]]) -> str:
    width = max((len(name) for name, _ in rows), default=0)
    return "".join(f"  {name:<{width}}  {text}".rstrip() + "\n" for name, text in rows)
