"""Cloud Storage in memory, behind Google's real client.

Only the transport is replaced: the client's session has one adapter, which answers each request
itself and opens no socket. Import the fixture `store` into a conftest.py to use it.
"""

import functools
import io
import itertools
import json
import re
import socket
import threading
from base64 import b64encode
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
import requests
import urllib3
from google_crc32c import value as crc32c

from pixelgate.core.files import stores

BUCKET = "in..memory"  # No real bucket can have this name.
_ENDPOINT = "http://memory.invalid"
_OBJECT = re.compile(r"/b/([^/]+)/o(?:/([^/]+))?(?:/copyTo/b/[^/]+/o/([^/]+))?$")


class MemoryStore(requests.adapters.BaseAdapter):
    """One bucket.

    Attributes:
        objects: The content of each object, by name.
        downloaded: The bytes of content that were sent to the client.
        operations: Each (kind, name) so far. The kinds are list, stat, read, write, copy, delete.
        fails: Called with each operation's kind and name; if true, the store refuses it.
        rights: The prefix outside which all is denied, listing included.
    """

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.downloaded = 0
        self.operations = []
        self.fails = lambda kind, name: False
        self.rights = ""
        self._uploads = []
        self._versions = {}
        self._clock = itertools.count(1)
        self._lock = threading.Lock()

    def url(self, name=""):
        return f"gs://{BUCKET}/{name}".rstrip("/")

    def upload(self, folder, prefix=""):
        """Copies a local folder in, and gives its URL."""
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self._put(f"{prefix}/{path.relative_to(folder)}".lstrip("/"), path.read_bytes())
        return self.url(prefix)

    def snapshot(self, prefix=""):
        """As `support.snapshot` is for a local folder."""
        start = f"{prefix}/".lstrip("/")
        return {
            name.removeprefix(start): content
            for name, content in self.objects.items()
            if name.startswith(start)
        }

    def send(self, request, **_):
        with self._lock:
            status, headers, body = self._answer(
                request.method, request.url, request.headers, request.body or b""
            )
        raw = urllib3.HTTPResponse(io.BytesIO(body), headers, status, preload_content=False)
        return requests.adapters.HTTPAdapter().build_response(request, raw)

    def close(self):
        pass

    def _answer(self, method, url, headers, body):
        assert url.startswith(_ENDPOINT), url
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        if path.startswith("/session/"):
            return self._receive(int(path.removeprefix("/session/")), headers, body)
        if not (named := _OBJECT.search(path)):  # Later clients ask about the bucket, for tracing.
            return _error(403, "The bucket's settings are private.")
        bucket, name, destination = (unquote(each or "") for each in named.groups())
        if bucket != BUCKET:
            return _error(404, "The specified bucket does not exist.")
        if query.get("uploadType") == "multipart":
            _, fields, content, _ = (b"\r\n" + body).split(b"\r\n" + body.split(b"\r\n", 1)[0])
            name = json.loads(fields.partition(b"\r\n\r\n")[2])["name"]
            return self._write(name, content.partition(b"\r\n\r\n")[2])
        if path.startswith("/upload/"):
            self._uploads.append((json.loads(body)["name"], bytearray()))
            return 200, {"location": f"{_ENDPOINT}/session/{len(self._uploads) - 1}"}, b""
        if not name:
            prefix = query.get("prefix", "")
            found = sorted(each for each in self.objects if each.startswith(prefix))
            return self._refusal("list", prefix) or _json({"items": [*map(self._describe, found)]})
        reading = "read" if query.get("alt") == "media" else "stat"
        kind = {"GET": reading, "POST": "copy", "DELETE": "delete"}[method]
        if refusal := self._refusal(kind, destination or name):
            return refusal
        if name not in self.objects:
            return _error(404, "No such object.")
        if kind == "read":
            return self._read(self.objects[name], headers.get("range", "bytes=0-"))
        if kind == "delete":
            del self.objects[name]
            return 204, {}, b""
        if kind == "copy":
            self._put(destination, self.objects[name])
        return _json(self._describe(destination or name))

    def _refusal(self, kind, name):
        self.operations.append((kind, name))
        if not name.startswith(self.rights):
            return _error(403, "Access denied.")
        # A status that no client retries, so that tests do not wait.
        return _error(412, "The test made this fail.") if self.fails(kind, name) else None

    def _read(self, content, wanted):
        first, last = wanted.removeprefix("bytes=").split("-")
        if int(first) >= len(content):
            return _error(416, "The range lies past the end.")
        part = content[int(first) : int(last) + 1 if last else None]
        self.downloaded += len(part)
        return 206, {"content-length": str(len(part))}, part

    def _receive(self, number, headers, body):
        name, content = self._uploads[number]
        content += body
        if headers["content-range"].rpartition("/")[2] != str(len(content)):
            return 308, {"range": f"bytes=0-{len(content) - 1}"}, b""
        return self._write(name, bytes(content))

    def _write(self, name, content):
        if refusal := self._refusal("write", name):
            return refusal
        self._put(name, content)
        return _json(self._describe(name))

    def _put(self, name, content):
        self.objects[name], self._versions[name] = content, next(self._clock)

    def _describe(self, name):
        return {
            "bucket": BUCKET,
            "name": name,
            "size": str(len(self.objects[name])),
            "crc32c": b64encode(crc32c(self.objects[name]).to_bytes(4, "big")).decode(),
            "updated": f"2024-01-01T00:00:00.{self._versions.get(name, 0):06}Z",
        }


def _json(fields, status=200):
    return status, {"content-type": "application/json"}, json.dumps(fields).encode()


def _error(status, message):
    return _json({"error": {"code": status, "message": message}}, status)


@pytest.fixture
def store(monkeypatch):
    """A MemoryStore that stands for all of gs:// in this process. TensorFlow cannot read it."""
    from apache_beam.io.gcp import gcsio
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    memory = MemoryStore()
    session = requests.Session()
    session.trust_env, session.is_mtls = False, False
    session.adapters.clear()
    session.mount("", memory)
    client = storage.Client(
        "none", AnonymousCredentials(), _http=session, client_options={"api_endpoint": _ENDPOINT}
    )
    monkeypatch.setattr(gcsio, "create_storage_client", lambda *_, **__: client)
    # Or the connection of an earlier test would be used again.
    monkeypatch.setattr(stores, "_connect", functools.cache(stores._connect.__wrapped__))

    # TensorFlow's C++ and child processes have clients of their own. All that they send goes to
    # a port that is ours, and on which nothing listens.
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*dead_end.getsockname())
        for name in ("http_proxy", "https_proxy", "all_proxy", "STORAGE_EMULATOR_HOST"):
            monkeypatch.setenv(name, f"http://{address}")
            monkeypatch.setenv(name.upper(), f"http://{address}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.1,localhost")
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
            monkeypatch.setenv(name, address)
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        yield memory
