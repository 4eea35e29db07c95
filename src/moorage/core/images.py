"""Images for a model: which are accepted, and what stands in for one that it cannot see."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from moorage.core.errors import UsageError
from moorage.core.model import AssistantMessage, Image, Message, ToolResult

# In base64 this is 5 MB, which is the least that the large providers accept.
LARGEST_IMAGE = 3_750_000
MOST_IMAGES = 10
"""In one message, or from one command."""

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def media_type_of(data: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)


def checked_image(data: bytes, name: str = "The image") -> Image:
    if (media_type := media_type_of(data)) is None:
        raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image.", "Convert it first.")
    if len(data) > LARGEST_IMAGE:
        raise UsageError(f"{name} is over {LARGEST_IMAGE / 1e6} MB.", "Scale it down first.")
    return Image(media_type, data)


def images_of(message: Message) -> tuple[Image, ...]:
    return () if isinstance(message, AssistantMessage) else message.images


def without_images(
    message: Message, reason: str, is_dropped: Callable[[Image], bool] = lambda image: True
) -> Message:
    """The message with a note in place of its images, so that the model does not guess at them."""
    kept = tuple(image for image in images_of(message) if not is_dropped(image))
    if isinstance(message, AssistantMessage) or len(kept) == len(message.images):
        return message
    note = f"\n[An image is left out here, so you cannot see it: {reason}.]"
    if isinstance(message, ToolResult):
        return replace(message, content=message.content + note, images=kept)
    return replace(message, text=message.text + note, images=kept)
