"""One headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import subprocess
import time

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
KEYS = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowDown": 40}
PATIENCE = 180  # seconds


class Browser:
    def __init__(self, program, folder):
        (theirs_in, self._out), (self._in, theirs_out) = os.pipe(), os.pipe()
        flags = [*FLAGS.split(), "disable-sync", "remote-debugging-pipe", *["no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads from descriptor 3, and writes to 4.
        command = ["bash", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "-", program]
        command += [*(f"--{flag}" for flag in flags), f"--user-data-dir={folder}/profile", "about:blank"]
        self._process = subprocess.Popen(command, stdin=theirs_in, stdout=theirs_out, stderr=subprocess.DEVNULL)
        os.close(theirs_in)
        os.close(theirs_out)
        self._buffer, self._sent, self._session, self.events = bytearray(), 0, {}, []
        self._untouched = None
        self.downloads = folder / "downloads"
        self.send("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads), eventsEnabled=True)
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.send(f"{domain}.enable")

    def close(self):
        os.close(self._out)
        self._process.terminate()
        self._process.wait()
        os.close(self._in)

    def _receive(self):
        while (end := self._buffer.find(0)) < 0:
            assert select.select([self._in], [], [], PATIENCE)[0], "Chromium does not answer"
            block = os.read(self._in, 1 << 20)
            assert block, "Chromium has ended"
            self._buffer += block
        message = json.loads(self._buffer[:end])
        del self._buffer[: end + 1]
        if "method" in message:
            self.events.append(message)
        return message

    def send(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        os.write(self._out, json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._sent:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def value(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "the page never got there"
            time.sleep(0.05)

    def _navigate(self, method, **params):
        self.events, self._untouched = [], None
        self.send(method, **params)
        while not self.seen("Page.frameNavigated"):
            self._receive()
        self.until(lambda: self.value("document.readyState") == "complete")

    def open(self, path, width=1280, media="", scripts=True):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=844, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", media=media)
        self.send("Emulation.setScriptExecutionDisabled", value=not scripts)
        # Loading takes longer than most tests, so a page that was only looked at stays.
        if self._untouched != (path, scripts):
            # The same address again would be a reload, which keeps the page's state.
            self.go("about:blank")
            self.go(path.as_uri())
        self._untouched = path, scripts

    def go(self, address):
        self._navigate("Page.navigate", url=address)

    def back(self):
        history = self.send("Page.getNavigationHistory")
        self._navigate("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])

    def reload(self):
        self._navigate("Page.reload")

    def click(self, selector):
        self._untouched = None
        assert self.each(selector, "e.click()")

    def press(self, key):
        self._untouched = None
        for kind in ("keyDown", "keyUp"):
            text = {"text": "\r"} if (key, kind) == ("Enter", "keyDown") else {}
            self.send("Input.dispatchKeyEvent", type=kind, key=key, code=key, windowsVirtualKeyCode=KEYS[key], **text)

    def each(self, selector, expression="e.innerText"):
        """For the elements `e` that are laid out."""
        shown = f"[...document.querySelectorAll({json.dumps(selector)})].filter(e => e.checkVisibility())"
        return self.value(f"{shown}.map(e => {expression})")

    def text(self, selector):
        return "\n".join(self.each(selector))

    def rows(self, table):
        """Each row that is laid out, as a dict by heading."""
        headings = "[...e.closest('table').tHead.rows[0].cells]"
        cells = f"Object.fromEntries({headings}.map((heading, n) => [heading.textContent, e.cells[n].textContent]))"
        return self.each(f"#{table} tbody tr", cells)

    def choose(self, **options):
        self._untouched = None
        for name, text in options.items():
            option = f"[...e.options].find(option => option.text === {json.dumps(text)})"
            change = "e.dispatchEvent(new Event('change', {bubbles: true}))"
            assert self.each(f"select[name={name}]", f"({option}.selected = true, {change})")

    def pdf(self):
        return base64.b64decode(self.send("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])
