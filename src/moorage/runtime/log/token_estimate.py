"""Guessing how many tokens a text takes, with no tokenizer. The guess is high on purpose."""

import re

from moorage.core.images import images_of
from moorage.core.model import AssistantMessage, Message, ToolResult

IMAGE_TOKENS = 1600
"""About the most that a provider counts for one image, once it has scaled the image down."""

_MESSAGE_TOKENS = 8
# A length alone would do for prose, but numbers, hashes and most scripts take far more tokens.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}| {2,8}|[^ ]")


def text_tokens(text: str) -> int:
    return _PIECE.subn("", text)[1]


def message_tokens(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        texts = [message.text, *(call.arguments for call in message.calls)]
        texts += [block.text for block in message.reasoning]
        # An original is mostly encrypted, and so much longer than what the model is shown.
        hidden = sum(len(block.original) for block in message.reasoning) // 6
        return (
            sum(map(text_tokens, texts)) + hidden + _MESSAGE_TOKENS * (1 + 2 * len(message.calls))
        )
    text = message.content if isinstance(message, ToolResult) else message.text
    return text_tokens(text) + _MESSAGE_TOKENS + IMAGE_TOKENS * len(images_of(message))
