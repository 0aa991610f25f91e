"""Real Chromium, in which any console error fails the test."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.node import node_modules

expect.set_options(timeout=30_000)


@contextmanager
def running_chromium():
    # The shell is the same engine without the window, which takes most of a tab's time to open.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Install Chromium to run this test.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def open_tab(chromium, url, cookies=None, **options):
    options = {"viewport": {"width": 1280, "height": 860}, **options}
    context = chromium.new_context(base_url=url, **options)
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.add_cookies([{"name": k, "value": v, "url": url} for k, v in (cookies or {}).items()])
    tab = context.new_page()
    tab.errors = []
    tab.on("console", lambda line: line.type == "error" and tab.errors.append(line.text))
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    try:
        yield tab
        assert tab.errors == []
    finally:
        context.close()


def press(scope, name):
    """Click the button or the link with exactly this name."""
    named = [scope.get_by_role(role, name=name, exact=True) for role in ("button", "link")]
    named[0].or_(named[1]).first.click()
    expect(getattr(scope, "page", scope).locator("form[aria-busy]")).to_have_count(0)


def fill(scope, values):
    for label, value in values.items():
        control = scope.get_by_label(label, exact=True).filter(visible=True)
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("element => element.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(value)


def clipboard(tab):
    return tab.evaluate("navigator.clipboard.readText()")


def accessibility_problems(tab):
    """What axe-core calls serious or critical, and any sideways scrolling."""
    source = (node_modules("axe-core@4.14.1") / "axe-core/axe.min.js").read_text()
    tab.evaluate(source)
    found = tab.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    problems = [
        f"{rule['id']}: {rule['nodes'][0]['html'][:200]}"
        for rule in found
        if rule["impact"] in ("serious", "critical")
    ]
    overflows = tab.evaluate("document.documentElement.scrollWidth > window.innerWidth")
    return problems + ["The page scrolls sideways."] * overflows
