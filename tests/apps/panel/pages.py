"""Pages in Chromium, against a live server. Any script error or CSP report fails a test."""

import pytest
from playwright.sync_api import expect

from tests.apps.panel.chromium import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    contexts, problems = [], []

    def logged(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    def open_page(url, name="", **options):
        defaults = {"locale": "en-GB", "ignore_https_errors": True, "reduced_motion": "reduce"}
        context = browser.new_context(**defaults | options)
        contexts.append(context)
        context.on("console", logged)
        context.on("weberror", lambda error: problems.append(str(error.error)))
        page = context.new_page()
        page.goto(url)
        if name:
            go(page, name)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def go(page, name):
    page.click(f"nav [href='#{name}']")
    expect(page.locator(f"#page-{name}")).to_be_visible()


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)


def assert_no_markup_got_in(page):
    assert page.locator("img[src=x], main script").count() == 0
    assert page.title() != "owned"


def file_row(page, name):
    return page.locator(".changed-file").filter(has=page.get_by_text(name, exact=True))


def result(page):
    return page.locator(".result")


def undo_as_shown(page):
    page.click("#undo-yes")
