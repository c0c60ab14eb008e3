"""Beam's file systems for object stores, made to take names literally and to fetch exact ranges.

Beam's public calls read every name as a glob, and fetch 16 MB for the smallest read, so this is the
one module that reaches below them.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from pixelgate.core.errors import PixelgateError, UsageError
from pixelgate.core.extras import require_module
from pixelgate.core.files.paths import FileInfo

# Takes an offset and a size, or -1 for all the rest. Gives less only at the object's end.
RangeReader = Callable[[int, int], bytes]

_FORBIDDEN, _NOT_FOUND, _PAST_THE_END = 403, 404, 416
_schemes_reached: set[str] = set()


class StoreError(PixelgateError):
    """An object store failed or refused, perhaps only for the moment."""


class Store:
    """Any of Beam's file systems that has no real folders."""

    def __init__(self, filesystem: Any) -> None:
        self._filesystem = filesystem

    def exists(self, url: str) -> bool:
        return bool(self._filesystem.exists(url))

    def info(self, url: str) -> FileInfo:
        return _file_info(self._filesystem.metadata(url))

    def starting_with(self, prefix: str) -> Iterator[FileInfo]:
        """Lists objects, each named by its whole URL."""
        return map(_file_info, self._filesystem._list(prefix))

    def compile_glob(self, pattern: str) -> re.Pattern[str]:
        return re.compile(self._filesystem.translate_pattern(pattern))

    def reader(self, url: str) -> RangeReader:
        file, position = self._open(url), 0

        def read(offset: int, size: int) -> bytes:
            nonlocal position
            if offset != position:  # A seek can cost a request.
                file.seek(offset)
            content = file.read(size)
            position = offset + len(content)
            return content

        return read

    def writer(self, url: str) -> IO[bytes]:
        return self._filesystem.create(url, compression_type="uncompressed")

    def copy(self, url: str, destination: str) -> None:
        self._filesystem.copy([url], [destination])

    def delete(self, urls: Sequence[str]) -> None:
        self._filesystem.delete(urls)

    def _open(self, url: str) -> IO[bytes]:
        return self._filesystem.open(url, compression_type="uncompressed")


class _CloudStorage(Store):
    def delete(self, urls: Sequence[str]) -> None:
        for url, status in self._filesystem._gcsIO().delete_batch(urls):
            if status:
                raise StoreError(f"{url} could not be deleted (HTTP status {status}).")

    def _open(self, url: str) -> IO[bytes]:
        return self._filesystem._gcsIO().open(url, read_buffer_size=1)


class _S3(Store):
    """Shares one client. Beam's file system makes one for each call, which is slow."""

    def __init__(self, filesystem: Any) -> None:
        super().__init__(filesystem)
        self._s3 = _connect_to_s3(filesystem._options, os.getpid())

    def exists(self, url: str) -> bool:
        return bool(self._s3.exists(url))

    def info(self, url: str) -> FileInfo:
        status = self._s3._status(url)
        return FileInfo(url, status["size"], status["last_updated"])

    def starting_with(self, prefix: str) -> Iterator[FileInfo]:
        for url, (size, modified) in self._s3.list_files(prefix, with_metadata=True):
            yield FileInfo(url, size, modified)

    def reader(self, url: str) -> RangeReader:
        """Beam asks for all of an object from the offset on, and hangs up when it has enough."""
        from apache_beam.io.aws.s3io import parse_s3_path
        from apache_beam.utils import retry

        client = self._s3.client.client
        bucket, key = parse_s3_path(url)

        def read(offset: int, size: int) -> bytes:
            wanted = f"bytes={offset}-{offset + size - 1 if size > 0 else ''}"
            try:
                return client.get_object(Bucket=bucket, Key=key, Range=wanted)["Body"].read()
            except client.exceptions.ClientError as error:
                if _status(error) != _PAST_THE_END:
                    raise
                return b""

        # boto3 repeats a request that fails, but not a download that breaks off.
        return retry.with_exponential_backoff(
            num_retries=3, initial_delay_secs=1, retry_filter=lambda error: not _status(error)
        )(read)

    def writer(self, url: str) -> IO[bytes]:
        return self._s3.open(url, "wb")

    def copy(self, url: str, destination: str) -> None:
        self._s3.copy(url, destination)

    def delete(self, urls: Sequence[str]) -> None:
        for url, error in self._s3.delete_files(urls):
            if error:
                raise StoreError(f"{url} could not be deleted ({error}).")


@functools.lru_cache(maxsize=1)
def _connect_to_s3(options: Any, process_id: int) -> Any:
    """`process_id` keeps a forked process off its parent's connections."""
    require_module("boto3", "Reading or writing S3", "Install the extra pixelgate[s3].")
    from apache_beam.io.aws.s3io import S3IO

    # Beam insists on options, although boto3 finds its own in the environment.
    return S3IO(options=options or {})


def use_beam_options(beam_args: Sequence[str]) -> None:
    """Gives this process the endpoints and keys that Beam hands to its workers."""
    if beam_args:
        from apache_beam.io.filesystems import FileSystems
        from apache_beam.options.pipeline_options import PipelineOptions

        FileSystems.set_options(PipelineOptions(list(beam_args)))


@contextlib.contextmanager
def reaching(url: str, action: str) -> Iterator[Store]:
    """Yields the store of `url`, and gives all clients' exceptions one form.

    `action` completes "could not be ...".
    """
    try:
        yield _store_of(url)
    except PixelgateError:
        raise
    except Exception as error:
        cause: Any = error
        while details := getattr(cause, "exception_details", None):  # Beam's wrappers.
            cause = next(iter(details.values()))
        if code := {_NOT_FOUND: errno.ENOENT, _FORBIDDEN: errno.EACCES}.get(_status(cause)):
            raise OSError(code, f"{os.strerror(code)} (HTTP {_status(cause)})", url) from error
        if isinstance(cause, FileNotFoundError):
            raise cause from None
        reason = " ".join(str(cause).split()).rstrip(".")
        raise StoreError(f"{url} could not be {action}: {reason}.") from error


def has_reached_a_store() -> bool:
    return bool(_schemes_reached)


def _store_of(url: str) -> Store:
    from apache_beam.io.filesystems import FileSystem, FileSystems

    scheme = url.partition("://")[0]
    # HDFS has real folders, which all the code for object stores would take for files.
    if scheme not in {each.scheme() for each in FileSystem.get_all_subclasses()} - {"hdfs"}:
        raise UsageError(
            f"{scheme}:// is not supported, so {url} cannot be used; give a gs:// or s3:// URL, "
            "or a local path, which may lie on a mounted file system."
        )
    _schemes_reached.add(scheme)
    return {"gs": _CloudStorage, "s3": _S3}.get(scheme, Store)(FileSystems.get_filesystem(url))


def _status(error: Any) -> int:
    """The HTTP status in an exception of boto3, Beam or Google's client, or else 0."""
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return getattr(error, "code", None) or 0


def _file_info(found: Any) -> FileInfo:
    return FileInfo(found.path, found.size_in_bytes, found.last_updated_in_seconds)
