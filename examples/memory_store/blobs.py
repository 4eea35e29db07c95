"""Content, named by its digest."""

from collections.abc import Mapping

from moorage.core.blobs import digest_of
from moorage.core.errors import NotFoundError


class Blobs:
    """Serves as its own batch: WF-15 lets a batch store at once, and so hold nothing."""

    def __init__(self) -> None:
        self.stored: dict[str, bytes] = {}

    @property
    def held(self) -> Mapping[str, bytes]:
        return {}

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        self.stored[digest] = data
        return digest

    def put_file(self, descriptor: int) -> tuple[str, int]:
        with open(descriptor, "rb", closefd=False) as file:
            file.seek(0)
            data = file.read()
        return self.put(data), len(data)

    def read(self, digest: str) -> bytes:
        if digest not in self.stored:
            raise NotFoundError(f"No blob {digest!r} is stored.")
        return self.stored[digest]
