"""A bucket in S3-compatible storage."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import SplitResult, parse_qsl, unquote

from obstore import exceptions
from obstore.store import S3Store

from moorage.core.errors import OutageError, StoreError, UsageError

if TYPE_CHECKING:
    from obstore.store import S3Config

_PARTS_AT_ONCE = 4
_PART = 16 << 20


class S3Bucket:
    """See `Bucket`. What the URL leaves out, obstore takes from the `AWS_` variables."""

    def __init__(self, url: SplitResult, environ: Mapping[str, str], patience: float) -> None:
        bucket, prefix, config = _read_url(url, environ)
        self._place = f"the bucket {bucket}"
        try:
            self._store = S3Store(
                bucket,
                prefix=prefix or None,
                config=config,
                client_options={
                    "allow_http": config.get("endpoint", "").startswith("http:"),
                    # By default, no object could be fetched that takes over 30 s to come.
                    "timeout": timedelta(days=1),
                    "read_timeout": timedelta(seconds=max(5, 2 * patience)),
                },
                retry_config={
                    "backoff": {"max_backoff": timedelta(seconds=1)},
                    "max_retries": 10_000,
                    "retry_timeout": timedelta(seconds=patience),
                },
            )
        except (exceptions.BaseError, ValueError) as error:
            raise UsageError(f"MOORAGE_BLOBS is not usable: {_reason(error)}.") from None

    def put(self, key: str, content: BinaryIO) -> None:
        with self._explained(needs_bucket=True):
            self._store.put(key, content, chunk_size=_PART, max_concurrency=_PARTS_AT_ONCE)

    def read(self, key: str, start: int, end: int) -> bytes:
        with self._explained():
            return bytes(self._store.get_range(key, start=start, end=end))

    def listing(self, folder: str) -> dict[str, float]:
        with self._explained(needs_bucket=True):
            found = self._store.list(folder, chunk_size=1000).collect()
        return {each["path"]: each["last_modified"].timestamp() for each in found}

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), self._explained():
            self._store.delete(key)

    @contextmanager
    def _explained(self, *, needs_bucket: bool = False) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, exceptions.NotFoundError) as error:
            if needs_bucket:
                raise self._missing() from None
            raise FileNotFoundError from error
        except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
            raise self._refusal() from None
        except exceptions.BaseError as error:
            if "NoSuchBucket" in str(error):
                raise self._missing() from None
            if "403 Forbidden" in str(error):  # How a listing is refused.
                raise self._refusal() from None
            raise OutageError(
                f"Could not reach {self._place}: {_reason(error)}.",
                "Check that its server is running, and that MOORAGE_BLOBS is right.",
            ) from None

    def _missing(self) -> StoreError:
        return StoreError(f"Could not find {self._place}.", "Create it, or correct MOORAGE_BLOBS.")

    def _refusal(self) -> StoreError:
        return StoreError(
            f"Access to {self._place} was refused.",
            "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they may do. "
            "AWS_PROFILE and the files in ~/.aws are not read.",
        )


def _read_url(url: SplitResult, environ: Mapping[str, str]) -> tuple[str, str, "S3Config"]:
    query, host = dict(parse_qsl(url.query)), url.netloc.rpartition("@")[2]
    if url.scheme == "s3":
        bucket, prefix = host, url.path
        variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        endpoint = query.pop("endpoint", None) or next(
            filter(None, map(environ.get, variables)), ""
        )
    else:
        bucket, _, prefix = url.path.strip("/").partition("/")
        endpoint = f"{url.scheme}://{host}"
    config: S3Config = {"endpoint": endpoint} if endpoint else {}
    if region := query.pop("region", None):
        config["region"] = region
    if query or not bucket:
        raise UsageError(
            "MOORAGE_BLOBS needs a bucket, and takes only `endpoint` and `region` after a `?`.",
            "An example: s3://BUCKET/PREFIX?endpoint=https://HOST",
        )
    if ":" in bucket:  # A bare `/` has cut the secret key short, and errors name the bucket.
        raise UsageError(
            "MOORAGE_BLOBS has a colon in its bucket's name.",
            "Give a server as ?endpoint=URL, and keys in the AWS_ variables.",
        )
    if url.username:
        config["access_key_id"] = unquote(url.username)
        config["secret_access_key"] = unquote(url.password or "")
    elif endpoint and "amazonaws." not in endpoint and not environ.get("AWS_ACCESS_KEY_ID"):
        # Or obstore would ask the cloud's metadata service for keys, and send them elsewhere.
        config["skip_signature"] = True
    return bucket, unquote(prefix).strip("/"), config


def _reason(error: Exception) -> str:
    return str(error).split("\n")[0].rpartition(" - ")[2].partition(": <")[0].rstrip(".")[:300]
