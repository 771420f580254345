"""A headless Chromium that shows one of the viewer's pages at a time."""

import json
import subprocess
from pathlib import Path

import tools
from harness import ROOT

VIEW = "[role=tabpanel]:not([hidden])"


class Browser:
    def __init__(self):
        playwright = tools.npm("playwright", "playwright-core@1.66.1")
        names = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
        self.driver = subprocess.Popen(
            [
                "node",
                ROOT / "viewer" / "driver.cjs",
                playwright / "node_modules" / "playwright-core",
                tools.program(names, "install Debian's package of that name"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.communicate()

    def ask(self, *request):
        print(json.dumps(request), file=self.driver.stdin, flush=True)
        answer = json.loads(self.driver.stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer.get("value")

    def act(self, *request):
        """Does something, and waits until the page has drawn the outcome."""
        self.ask(*request)
        self.ask("settle")

    def open(self, path, theme="light", width=1400, height=800, scale=1, at=""):
        options = {"viewport": {"width": width, "height": height}, "deviceScaleFactor": scale}
        address = Path(path).resolve().as_uri() + (f"#{at}" if at else "")
        self.ask("open", address, {**options, "colorScheme": theme})
        self.act("locator", "main, .placeholder h2 >> nth=0", "waitFor")

    def go(self, move):
        """Playwright's goBack, goForward or reload."""
        self.ask("page", move)
        self.act("locator", "main", "waitFor")

    def wait_for_address(self, part):
        self.ask("page", "waitForURL", f"**/*{part}*")

    def problems(self):
        """Console messages, exceptions, dialogs and requests since the last call."""
        return self.ask("problems")

    def click(self, selector):
        self.act("locator", f"{selector} >> visible=true", "click")

    def button(self, label):
        self.click(f"button:text-is({json.dumps(label, ensure_ascii=False)})")

    def search(self, text, box="Search functions"):
        self.act("locator", f"{VIEW} input[aria-label='{box}']", "fill", text)

    def press(self, *keys):
        for key in keys:
            self.act("keyboard", "press", key)

    def texts(self, selector):
        return self.ask("locator", f"{selector} >> visible=true", "allTextContents")

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def facts(self, selector):
        return dict(zip(self.texts(f"{selector} dt"), self.texts(f"{selector} dd"), strict=True))

    def evaluate(self, expression):
        return self.ask("page", "evaluate", expression)

    def point(self, share, y):
        """A place on the view's canvas: a share of its width, and pixels from its top."""
        box = self.ask("locator", f"{VIEW} .surface canvas", "boundingBox")
        return box["x"] + share * box["width"], box["y"] + y

    def screenshot(self, path):
        self.ask("page", "screenshot", {"path": str(path)})
