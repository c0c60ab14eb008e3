"""S3 and Cloud Storage through their own clients, with one form for the errors of both.

Beam's file systems read names as globs, and complete an upload that an exception cut short.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

from pixelgate.core.errors import DataError, PixelgateError, UsageError, cause_of
from pixelgate.core.extras import require_module
from pixelgate.core.files.paths import FileInfo
from pixelgate.core.threads import map_in_threads

_UNAUTHORISED, _FORBIDDEN, _NOT_FOUND, _PAST_THE_END = 401, 403, 404, 416
# A store's first answer must come this soon. Later requests get the clients' own long retries.
_FIRST_ANSWER_SECONDS = 4
# Even a kill leaves nothing of a single request, whereas S3 keeps the parts of an upload.
_MOST_BYTES_AT_ONCE, _PART_BYTES = 1 << 30, 1 << 26


class StoreError(PixelgateError):
    """An object store failed or refused, perhaps only for the moment."""


class _S3:
    """One bucket. Objects are named by their keys."""

    advice = (
        "Check the network and the endpoint, which is set by AWS_ENDPOINT_URL or by Beam's option "
        "--s3_endpoint_url."
    )

    def __init__(self, bucket: str, options: Any) -> None:
        require_module("boto3", "Reading or writing S3", "Install the extra pixelgate[s3].")
        import boto3
        from boto3.s3.transfer import TransferConfig

        given, session = options.get_all_options(), boto3.Session()
        if not given["s3_access_key_id"] and not session.get_credentials():
            raise StoreError(
                f"No credentials were found for s3://{bucket}; set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give Beam's options --s3_access_key_id "
                "and --s3_secret_access_key."
            )
        self._new_client = functools.partial(
            session.client,
            "s3",
            region_name=given["s3_region_name"],
            api_version=given["s3_api_version"],
            use_ssl=not given["s3_disable_ssl"],
            verify=given["s3_verify"],
            endpoint_url=given["s3_endpoint_url"],
            aws_access_key_id=given["s3_access_key_id"],
            aws_secret_access_key=given["s3_secret_access_key"],
            aws_session_token=given["s3_session_token"],
        )
        self._bucket, self._client = bucket, self._new_client()
        # Without threads, Ctrl-C acts at once.
        self._transfer = TransferConfig(
            multipart_threshold=_MOST_BYTES_AT_ONCE,
            multipart_chunksize=_PART_BYTES,
            use_threads=False,
        )

    def probe(self, prefix: str) -> None:
        from botocore.config import Config

        impatient = Config(
            connect_timeout=_FIRST_ANSWER_SECONDS,
            read_timeout=_FIRST_ANSWER_SECONDS,
            retries={"total_max_attempts": 2},
        )
        client = self._new_client(config=impatient)
        client.list_objects_v2(Bucket=self._bucket, Prefix=prefix, MaxKeys=1)

    def info(self, key: str) -> FileInfo:
        found = self._client.head_object(Bucket=self._bucket, Key=key)
        return FileInfo(key, found["ContentLength"], found["LastModified"].timestamp())

    def starting_with(self, prefix: str) -> Iterator[FileInfo]:
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self._bucket, Prefix=prefix):
            for each in page.get("Contents", ()):
                yield FileInfo(each["Key"], each["Size"], each["LastModified"].timestamp())

    def read(self, key: str, first: int, last: int | None) -> bytes:
        from botocore.exceptions import BotoCoreError

        wanted = f"bytes={first}-{'' if last is None else last}"
        get = functools.partial(self._client.get_object, Bucket=self._bucket, Key=key, Range=wanted)
        for _ in range(3):  # boto3 repeats a request that fails, but not a download that breaks.
            body = get()["Body"]
            with contextlib.suppress(BotoCoreError):
                return body.read()
        return get()["Body"].read()

    def upload(self, key: str, file: IO[bytes]) -> None:
        self._client.upload_fileobj(file, self._bucket, key, Config=self._transfer)

    def copy(self, key: str, destination: str) -> None:
        source = {"Bucket": self._bucket, "Key": key}
        self._client.copy(source, self._bucket, destination, Config=self._transfer)

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), 1000):  # The most that one request takes.
            batch = {"Objects": [{"Key": key} for key in keys[start : start + 1000]]}
            answer = self._client.delete_objects(Bucket=self._bucket, Delete=batch)
            for error in answer.get("Errors", ()):
                url = f"s3://{self._bucket}/{error['Key']}"
                raise StoreError(f"{url} could not be deleted ({error['Code']}).")


class _CloudStorage:
    """As `_S3`."""

    advice = "Check the network, and any proxy."

    def __init__(self, bucket: str, options: Any) -> None:
        try:
            from apache_beam.io.gcp import gcsio
            from google.cloud.storage.retry import DEFAULT_RETRY
        except ImportError:
            raise StoreError("gs:// needs Google's client; install apache-beam[gcp].") from None

        self._bucket = gcsio.create_storage_client(options).bucket(bucket)
        self._retry = DEFAULT_RETRY  # Before its release 3, the client repeats only reads unasked.

    def probe(self, prefix: str) -> None:
        retry = self._retry.with_timeout(_FIRST_ANSWER_SECONDS)
        limits = {"max_results": 1, "timeout": _FIRST_ANSWER_SECONDS, "retry": retry}
        list(self._bucket.list_blobs(prefix=prefix, **limits))

    def info(self, key: str) -> FileInfo:
        blob = self._bucket.blob(key)
        blob.reload()
        return FileInfo(key, blob.size, blob.updated.timestamp())

    def starting_with(self, prefix: str) -> Iterator[FileInfo]:
        for blob in self._bucket.list_blobs(prefix=prefix):
            yield FileInfo(blob.name, blob.size, blob.updated.timestamp())

    def read(self, key: str, first: int, last: int | None) -> bytes:
        return self._bucket.blob(key).download_as_bytes(start=first, end=last, checksum=None)

    def upload(self, key: str, file: IO[bytes]) -> None:
        blob, size = self._bucket.blob(key, chunk_size=1 << 24), os.fstat(file.fileno()).st_size
        blob.upload_from_file(file, size=size, retry=self._retry)

    def copy(self, key: str, destination: str) -> None:
        self._bucket.copy_blob(self._bucket.blob(key), self._bucket, destination, retry=self._retry)

    def delete(self, keys: Sequence[str]) -> None:
        def delete_one(key: str) -> None:
            self._bucket.delete_blobs([key], on_error=lambda absent: None, retry=self._retry)

        # In a batch, the client would let an absent object hide another's error.
        list(map_in_threads(delete_one, keys, threads=8))


Store = _S3 | _CloudStorage
_STORES: dict[str, type[Store]] = {"s3": _S3, "gs": _CloudStorage}
_answered: set[Store] = set()


def use_beam_options(beam_args: Sequence[str]) -> None:
    """Gives this process the endpoints and keys that Beam hands to its workers."""
    if beam_args:
        from apache_beam.io.filesystems import FileSystems

        FileSystems.set_options(_parsed(tuple(beam_args)))


@functools.lru_cache(maxsize=1)  # So that a worker keeps its connections from task to task.
def _parsed(beam_args: Sequence[str]) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    return PipelineOptions(list(beam_args))


@contextlib.contextmanager
def reaching(url: str, action: str) -> Iterator[Store]:
    """Yields the bucket of `url`, and gives all clients' exceptions one form.

    `action` completes "could not be ...".
    """
    try:
        yield _store_of(url)
    except PixelgateError:
        raise
    except Exception as error:
        status = _status(error)
        if status == _NOT_FOUND and action == "listed":
            raise DataError(f"The bucket of {url} does not exist; check its name.") from error
        if status == _NOT_FOUND:
            raise OSError(errno.ENOENT, "No such file or directory (HTTP 404)", url) from error
        if status in (_UNAUTHORISED, _FORBIDDEN):
            denial = f"Permission denied (HTTP {status}); check the credentials and their rights"
            raise OSError(errno.EACCES, denial, url) from error
        raise StoreError(f"{url} could not be {action}: {cause_of(error)}.") from error


def read_range(url: str, offset: int, size: int) -> bytes:
    """Some bytes of an object, or all the rest for a `size` of -1. Fewer only at its end."""
    with reaching(url, "read") as store:
        try:
            return store.read(key_of(url), offset, offset + size - 1 if size > 0 else None)
        except Exception as error:
            if _status(error) != _PAST_THE_END:
                raise
            return b""


def key_of(url: str) -> str:
    return url.partition("://")[2].partition("/")[2]


def has_reached_a_store() -> bool:
    return bool(_answered)


def _store_of(url: str) -> Store:
    scheme, _, rest = url.partition("://")
    if scheme not in _STORES:
        raise UsageError(
            f"{scheme}:// is not supported, so {url} cannot be used; give a gs:// or s3:// URL, "
            "or a local path, which may lie on a mounted file system."
        )
    from pixelgate.core.files import beam_options

    store = _connect(scheme, rest.partition("/")[0], beam_options.current(), os.getpid())
    if store not in _answered:
        try:
            store.probe(f"{key_of(url).rstrip('/')}/".lstrip("/"))
        except Exception as error:
            if not _status(error):  # A refusal is an answer too.
                raise StoreError(
                    f"{url} cannot be reached: {cause_of(error)}. {store.advice}"
                ) from error
        _answered.add(store)
    return store


@functools.lru_cache(maxsize=16)
def _connect(scheme: str, bucket: str, options: Any, process_id: int) -> Store:
    """A bucket's client. `process_id` keeps a forked process off its parent's connections."""
    return _STORES[scheme](bucket, options)


def _status(error: Any) -> int:
    """The HTTP status in an exception of boto3 or Google's client, or else 0."""
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return getattr(error, "code", None) or 0
