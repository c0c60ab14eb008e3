"""A loopback proxy before an S3 server, which limits rights to a prefix as AWS's policies do."""

import contextlib
import http.client
import http.server
import math
import re
import threading
from urllib.parse import parse_qsl, unquote, urlsplit


class _Proxy(http.server.ThreadingHTTPServer):
    rights = ""
    bytes_left, interrupt = math.inf, None

    def interrupt_after(self, size, interrupt):
        """Calls `interrupt` once, when that many more bytes have been uploaded."""
        self.bytes_left, self.interrupt = size, interrupt


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _relay(self):
        chunks, url = self._body(), urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        keys = [unquote(url.path[1:].partition("/")[2]) or query.get("prefix", "")]
        if "delete" in query:
            chunks = [b"".join(chunks)]
            keys = re.findall("<Key>(.*?)</Key>", chunks[0].decode())
        if not all(key.startswith(self.server.rights) for key in keys):
            list(chunks)
            self._deny()
            return
        with contextlib.closing(http.client.HTTPConnection(self.server.target)) as server:
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            server.request(self.command, self.path, chunks, {"Content-Length": "0"} | headers)
            answer = server.getresponse()
            if (self.command, answer.status) == ("HEAD", 404) and self.server.rights:
                self._deny()  # AWS admits that an object is absent only to those who may list all.
            else:
                self._answer(answer.status, answer.getheaders(), answer.read())

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = _relay

    def _body(self):
        left = int(self.headers.get("Content-Length", 0))
        while left:
            if not (chunk := self.rfile.read1(min(left, 1 << 16))):
                raise ConnectionAbortedError
            left -= len(chunk)
            self.server.bytes_left -= len(chunk)
            if self.server.bytes_left < 0:
                self.server.bytes_left = math.inf
                self.server.interrupt()
            yield chunk

    def _deny(self):
        self._answer(403, [], b"<Error><Code>AccessDenied</Code></Error>")

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@contextlib.contextmanager
def proxying(endpoint):
    with _Proxy(("127.0.0.1", 0), _Handler) as proxy:
        proxy.target = urlsplit(endpoint).netloc
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
