"""A real headless browser for tests."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from urllib.parse import urlencode

from selenium import webdriver
from selenium.webdriver import ActionChains

from tests.redis_servers import wait_until

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--window-size=1200,900",
]


@contextmanager
def browser():
    """A Selenium driver. Given both paths, Selenium runs no manager and so downloads nothing."""
    options = webdriver.ChromeOptions()
    options.binary_location = _installed("chromium", "chromium-browser", "google-chrome")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(_installed("chromedriver"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in [*_FLAGS, f"--user-data-dir={profile}"]:
            options.add_argument(flag)
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        with webdriver.Chrome(options, service) as driver:
            yield driver


def errors(driver):
    """The errors in the browser's console since the last call."""
    return [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]


def hurry(driver):
    """Pages then wait a tenth as long between updates."""
    source = "const wait = setTimeout; setTimeout = (call, ms = 0) => wait(call, ms / 10);"
    driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})


class Tab:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, **place):
        self.driver.get(f"{url}/#{urlencode(place)}")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def hover(self, selector, share=0.98):
        """Point at a chart, so far across it. Returns what it then says."""
        chart = self.find(f"{selector} .plot")
        self.run("arguments[0].scrollIntoView({block: 'center'})", chart)
        across = round((share - 0.5) * chart.size["width"])
        ActionChains(self.driver, 0).move_to_element_with_offset(chart, across, 0).perform()
        return self.text(f"{selector} .tip")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        """What is in view, with single spaces."""
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
            ".map(e => e.innerText ?? e.textContent).join(' ')"
        )
        return " ".join(self.driver.execute_script(script, selector).split())

    def shows(self, selector, text):
        try:
            wait_until(lambda: text in self.text(selector), text)
        except TimeoutError:
            raise AssertionError(f"{selector} lacks {text!r} in: {self.text('body')}") from None


def _installed(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    raise FileNotFoundError(f"{names[0]} is not on PATH; install chromium and chromium-driver")
