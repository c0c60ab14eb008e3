"""Runs one of our servers as a user would, on a free port of this machine."""

import contextlib
import http.client
import json
import re
import subprocess
import sys


class Server:
    def __init__(self, process):
        self.process, said = process, ""
        while not (found := re.search(r"http://127.0.0.1:(\d+)", said)):
            said += (line := process.stderr.readline())
            assert line, said
        self.url, self.port = found[0], int(found[1])

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def ask(self, path, body=None, **headers):
        """The status and the JSON or bytes of the answer. A dict is sent as JSON."""
        content = json.dumps(body) if isinstance(body, dict) else body
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, content, named)
            response = connection.getresponse()
            answer, is_json = response.read(), "json" in response.getheader("Content-Type", "")
            return response.status, json.loads(answer) if is_json else answer


@contextlib.contextmanager
def running(*arguments):
    command = [sys.executable, "-m", "pixelgate", *map(str, arguments), "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]
