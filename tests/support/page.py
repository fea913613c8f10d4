"""`deepscale ui` in a real browser."""

import contextlib
import json
import signal
import subprocess

from cluster import wait_until
from support.browser import Browser

MARKUP = '<img src=x onerror="window.ran=1"><b>bold</b>'


@contextlib.contextmanager
def serve(*arguments, prefix=()):
    """Yields the page's address."""
    command = [*prefix, "deepscale", "ui", "--port=0", "-o", "json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


class Page(Browser):
    def text(self, selector):
        return " ".join(self.texts(selector))

    def await_text(self, selector, text=""):
        wait_until(lambda: self.texts(selector) and text in self.text(selector), f"{text!r} in {selector}")

    def curve(self, name):
        """The steps and the values that are drawn."""
        data = self.evaluate(f"document.querySelector('[data-series={name}]')?.plot.data") or [[]] * 4
        return data[0], data[3]

    def photograph(self, folder, name):
        """Leaves screenshots: light, dark and narrow. In none may the page be wider than the window."""
        for look, how in (("dark", {"scheme": "dark"}), ("narrow", {"width": 400}), ("light", {})):
            self.emulate(**how)
            self.screenshot(folder / f"{name}-{look}.png")
            assert self.evaluate("document.documentElement.scrollWidth <= innerWidth"), look

    def assert_clean(self, address):
        """No script has failed, no markup has run, and nothing was asked of any other server."""
        assert not self.events("Runtime.exceptionThrown")
        assert self.evaluate("window.ran === undefined && !document.querySelector('main img, main b')")
        asked = {each["request"]["url"] for each in self.events("Network.requestWillBeSent")}
        assert all(url.startswith(address) for url in asked), asked
