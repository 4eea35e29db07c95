"""The certificate of a server that was given none."""

import hashlib
import os
import socket
import tempfile
from collections.abc import Iterable
from pathlib import Path

from moorage.core.errors import StoreError
from moorage.protocols.nnrp import ServerTls


def own_certificate(home: Path, hosts: Iterable[str]) -> tuple[ServerTls, Path]:
    """A self-signed identity for `hosts`, kept so that clients need to copy it only once."""
    named = {*hosts, "localhost", "127.0.0.1", "::1", socket.gethostname()}
    names = sorted(named - {"", "0.0.0.0", "::"})
    digest = hashlib.sha256(" ".join(names).encode()).hexdigest()[:12]
    folder = home / "nnrp" / digest
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    try:
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            made = ServerTls.self_signed(*names)
            draft = Path(tempfile.mkdtemp(dir=folder.parent))  # Only its owner can enter it.
            (draft / certificate.name).write_bytes(made.certificate)
            (draft / key.name).touch(0o600)
            (draft / key.name).write_bytes(made.key)
            os.rename(draft, folder)
        return ServerTls(certificate.read_bytes(), key.read_bytes()), certificate
    except OSError as error:
        raise StoreError(
            f"The server's certificate cannot be kept in {folder}: {error.strerror}.",
            "Remove that folder, or pass --certificate and --key.",
        ) from None
