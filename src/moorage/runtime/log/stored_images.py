"""Keeping images as blobs, so that events stay small."""

from collections.abc import Iterable

from moorage.core.blobs import BlobWriter
from moorage.core.events import StoredImage
from moorage.core.model import Image


def store_images(images: Iterable[Image], blobs: BlobWriter) -> tuple[StoredImage, ...]:
    """Needs the lease until the event is committed, or `gc` could take the blobs."""
    return tuple(StoredImage(image.media_type, blobs.put(image.data)) for image in images)
