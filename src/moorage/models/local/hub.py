"""Listing and downloading a Hugging Face repository's files, resumably and cancellably."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import httpx2
import msgspec
from msgspec import Struct, field

from moorage.core.errors import ModelError
from moorage.core.http_client import http_client
from moorage.core.text import inert_line
from moorage.models.hosted.endpoint import join_url, read_key

RETRY_DELAY = 1.0
_RETRIES = 3
_BLOCK = 1 << 22


class _Lfs(Struct):
    oid: str


class HubFile(Struct):
    path: str
    size: int = 0
    kind: str = field(default="file", name="type")
    oid: str = ""
    lfs: _Lfs | None = None

    @property
    def local_name(self) -> str:
        """Named by content, so a partial download is never continued from a newer file."""
        identity = f"{self.path}\n{self.size}\n{self.lfs.oid if self.lfs else self.oid}"
        return hashlib.sha256(identity.encode()).hexdigest()[:24]


class Hub:
    def __init__(self, repository: str, environ: Mapping[str, str]) -> None:
        self._repository = repository
        endpoint = environ.get("HF_ENDPOINT", "").strip() or "https://huggingface.co"
        self._endpoint = join_url(endpoint, "", "HF_ENDPOINT")
        headers = {"accept-encoding": "identity"}
        if token := read_key(environ, "HF_TOKEN", required=False):
            # httpx2 drops this header when a redirect leaves the hub for its storage.
            headers["authorization"] = f"Bearer {token}"
        patience = environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "").strip()
        timeout = int(patience) if patience.isdecimal() else 60
        self._http = http_client(headers, timeout, follow_redirects=True)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def files(self) -> list[HubFile]:
        url: str | None = f"{self._endpoint}/api/models/{self._repository}/tree/main?recursive=true"
        files: list[HubFile] = []
        try:
            while url and url.startswith(f"{self._endpoint}/"):
                response = await self._http.get(url)
                self._check(response)
                files += msgspec.json.decode(response.content, type=list[HubFile])
                url = response.links.get("next", {}).get("url")
        except httpx2.HTTPError as error:
            raise self._unreachable(error) from None
        except msgspec.DecodeError:
            raise ModelError(
                "The model hub's answer is not a list of files.",
                "Check your network's proxy or sign-in page, and HF_ENDPOINT.",
            ) from None
        return [file for file in files if file.kind == "file"]

    async def download(self, file: HubFile, target: Path, on_size: Callable[[int], None]) -> None:
        """Make `target` the whole file, keeping whatever start of it is already there."""
        with target.open("a+b") as output:
            if output.tell() > file.size:
                _empty(output)
            failures, furthest = 0, output.tell()
            while output.tell() < file.size:
                try:
                    await self._continue(file, output, on_size)
                except httpx2.HTTPError as error:
                    failures = 0 if output.tell() > furthest else failures + 1
                    furthest = max(furthest, output.tell())
                    if failures > _RETRIES:
                        raise self._unreachable(error) from None
                    await asyncio.sleep(RETRY_DELAY * failures)
            on_size(file.size)
            intact = output.tell() == file.size and (
                file.lfs is None or await _sha256(output) == file.lfs.oid
            )
        if not intact:
            target.unlink()
            raise ModelError(
                f"{inert_line(file.path)} of {self._repository} arrived damaged.",
                "Run the command again to download it afresh.",
            )

    async def _continue(
        self, file: HubFile, output: BinaryIO, on_size: Callable[[int], None]
    ) -> None:
        url = f"{self._endpoint}/{self._repository}/resolve/main/{quote(file.path)}"
        headers = {"range": f"bytes={output.tell()}-"} if output.tell() else {}
        async with self._http.stream("GET", url, headers=headers) as response:
            self._check(response)
            if response.status_code != 206:
                _empty(output)
            async for chunk in response.aiter_bytes():
                output.write(chunk)
                if output.tell() > file.size:
                    return
                on_size(output.tell())
        if output.tell() < file.size:
            raise httpx2.ReadError("the download ended early")

    def _check(self, response: httpx2.Response) -> None:
        if response.status_code in (401, 403, 404):
            raise ModelError(
                f"The model hub has no {self._repository} that you may download "
                f"(HTTP {response.status_code}).",
                "Check the name. For a gated or private model, set HF_TOKEN.",
            )
        if not response.is_success:
            raise httpx2.HTTPError(f"HTTP {response.status_code}")

    def _unreachable(self, error: Exception) -> ModelError:
        reason = inert_line(str(error)).rstrip(".") or "no answer"
        return ModelError(
            f"Could not download {self._repository}: {reason}.",
            "Check your network and run the command again; it continues where it stopped.",
        )


def _empty(output: BinaryIO) -> None:
    output.seek(0)
    output.truncate()


async def _sha256(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    while block := file.read(_BLOCK):
        digest.update(block)
        await asyncio.sleep(0)
    return digest.hexdigest()
