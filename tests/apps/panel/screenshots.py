"""Photograph every page of a live panel, in both languages and themes and at phone width.

    python -m tests.apps.panel.screenshots FOLDER [en-light-desktop zh-CN-dark-phone …]

The README's picture is `reading-en-light-desktop.png`. The Chinese pages need a font
such as Debian's fonts-wqy-microhei.
"""

import itertools
import sys
import tempfile
from pathlib import Path

from tests import harness
from tests.apps.panel import rig
from tests.apps.panel.chromium import chromium
from tests.apps.remote.oauth_client import WebApp

HOST = "shop-demo.tunnel.test"
PAGES = ("workspace", "review", "tasks", "activity", "connection")
SIZES = {"desktop": {"width": 1360, "height": 880}, "phone": {"width": 375, "height": 760}}
PROJECT = {
    "shop/cart.py": '''from decimal import Decimal


class Cart:
    def __init__(self, items):
        self.items = items

    def total(self, discount=0):
        """The price to pay, after a discount in percent."""
        subtotal = sum(item.price for item in self.items)
        return subtotal - discount

    def is_empty(self):
        return not self.items

    def count(self):
        return sum(item.quantity for item in self.items)

    def heaviest(self):
        return max(self.items, key=lambda item: item.weight)

    def describe(self):
        return f"{self.count()} items"
''',
    "shop/prices.py": "VAT = 0.2\n",
    "tests/test_slow.py": "import time\n\n\ndef test_checkout():\n    time.sleep(600)\n",
    "scripts/tidy.py": "import os\n\nos.remove('data/orders-2024.csv')\n",
    "data/orders-2024.csv": "id,total\n1,19.90\n",
    ".env": "KEY=1\n",
    "static/logo.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="96" height="96">\n'
    '  <rect width="96" height="96" rx="4" fill="teal"/>\n</svg>\n',
}


def work(agent, workspace_id):
    def change(tool, **arguments):
        return agent.ok(tool, workspace_id=workspace_id, **arguments)

    agent.ok("workspace_info")
    change("patch_file", path="shop/prices.py", search="0.2", replace="0.25")
    change("undo_patch")
    agent.ok("search_code", query="def total", path="shop")
    agent.ok("read_file", path="shop/cart.py")
    agent.refused("read_file", path=".env")
    test = "from shop.cart import Cart\n\n\ndef test_empty():\n    assert Cart([]).total(10) == 0\n"
    change("write_file", path="tests/test_cart.py", content=test)
    change(
        "patch_file",
        path="shop/cart.py",
        search="        subtotal = sum(item.price for item in self.items)\n"
        "        return subtotal - discount",
        replace="        if not 0 <= discount <= 100:\n"
        '            raise ValueError("discount is a percentage")\n'
        "        subtotal = sum(item.total for item in self.items)\n"
        "        return subtotal * Decimal(100 - discount) / 100",
    )
    change("patch_file", path="shop/cart.py", search='} items"', replace='} items in the cart"')
    change("run_command", command="python3 -m unittest tests.test_missing")
    agent.ok("workspace_info")
    change("patch_file", path="static/logo.svg", search='4" fill="teal', replace='24" fill="indigo')
    change("run_command", command="python3 scripts/tidy.py")
    change("write_file", path="shop/tax.py", content="def vat(price:\n    return price * 0.25\n")
    agent.refused("write_file", path=".vscode/tasks.json", content="{}", workspace_id=workspace_id)
    agent.refused("run_command", command="git push", workspace_id=workspace_id)
    change("run_command", command="pytest -q tests/test_slow.py", background=True)


def whole_page(page, path):
    """A diff is fetched once it is in sight, so the window is made as tall as the page."""
    size = page.viewport_size
    page.wait_for_selector("[aria-busy=true]", state="detached")
    page.set_viewport_size(size | {"height": 6_000})
    page.wait_for_selector(".page:not([hidden]) .unloaded", state="detached")
    page.set_viewport_size(size)
    page.screenshot(path=path, full_page=True)


def photograph(browser, panel, folder, looks, waiting_url):
    for locale, theme, size in itertools.product(("en", "zh-CN"), ("light", "dark"), SIZES):
        if looks and f"{locale}-{theme}-{size}" not in looks:
            continue
        context = browser.new_context(
            locale=locale,
            color_scheme=theme,
            viewport=SIZES[size],
            reduced_motion="reduce",
            device_scale_factor=1.5,
        )
        page, ending = context.new_page(), f"{locale}-{theme}-{size}.png"
        page.set_default_timeout(120_000)
        page.goto(panel.link())
        for name in PAGES if not waiting_url else ("connection",):
            page.click(f"nav [href='#{name}']")
            page.wait_for_selector(f"#page-{name}")
            whole_page(page, folder / f"{'approval' if waiting_url else name}-{ending}")
        if waiting_url:
            page.goto(waiting_url)
            page.screenshot(path=folder / f"waiting-{ending}")
        else:
            page.click("nav [href='#tasks']")
            page.click("[href='#review/t1']")
            page.wait_for_selector("#undo-task")
            page.wait_for_selector("#review-body")
            page.keyboard.press("s")
            whole_page(page, folder / f"task-{ending}")
            page.keyboard.press("s")
            page.click("nav [href='#review']")
            page.wait_for_selector("#keep-all")
            page.locator(".changed-file input").first.click()
            page.evaluate("document.getElementById('review-body').scrollIntoView()")
            page.wait_for_selector("#page-review .hunk")
            page.wait_for_timeout(2_000)
            page.screenshot(path=folder / f"reading-{ending}")
            page.locator(".changed-file input").first.click()
            page.click("#undo-all")
            page.wait_for_selector("#undo-yes:enabled")
            page.screenshot(path=folder / f"undo-{ending}")
            page.click("#undo-cancel")
            page.click("nav [href='#workspace']")
            page.click("#change-folder")
            page.wait_for_selector("#picker-list li")
            page.screenshot(path=folder / f"picker-{ending}")
        context.close()


def main(folder, looks):
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        scratch = Path(scratch)
        environ = harness.isolated_environ(scratch)
        cloudflared, root = rig.Cloudflared(scratch / "bin"), scratch / "home/code/web-shop"
        environ["PATH"] = f"{cloudflared.folder}:{environ['PATH']}"
        harness.write_tree(root, PROJECT)
        with rig.panel_process([root, "--no-browser"], environ, scratch / "log") as panel:
            local = panel.url.removesuffix("/mcp")
            panel.do("allow", kind="installs")
            panel.do("preferences", provider="cloudflared", start_safe=False)
            panel.do("tunnel", open=True)
            cloudflared.run()
            cloudflared.announce(HOST)
            cloudflared.register()
            panel.tunnel_becomes("connected")
            with panel.agent(panel.url.replace(f"https://{HOST}", local)) as agent:
                work(agent, panel.workspace_id)
            harness.until(lambda: panel.state()["jobs"])
            photograph(browser, panel, folder, looks, "")

            cloudflared.say('WRN Connection terminated error="no recent activity" connIndex=0')
            panel.do("permission", permission="edit")
            with rig.web_client(base_url=local) as http:
                asked = http.get("/authorize", params=WebApp(http).query(resource=None))
            waiting_url = asked.headers["location"].replace(f"https://{HOST}", local)
            photograph(browser, panel, folder, looks, waiting_url)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
