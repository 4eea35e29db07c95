"""Write the harness contract's generated files; with `--check`, fail if any is out of date."""

import json
import sys
import textwrap
from pathlib import Path

import msgspec

from moorage.connectors.schema import declaration_schema
from moorage.core.effects import Change
from moorage.core.event_schema import event_schema
from moorage.gateways.api.application import OPERATIONS
from moorage.gateways.api.openapi import document
from moorage.runtime.agent.bash_tool import BASH
from moorage.store.sqlite.database import MIGRATIONS

SCHEMAS = Path(__file__).resolve().parent.parent / "contracts/harness/2/schemas"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def generated() -> dict[str, str]:
    api = document(OPERATIONS)
    api["info"] = {"title": "The harness API", "version": "2"}
    documents = {
        "event.json": event_schema(),
        "change.json": DIALECT | msgspec.json.schema(Change),
        "bash-arguments.json": DIALECT | BASH.parameters,
        "connector.json": declaration_schema(),
        "openapi.json": api,
    }
    migrations = (
        f"-- {name}\n" + "".join(_statement(text) for text in statements)
        for name, statements in MIGRATIONS.items()
    )
    files = {name: json.dumps(value, indent=1) + "\n" for name, value in documents.items()}
    return files | {"state.sql": "\n".join(migrations)}


def _statement(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, subsequent_indent="  ") + ";\n"


def main() -> None:
    for name, text in generated().items():
        path = SCHEMAS / name
        if sys.argv[1:] != ["--check"]:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{name} is out of date. Run scripts/generate-schemas.")


if __name__ == "__main__":
    main()
