"""A minimal WebDriver BiDi client. Playwright cannot drive Firefox's extended support release."""

import itertools
import json
import subprocess
import time
from contextlib import contextmanager

from support.report_page import WAIT_FOR_FRAME, read_csv

TIMEOUT_SECONDS = 45


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, "Timed out"
        time.sleep(0.05)
    return value


@contextmanager
def launch_firefox(executable, directory):
    """Start a headless Firefox whose profile and downloads are in `directory`."""
    from websockets.sync.client import connect

    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(directory),
        "browser.download.alwaysOpenPanel": False,  # The panel would take the keyboard focus.
    }
    lines = (f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in preferences.items())
    (directory / "user.js").write_text("".join(lines))
    command = [executable, "--headless", "--remote-debugging-port=0", "--profile", directory]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            path = directory / "WebDriverBiDiServer.json"
            server = json.loads(wait_until(lambda: path.exists() and path.read_text()))
            url = "ws://{ws_host}:{ws_port}/session".format(**server)
            with connect(url, proxy=None, max_size=None, open_timeout=TIMEOUT_SECONDS) as socket:
                yield FirefoxPage(socket, directory)
        finally:
            process.terminate()


class FirefoxPage:
    """Records every console message and exception in `errors`."""

    def __init__(self, socket, directory):
        self.socket = socket
        self.directory = directory
        self.errors = []
        self.command_ids = itertools.count(1)
        self.send_command("session.new", capabilities={})
        self.context = self.send_command("browsingContext.create", type="tab")["context"]
        self.send_command("session.subscribe", events=["log.entryAdded"], contexts=[self.context])
        viewport = {"width": 1280, "height": 900}
        self.send_command("browsingContext.setViewport", context=self.context, viewport=viewport)

    def send_command(self, method, **parameters):
        command_id = next(self.command_ids)
        self.socket.send(json.dumps({"id": command_id, "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv(TIMEOUT_SECONDS))).get("id") != command_id:
            self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def evaluate_script(self, expression):
        response = self.send_command(
            "script.evaluate",
            expression=f"(async () => JSON.stringify((await ({expression})) ?? null))()",
            target={"context": self.context},
            awaitPromise=True,
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def open_report(self, path):
        url = path.as_uri()
        self.send_command(
            "browsingContext.navigate", context=self.context, url=url, wait="complete"
        )
        is_drawn = "!!document.querySelector('.scatter .area[style]')"
        wait_until(lambda: self.errors or self.evaluate_script(is_drawn))
        assert self.errors == []

    def get_text(self, selector):
        return self.evaluate_script(f"document.querySelector({selector!r}).innerText")

    def get_center(self, selector):
        box = self.evaluate_script(f"document.querySelector({selector!r}).getBoundingClientRect()")
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def perform_actions(self, source, actions):
        sequence = {"type": source, "id": source, "actions": actions}
        self.send_command("input.performActions", context=self.context, actions=[sequence])
        self.evaluate_script(WAIT_FOR_FRAME)

    def drag_element(self, selector, dx=0, dy=0):
        """Press the mouse on an element, and release it after moving by `dx` and `dy`."""
        x, y = self.get_center(selector)
        start, *moves = (
            {"type": "pointerMove", "x": round(x + dx * part), "y": round(y + dy * part)}
            for part in (0, 0.5, 1)
        )
        down, up = ({"type": name, "button": 0} for name in ("pointerDown", "pointerUp"))
        self.perform_actions("pointer", [start, down, *moves, up])

    def click_element(self, selector):
        target = f"document.querySelector({selector!r})"
        self.evaluate_script(f"{target}.scrollIntoView({{ block: 'nearest' }})")
        self.drag_element(selector)

    def press_key(self, key):
        self.perform_actions("key", [{"type": name, "value": key} for name in ("keyDown", "keyUp")])

    def download_rows(self):
        path = self.directory / "clusters.csv"
        path.unlink(missing_ok=True)
        self.click_element("button.primary")
        wait_until(lambda: path.exists() and path.stat().st_size)
        return read_csv(path)
