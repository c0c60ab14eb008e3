"""Drives headless Chromium and Firefox, so that keys, clicks, reloads and downloads are real."""

import base64
import contextlib
import itertools
import json
import os
import shutil
import socket
import subprocess
import threading

import pytest

from tests.deployment.servers import wait_until

_CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run
    --disable-background-networking --disable-component-update --disable-sync
    --remote-debugging-pipe --window-size=1200,900"""
_FIREFOX_SETTINGS = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
# Each key's code in Windows, which Chromium wants, and in WebDriver.
_KEYS = {
    "Enter": (13, "\ue006"), "Escape": (27, "\ue00c"), "ArrowLeft": (37, "\ue012"),
    "ArrowUp": (38, "\ue013"), "ArrowRight": (39, "\ue014"), "ArrowDown": (40, "\ue015"),
}  # fmt: skip


class Browser:
    def __init__(self, downloads):
        self._downloads, self._ids = downloads, itertools.count(1)

    def until(self, expression):
        return wait_until(lambda: self.value(expression))

    def each(self, selector, expression="x.textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.map(x => {expression})")

    def place(self, selector, across=0.5, down=0.5):
        """A point of an element, once it is in the window."""
        self.until(f"!!document.querySelector({json.dumps(selector)})")
        return self.value(f"""(x => {{
            const shows = at => at.top > 130 && at.bottom < innerHeight;
            if (!shows(x.getBoundingClientRect())) x.scrollIntoView({{block: "center"}});
            const at = x.getBoundingClientRect();
            return [at.left + {across} * at.width, at.top + {down} * at.height];
        }})(document.querySelector({json.dumps(selector)}))""")

    def choose(self, selector, value):
        self.value(f"""(x => {{
            x.value = {json.dumps(value)};
            for (const kind of ["input", "change"])
                x.dispatchEvent(new Event(kind, {{bubbles: true}}));
        }})(document.querySelector({json.dumps(selector)}))""")

    def download(self, key):
        for each in self._downloads.glob("*"):
            each.unlink()
        self.press(key)
        path = self._downloads / "corrections.csv"
        wait_until(lambda: [*self._downloads.glob("*")] == [path] and path.stat().st_size)
        return path


class Chromium(Browser):
    def __init__(self, process, downloads):
        super().__init__(downloads)
        self._process, self._session, self.errors = process, {}, []
        self._call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(downloads))
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime"):
            self._call(f"{domain}.enable")

    def open(self, url):
        self._navigate("Page.navigate", url=url)

    def reload(self):
        self._navigate("Page.reload")

    def back(self):
        history = self._call("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] - 1]
        self._call("Page.navigateToHistoryEntry", entryId=entry["id"])
        url = json.dumps(entry["url"])
        self.until(f"location.href == {url} && document.readyState == 'complete'")

    def value(self, expression):
        answer = self._call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer.get("result", {}).get("value")

    def press(self, *keys):
        for key in keys:
            code, text = _KEYS.get(key, [0])[0], {"Enter": "\r"}.get(key, key * (len(key) == 1))
            for kind in ("keyDown", "keyUp"):
                typed = {"text": text} if kind == "keyDown" else {}
                self._call(
                    "Input.dispatchKeyEvent",
                    type=kind,
                    key=key,
                    windowsVirtualKeyCode=code,
                    **typed,
                )

    def point(self, selector, *share):
        x, y = self.place(selector, *share)
        self._call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def click(self, selector, shift=False):
        x, y = self.place(selector)
        for kind in ("mousePressed", "mouseReleased"):
            settings = {"button": "left", "clickCount": 1, "modifiers": 8 * shift}
            self._call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **settings)

    def wheel(self, pixels):
        before = self._at_rest()  # Chromium drops a wheel that comes while a key still scrolls.
        self._call(
            "Input.dispatchMouseEvent", type="mouseWheel", x=300, y=500, deltaX=0, deltaY=pixels
        )
        wait_until(lambda: self._at_rest() > before)

    def emulate(self, width, height=800, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)
        dark = [{"name": "prefers-color-scheme", "value": scheme}]
        self._call("Emulation.setEmulatedMedia", features=dark)

    def screenshot(self):
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])

    def _at_rest(self):
        """How far the page is scrolled, once it has stood still for twenty frames."""
        return self.value("""(async () => {
            for (let at, still = 0; still < 20; still = at == scrollY ? still + 1 : 0) {
                at = scrollY;
                await new Promise(requestAnimationFrame);
            }
            return scrollY;
        })()""")

    def _navigate(self, method, **params):
        self._send(method, **params)
        self._wait(lambda message: message.get("method") == "Page.loadEventFired")

    def _send(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        return message["id"]

    def _call(self, method, **params):
        sent = self._send(method, **params)
        return self._wait(lambda message: message.get("id") == sent).get("result", {})

    def _wait(self, is_wanted):
        content = iter(lambda: self._process.stdout.read(1), b"")
        while not is_wanted(message := json.loads(b"".join(itertools.takewhile(ord, content)))):
            if message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message)
        return message


class Firefox(Browser):
    """By Marionette, whose messages are JSON after their length."""

    errors = ()

    def __init__(self, stream, downloads):
        super().__init__(downloads)
        self._stream = stream
        self._receive()
        self._call("NewSession")
        self._call("SetWindowRect", width=1200, height=1000)

    def open(self, url):
        self._call("Navigate", url=url)

    def reload(self):
        self._call("Refresh")

    def back(self):
        self._call("Back")

    def value(self, expression):
        return self._call("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def press(self, *keys):
        values = [_KEYS.get(key, [0, key])[1] for key in keys]
        self._perform(
            "key", [{"type": y, "value": x} for x in values for y in ("keyDown", "keyUp")]
        )

    def click(self, selector):
        x, y = map(round, self.place(selector))
        clicks = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *clicks])

    def _perform(self, kind, actions):
        self._call("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def _call(self, command, **params):
        message = json.dumps([0, next(self._ids), f"WebDriver:{command}", params]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def _receive(self):
        digits = itertools.takewhile(bytes.isdigit, iter(lambda: self._stream.read(1), b""))
        return json.loads(self._stream.read(int(b"".join(digits))))


@contextlib.contextmanager
def browsing(folder, name="chromium"):
    """`folder` gets the browser's profile and its downloads."""
    program = shutil.which(os.environ.get(name.upper(), name))
    if not program:
        pytest.skip(f"needs {name} on PATH, or named in {name.upper()}")
    profile, downloads = folder / "profile", folder / "downloads"
    for each in (profile, downloads):
        each.mkdir(exist_ok=True)
    with (_chromium if name == "chromium" else _firefox)(program, profile, downloads) as browser:
        yield browser
        assert not browser.errors, browser.errors


@contextlib.contextmanager
def _chromium(program, profile, downloads):
    flags = [
        *_CHROMIUM_FLAGS.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={profile}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *flags]
    with _started(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Chromium(process, downloads)


@contextlib.contextmanager
def _firefox(program, profile, downloads):
    settings = {**_FIREFOX_SETTINGS, "browser.download.dir": str(downloads)}
    lines = (f"user_pref({json.dumps(x)}, {json.dumps(y)});\n" for x, y in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with _started(command, env={**os.environ, "HOME": str(profile)}, **quiet):
        noted = profile / "MarionetteActivePort"
        port = wait_until(lambda: noted.exists() and noted.read_text())
        with socket.create_connection(("127.0.0.1", int(port)), 120) as connection:
            yield Firefox(connection.makefile("rwb"), downloads)


@contextlib.contextmanager
def _started(command, **settings):
    with subprocess.Popen(command, **settings) as process:
        watchdog = threading.Timer(240, process.terminate)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.terminate()
