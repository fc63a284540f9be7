"""Headless Chromium, and the reading of a Bokeh page, whose parts lie in shadow roots."""

import os
import shutil
from contextlib import contextmanager

import pytest

from tests import waiting

_FIND = """
const found = [], selector = arguments[0];
(function search(root) {
  found.push(...root.querySelectorAll(selector));
  for (const host of root.querySelectorAll("*")) if (host.shadowRoot) search(host.shadowRoot);
})(document);
"""


def start_chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    for flag in (*flags.split(), "disable-component-update", "window-size=1400,1000"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root without it
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def eventually(read, timeout_s=90):
    """The first true value that `read` returns."""
    return waiting.wait_until(read, timeout_s, poll_s=0.2)


def each(browser, selector, expression="element.textContent.trim()"):
    return browser.execute_script(f"{_FIND} return found.map(element => {expression});", selector)


def tiles(browser):
    """The headline's figures and details, by label."""
    parts = '[element.firstChild, element.querySelector("b"), element.querySelector("span")]'
    found = each(browser, ".tile", f"{parts}.map(part => part.textContent.trim())")
    return {label: (figure, detail) for label, figure, detail in found}


def plotted(browser, source, column):
    script = "return Array.from(Bokeh.documents[0].get_model_by_name(arguments[0]).data[arguments[1]]);"
    return browser.execute_script(script, source, column)


def rows(browser, table):
    """The text of each cell, below the headings."""
    return each(browser, f"table.{table} tr", "[...element.cells].map(cell => cell.textContent.trim())")[1:]


@contextmanager
def window_width(browser, pixels):
    """Chromium's own window cannot be as narrow as a phone."""
    metrics = {"width": pixels, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def open_page(browser, url):
    browser.get("about:blank")
    browser.get_log("browser")
    browser.get(url)
    eventually(
        lambda: (
            each(browser, ".advice, .notice") and browser.execute_script("return Bokeh.documents[0].is_idle")
        )
    )


def console_errors(browser):
    return [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def loaded_urls(browser):
    return browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name);")
