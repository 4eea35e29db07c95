"""Loopback servers for commands: a name table, a TLS mirror and a company's proxy."""

import asyncio
import base64
import hashlib
import io
import json
import socket
import ssl
import subprocess
import tarfile
import zipfile
from contextlib import asynccontextmanager, suppress

from moorage.core import addresses


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def resolve_names(monkeypatch, public=(), private=()):
    """Only these names exist, and all lead to loopback. Returns the list of lookups."""
    lookups, checked = [], addresses.checked_addresses

    async def resolve(host, port):
        lookups.append(host)
        if host not in (*public, *private, "localhost", "127.0.0.1", "::1"):
            raise socket.gaierror("Name or service not known")
        return ["::1" if host == "::1" else "127.0.0.1"]

    async def in_our_table(host, port, *, allow_private, **_):
        return await checked(
            host, port, allow_private=allow_private or host in public, resolve=resolve
        )

    monkeypatch.setattr(addresses, "checked_addresses", in_our_table)
    return lookups


def company_certificate(directory, name):
    """A server's context, and the file of its own CA, in which the key lies too."""
    path = directory / "company.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    naming = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    done = subprocess.run(
        [*command.split(), *naming, "-keyout", "-"], capture_output=True, check=True
    )
    path.write_bytes(done.stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context, path


def publish_packages(index, url):
    """The package `greeting`, for pip, npm and Go."""
    (index / "simple/greeting").mkdir(parents=True)
    with zipfile.ZipFile(index / "simple/greeting/greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "WORD = 'hello'")
        for part, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"greeting-1.0.dist-info/{part}", text)
    for name in ("greeting", "farewell", "thanks"):
        about = {"name": name, "version": "1.0.0"}
        with tarfile.open(index / f"{name}.tgz", "w:gz") as archive:
            for file, text in {
                "package.json": json.dumps(about),
                "index.js": "exports.a=1",
            }.items():
                member = tarfile.TarInfo(f"package/{file}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        digest = hashlib.sha512((index / f"{name}.tgz").read_bytes()).digest()
        integrity = f"sha512-{base64.b64encode(digest).decode()}"
        about["dist"] = {"tarball": f"{url}/{name}.tgz", "integrity": integrity}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": about}}
        (index / name).write_text(json.dumps(listing))
    (versions := index / "example.org/greeting/@v").mkdir(parents=True)
    (versions / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    (versions / "v1.0.0.mod").write_text("module example.org/greeting\n")
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as module:
        module.writestr("example.org/greeting@v1.0.0/go.mod", "module example.org/greeting\n")


@asynccontextmanager
async def company_proxy(port_behind, password):
    """Leads every host to one port of loopback. Yields its own port, and the requests it gets."""
    expected, seen = base64.b64encode(b"me:" + password.encode()), []

    async def pour(source, target):
        with suppress(OSError):
            while data := await source.read(65536):
                target.write(data)
            target.write_eof()

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        seen.append(head.partition(b" HTTP/")[0].decode())
        if expected not in head:
            writer.write(b"HTTP/1.1 407 Who are you\r\n\r\n")
        else:
            theirs, onward = await asyncio.open_connection("127.0.0.1", port_behind)
            if head.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                onward.write(b"GET /" + head.split(b"/", 3)[3])
            await asyncio.gather(pour(reader, onward), pour(theirs, writer))
            onward.close()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], seen
