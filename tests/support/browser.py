"""Headless Chromium, driven by the DevTools protocol over a pipe."""

import base64
import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

import cv2
import numpy as np

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CHROMIUM_FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
CHROMIUM_FLAGS += " --disable-component-update --disable-sync --remote-debugging-pipe"
RESPONSE_TIMEOUT_S = 60


@contextmanager
def launch_chromium(profile_directory):
    flags = [
        *CHROMIUM_FLAGS.split(),
        f"--user-data-dir={profile_directory}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    # Chromium reads commands from descriptor 3 and writes responses to 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM_PATH, *flags, "about:blank"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


class Browser:
    def __init__(self, process):
        self._process = process
        self._receive_buffer = b""
        self._request_id = 0
        self._session = {}
        self.events = []
        target = self.send_command("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.send_command("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send_command(f"{domain}.enable")

    def _receive_message(self):
        while b"\0" not in self._receive_buffer:
            assert select.select([self._process.stdout], [], [], RESPONSE_TIMEOUT_S)[0], "Chromium timed out"
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "Chromium has exited"
            self._receive_buffer += chunk
        message, _, self._receive_buffer = self._receive_buffer.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def send_command(self, method, **params):
        self._request_id += 1
        request = {"id": self._request_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        response = self._receive_message()
        while response.get("id") != self._request_id:
            response = self._receive_message()
        assert "error" not in response, response
        return response["result"]

    def open_page(self, path, width=1200, height=900):
        is_phone = width < 500
        self.send_command(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=is_phone
        )
        self.send_command("Emulation.setTouchEmulationEnabled", enabled=is_phone, maxTouchPoints=2)
        self.events.clear()
        self.send_command("Page.navigate", url=path.as_uri())
        while not self.get_events("Page.loadEventFired"):
            self._receive_message()

    def get_events(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    @property
    def page_errors(self):
        """Script errors, policy violations, console messages, and every request other than for the page itself."""
        urls = [event["request"]["url"] for event in self.get_events("Network.requestWillBeSent")[1:]]
        messages = self.get_events("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")
        return messages + [url for url in urls if not url.startswith("data:")]

    def evaluate_script(self, script):
        """Evaluate `script` after the next animation frame, so that earlier input has been rendered."""
        expression = f"new Promise(requestAnimationFrame).then(() => {script})"
        response = self.send_command("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")

    def get_element_centre(self, selector):
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate_script(
            f"({element}.scrollIntoView({{block: 'nearest'}}), {element}.getBoundingClientRect().toJSON())"
        )
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]).round()

    def dispatch_mouse_event(self, kind, point, **parameters):
        self.send_command("Input.dispatchMouseEvent", type=f"mouse{kind}", x=point[0], y=point[1], **parameters)

    def drag_mouse(self, start, end):
        self.dispatch_mouse_event("Pressed", start, button="left", clickCount=1)
        self.dispatch_mouse_event("Moved", end, button="left")
        self.dispatch_mouse_event("Released", end, button="left", clickCount=1)

    def click_element(self, selector):
        self.drag_mouse(*[self.get_element_centre(selector)] * 2)

    def dispatch_touch_event(self, kind, *points):
        touch_points = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
        self.send_command("Input.dispatchTouchEvent", type=f"touch{kind}", touchPoints=touch_points)

    def capture_screenshot(self):
        png = base64.b64decode(self.send_command("Page.captureScreenshot")["data"])
        return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)
