"""Explain and Report."""

import json
import logging
import os
from datetime import UTC, datetime
from pathlib import Path

from moorage.gateways.refine.link import Link
from moorage.gateways.refine.offers import Offer
from moorage.protocols.refine import presentation as p
from moorage.protocols.refine.messages import ExplanationReplaced

logger = logging.getLogger(__name__)


async def explain(link: Link, cause: str, action_id: str, offer: Offer) -> None:
    def send(update: p.Explanation) -> None:
        link.send(ExplanationReplaced(action_id, update), cause)

    engine, correction, text = offer.finding.engine, offer.finding.correction, ""
    send(
        p.ExplanationStarted(
            p.ExplanationAttribution(correction.language, offer.direction, engine.name)
        )
    )
    try:
        async for piece in engine.explain(offer.block.prose, correction):
            text += piece
            send(p.ExplanationStreaming(text))
    except Exception as error:
        logger.warning("An explanation failed with %s.", type(error).__name__)
        send(p.ExplanationUnavailable("engineUnavailable"))
    else:
        send(p.ExplanationCompleted(text))


def report(destination: Path, offer: Offer) -> bool:
    """Append a line to the user's own file. Gives whether that worked."""
    diff = offer.diff()
    record = {
        "v": 1,
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "engine": offer.finding.engine.name,
        "language": offer.finding.correction.language,
        "context": offer.block.prose,
        "original": "".join(run.text for run in diff if run.kind != "insert"),
        "revised": "".join(run.text for run in diff if run.kind != "delete"),
    }
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK
        with open(os.open(destination, flags, 0o600), "w", encoding="utf-8") as file:
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
    except OSError as error:
        logger.warning("A report was not saved: %s.", error.strerror)
        return False
    return True
