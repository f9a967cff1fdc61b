"""The system's Chromium, headless, and unable to resolve any name."""

import os
import shutil
from contextlib import contextmanager

import pytest

_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SHARE_IN_VIEW = """element => new Promise(resolve =>
    new IntersectionObserver(([entry]) => resolve(entry.intersectionRatio)).observe(element))"""
_IS_CUT = """element => [element, element.parentElement, element.parentElement.parentElement]
    .some(box => box.clientWidth && box.scrollWidth > box.clientWidth + 1)"""


@contextmanager
def browser_page(width=1400, height=900):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        context = browser.new_context(viewport={"width": width, "height": height})
        context.set_default_timeout(90_000)
        # MLflow's assistant could have its server look for language models on this machine.
        context.route("**/mlflow/assistant/**", lambda route: route.abort())
        yield context.new_page()
        browser.close()


def is_in_view(locator):
    """Whether all of an element is on the screen, and inside every box that scrolls."""
    return locator.evaluate(_SHARE_IN_VIEW) > 0.98


def is_cut(locator):
    """Whether an element's text is wider than it, or than one of the boxes closest around it."""
    return locator.evaluate(_IS_CUT)
