"""Drives headless Chromium over its debugging pipe, so that keys and downloads are real."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import threading

import pytest

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1200,900"""


class Tab:
    def __init__(self, process, page, downloads):
        self._process, self._ids, self._session = process, itertools.count(1), {}
        self._downloads = downloads
        self._call(
            "Browser.setDownloadBehavior",
            behavior="allowAndName", downloadPath=str(downloads), eventsEnabled=True,
        )  # fmt: skip
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        self._call("Page.enable")
        self._send("Page.navigate", url=page.as_uri())
        self._wait(lambda message: message.get("method") == "Page.loadEventFired")

    def value(self, expression):
        return self._call("Runtime.evaluate", expression=expression)["result"].get("value")

    def press(self, *keys):
        for key in keys:
            self._call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def download(self, key):
        self._send("Input.dispatchKeyEvent", type="keyDown", key=key)
        done = self._wait(lambda message: message.get("params", {}).get("state") == "completed")
        return self._downloads / done["params"]["guid"]

    def _send(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        return message["id"]

    def _call(self, method, **params):
        sent = self._send(method, **params)
        return self._wait(lambda message: message.get("id") == sent)["result"]

    def _wait(self, is_wanted):
        content = iter(lambda: self._process.stdout.read(1), b"")
        while not is_wanted(message := json.loads(b"".join(itertools.takewhile(ord, content)))):
            pass
        return message


@contextlib.contextmanager
def opened(page):
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not chromium:
        pytest.skip("needs chromium on PATH, or named in CHROMIUM")
    flags = [
        *_FLAGS.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={page.parent / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", chromium, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.terminate)
        watchdog.start()
        try:
            yield Tab(process, page, page.parent / "downloads")
        finally:
            watchdog.cancel()
            process.terminate()
