"""Valid messages as plain JSON, so that a case can bend them into invalid ones."""

import json
from typing import Any

Json = dict[str, Any]

EPOCH = "${serverEpoch}"
TOKEN = "${launchToken}"
SOURCE_IDS = ("document", "title", "third")
VERSION = {"major": 1, "minor": 0}


def payload(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def framed(content: bytes) -> bytes:
    return len(content).to_bytes(4, "big") + content


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def span(location: int, length: int) -> Json:
    return {"location": location, "length": length}


def hello(run_id: str = "kit-run", /, **changes: Any) -> Json:
    return {
        "type": "hello",
        "protocol": VERSION,
        "client": {"id": "org.moorage.kit", "version": "1", "host": "kit"},
        "hostCapabilities": {"interceptableSuggestionActionKeys": []},
        "runId": run_id,
        "launchToken": TOKEN,
        "capabilities": [],
    } | changes


def welcome(resumed: bool = False) -> Json:
    return {
        "type": "welcome",
        "protocol": VERSION,
        "serverEpoch": EPOCH,
        "runResumed": resumed,
        "limits": {"maxFrameBytes": 8_388_608, "maxSources": 2, "maxSourceBytes": 1_048_576},
        "capabilities": [],
    }


def rejected(reason: str, recovery: str) -> Json:
    message = {"type": "rejected", "reason": reason, "recovery": recovery, "protocol": VERSION}
    if reason == "incompatibleProtocol":
        message["receivedProtocol"] = {"major": 3, "minor": 1}
    return message


def body(name: str, /, **members: Any) -> Json:
    return {"type": name, **members}


def command(content: Json, sequence: int = 1) -> Json:
    return {"type": "command", "sequence": sequence, "id": f"c{sequence}", "command": content}


def event(content: Json, sequence: int = 1, cause: str | None = None) -> Json:
    envelope = {"type": "event", "sequence": sequence, "epoch": EPOCH, "event": content}
    return envelope | {"causeCommandId": cause} if cause else envelope


def snapshot(revision: str, *texts: str, syntax: str = "plainText") -> Json:
    sources = [
        {"sourceId": SOURCE_IDS[number], "text": text, "sourceSyntax": syntax}
        for number, text in enumerate(texts)
    ]
    return {"revision": revision, "sources": sources}


def suggestion(location: int = 0, old: str = "teh", new: str = "the") -> Json:
    return {
        "id": f"s{location}",
        "sourceId": "document",
        "kind": "grammar",
        "attribution": {
            "languageDisplayName": "English",
            "textDirection": "ltr",
            "checkModelDisplayName": "Kit 🧰",
        },
        "activationRange": span(location, units(old)),
        "highlightRanges": [span(location, units(old))],
        "diff": [{"kind": "delete", "text": old}, {"kind": "insert", "text": new}],
        "availableActions": ["apply", "dismiss", "explain", "report"],
    }


def presentation(status: str, revision: str = "r1", /, **members: Any) -> Json:
    colours = {"grammarColor": "#AA0000", "fluencyColor": "#0000AA"}
    diff = {"additionColor": "#00AA00", "deletionColor": "#AA0000", "showHiddenWhitespace": False}
    keys = {"applyKey": "return", "dismissKey": "escape", "activationStyle": "highlightChanges"}
    content = {
        "documentRevision": revision,
        "status": status,
        "suggestions": [],
        "appearance": {"highlight": {"style": "underline", **colours}, "diff": diff},
        "interaction": {"automaticChecksEnabled": True, "quickApply": {"enabled": True, **keys}},
    }
    return body("presentationContentReplaced", checkId=f"k-{revision}", content=content | members)


def progress(completed: int, total: int) -> Json:
    return {"completedUnitCount": completed, "totalUnitCount": total}


def edit(location: int, old: str, new: str) -> Json:
    return {"range": span(location, units(old)), "expectedText": old, "replacement": new}


def apply_requested(*edits: Json, action: str = "a1", revision: str = "r1") -> Json:
    request = {"expectedRevision": revision, "sourceId": "document", "edits": list(edits)}
    return body("applyRequested", actionId=action, transactionId=f"t-{action}", request=request)


def perform(kind: str, action: str, suggestion_id: str, revision: str = "r1") -> Json:
    reference = {"id": suggestion_id, "documentRevision": revision}
    return body("performAction", actionId=action, kind=kind, suggestion=reference)
