"""A report in Chromium, operated through Playwright."""

import csv

import numpy as np

import crestline

WAIT_FOR_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


class ReportPage:
    """Records every console message, exception and network request in `errors`."""

    def __init__(self, page, path):
        self.page = page
        self.path = path
        self.errors = []
        page.set_default_timeout(20_000)
        page.on("console", lambda message: self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(f"{error}\n{error.stack}"))
        page.on("request", lambda sent: sent.url == path.as_uri() or self.errors.append(sent.url))
        page.goto(path.as_uri())
        assert self.errors == []  # A syntax error would otherwise show only as a timeout.
        page.wait_for_selector(".scatter .area[style]")
        self.wait_for_frame()

    def wait_for_frame(self):
        self.page.evaluate(WAIT_FOR_FRAME)

    def get_text(self, selector):
        return self.page.locator(selector).first.inner_text()

    def get_texts(self, selector):
        return self.page.locator(selector).all_inner_texts()

    def count_elements(self, selector):
        return self.page.locator(selector).count()

    def get_center(self, selector, index=0):
        box = self.page.locator(selector).nth(index).bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    def get_ticks(self, card, axis):
        """Return the value and the pixel of each tick, with shape (n_ticks, 2)."""
        anchor = {"x": "middle", "y": "end"}[axis]
        ticks = self.page.locator(f".{card} .axes text[text-anchor={anchor}]")
        script = f"ticks => ticks.map(tick => [+tick.textContent, +tick.getAttribute('{axis}')])"
        return np.array(ticks.evaluate_all(script))

    def locate_values(self, card, x, y):
        """Return the pixel of the values x and y in a card's plot, from its ticks alone."""
        area = self.page.locator(f".{card} .area").bounding_box()
        return np.array(
            [
                area[axis] + np.polyval(np.polyfit(*self.get_ticks(card, axis).T, 1), value) - shift
                for axis, value, shift in (("x", x, 0.5), ("y", y, 4.5))
            ]
        )

    def is_in_plot(self, card, pixel):
        area = self.page.locator(f".{card} .area").bounding_box()
        offset = pixel - [area["x"], area["y"]]
        return 0 <= offset[0] <= area["width"] and 0 <= offset[1] <= area["height"]

    def drag_mouse(self, start, end, button="left"):
        self.page.mouse.move(*start)
        self.page.mouse.down(button=button)
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up(button=button)
        self.wait_for_frame()

    def drag_finger(self, start, end):
        """Send real touch events, so that the browser decides whether they scroll the page."""
        session = self.page.context.new_cdp_session(self.page)
        for step, (x, y) in enumerate(np.linspace(start, end, 9)):
            event = {
                "type": "touchMove" if step else "touchStart",
                "touchPoints": [{"x": x, "y": y}],
            }
            session.send("Input.dispatchTouchEvent", event)
        self.page.wait_for_timeout(120)  # A finger that rests before it lifts starts no fling.
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        self.wait_for_frame()

    def click_pixel(self, pixel, button="left"):
        self.page.mouse.click(*pixel, button=button)
        self.wait_for_frame()

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).dispatch_event("click")
        self.wait_for_frame()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait_for_frame()

    def get_field(self, name):
        return self.page.get_by_role("spinbutton", name=name)

    def enter_number(self, name, value):
        self.get_field(name).fill(str(value))
        self.get_field(name).press("Enter")

    def get_tooltip(self, pixel=None):
        if pixel is not None:
            self.page.mouse.move(*pixel)
        self.page.wait_for_selector(".tooltip:not([hidden])")
        self.wait_for_frame()
        return self.get_text(".tooltip")

    def get_dot_color(self, pixel):
        """Return the red, green, blue and alpha of the scatter plot's dots at `pixel`."""
        return self.page.locator(".scatter canvas:visible").evaluate_all(
            """(canvases, [x, y]) => {
                const { left, top, width, height } = canvases[0].getBoundingClientRect();
                const copy = new OffscreenCanvas(width, height).getContext("2d");
                for (const canvas of canvases) copy.drawImage(canvas, 0, 0);
                return [...copy.getImageData(x - left, y - top, 1, 1).data];
            }""",
            list(pixel),
        )

    def download_rows(self):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name="Download labels").dispatch_event("click")
        return read_csv(download.value.path())

    def download_labels(self):
        return np.array([int(row[-1]) for row in self.download_rows()[1:]])

    def run_python_snippet(self, **variables):
        variables["crestline"] = crestline
        exec(self.get_text(".python code"), variables)
        return variables["labels"]
