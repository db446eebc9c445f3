"""code-server with the extension installed, and its page in Chromium."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import Locator, Page, expect

from tests.harness import free_port, is_listening, until

PATIENCE_SECONDS = 90
QUIET = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Light Modern",
    "workbench.tips.enabled": False,
    "files.autoSave": "off",
    "[jsonc]": {"files.autoSave": "afterDelay", "editor.formatOnSave": True},
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "always",
    "security.workspace.trust.banner": "never",
}


def write_settings(data: Path, settings: Mapping[str, object]) -> None:
    """A browser is a remote client, so the settings of scope `machine` have their own file."""
    for name, values in (("User", QUIET), ("Machine", settings)):
        (data / name).mkdir(parents=True, exist_ok=True)
        (data / name / "settings.json").write_text(json.dumps(values), encoding="utf-8")


@contextmanager
def code_server(
    program: str, vsix: Path, data: Path, environ: Mapping[str, str]
) -> Iterator[tuple[str, psutil.Process]]:
    """Gives its URL and its process."""
    folders = ["--user-data-dir", str(data), "--extensions-dir", str(data / "extensions")]
    # Its launcher needs the Node that lies beside it.
    path = os.pathsep.join([str(Path(program).parent), environ["PATH"]])
    environ = {**environ, "PATH": path, "EXTENSIONS_GALLERY": "{}"}
    subprocess.run([program, *folders, "--install-extension", vsix], env=environ, check=True)
    port = free_port()
    flags = ["--auth", "none", "--bind-addr", f"127.0.0.1:{port}", "--disable-proxy"]
    flags += ["--disable-telemetry", "--disable-update-check"]
    with open(data / "code-server.log", "wb") as log:
        server = psutil.Popen([program, *folders, *flags], env=environ, stdout=log, stderr=log)
    try:
        until(lambda: is_listening(port), PATIENCE_SECONDS)
        yield f"http://127.0.0.1:{port}", server
    finally:
        family = [server, *server.children(recursive=True)]
        server.terminate()
        for process in psutil.wait_procs(family, timeout=5)[1]:
            process.kill()


class Editor:
    """What a person does in the window."""

    def __init__(self, page: Page) -> None:
        self.page = page
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)

    def pick(self, label: str) -> None:
        self.page.locator(".quick-input-list .monaco-list-row", has_text=label).first.click()

    def enter(self, title: str, text: str) -> None:
        expect(self.page.locator(".quick-input-widget")).to_contain_text(title)
        self.page.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def run(self, command: str) -> None:
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{command}")
        self.pick(command)

    def pick_file(self, name: str) -> None:
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(name)
        self.pick(name)
        expect(self.page.locator(".tab.active")).to_contain_text(name)

    def open(self, name: str) -> None:
        self.pick_file(name)
        expect(self.page.locator(".editor-instance .monaco-editor.focused")).to_be_visible()
        expect(self.text).not_to_be_empty()

    def type_at_end(self, name: str, text: str) -> None:
        self.open(name)
        self.page.keyboard.press("Control+End")
        self.page.keyboard.insert_text(text)

    def in_explorer(self, name: str, key: str) -> None:
        row = self.page.locator(".explorer-folders-view .monaco-list-row", has_text=name)
        # The explorer follows the active editor a moment late, and may take the click's focus.
        self.page.wait_for_timeout(2_000)
        row.click()
        expect(self.page.locator(".tab.active")).to_contain_text(name)
        self.page.keyboard.press(key)

    def reload(self, meanwhile: Callable[[], None]) -> None:
        # The editor gives no sign that it has backed up the unsaved text.
        self.page.wait_for_timeout(6_000)
        url = self.page.url
        self.page.goto("about:blank")
        meanwhile()
        self.page.goto(url)
        expect(self.page.locator(".statusbar")).to_contain_text("Merged your unsaved text")

    def send(self, text: str) -> None:
        box = self.page.locator(".interactive-input-part .view-lines").last
        expect(self.page.locator(".chat-response-loading")).to_have_count(0)
        if "@coding-agent" not in box.inner_text():
            self.run("Coding Agent: Open Chat")
            expect(box).to_contain_text("@coding-agent")
        box.click()
        self.page.keyboard.press("Control+End")
        self.page.keyboard.insert_text(f"{text} ")
        expect(box).to_contain_text(text)
        self.page.keyboard.press("Enter")
        expect(self.page.locator(".interactive-request").last).to_contain_text(text)

    def new_chat(self) -> None:
        self.page.locator(".auxiliarybar").get_by_role("button", name="New Chat").first.click()
        expect(self.page.locator(".interactive-request")).to_have_count(0)
        expect(self.page.locator(".interactive-input-part")).to_contain_text("@coding-agent")

    def cancel(self) -> None:
        """The editor's own Stop, which it shows while the input box is empty."""
        self.page.locator(".interactive-input-part .view-lines").last.click()
        self.page.keyboard.press("Control+A")
        self.page.keyboard.press("Delete")
        self.page.locator(".interactive-input-part").get_by_role("button", name="Cancel").click()

    @property
    def view_icon(self) -> Locator:
        return self.page.locator(".activitybar").get_by_role("tab", name="Coding Agent")

    @property
    def text(self) -> Locator:
        return self.page.locator(".editor-instance .view-lines").last

    @property
    def answer(self) -> Locator:
        return self.page.locator(".interactive-response.chat-most-recent-response")

    def show_view(self) -> None:
        """A click on the icon would hide a view that is open."""
        if self.view_icon.get_attribute("aria-selected") != "true":
            self.view_icon.click()

    def sees(self, text: str) -> None:
        expect(self.answer).to_contain_text(text)

    def click(self, button: str) -> None:
        self.answer.get_by_role("button", name=button).last.click()

    @property
    def dialog(self) -> Locator:
        return self.page.locator(".monaco-dialog-box")

    def confirm(self, text: str, button: str) -> None:
        expect(self.dialog).to_contain_text(text)
        self.dialog.get_by_role("button", name=button).first.click()

    def is_told(self, text: str) -> None:
        expect(self.page.locator(".notifications-toasts")).to_contain_text(text)
        self.run("Notifications: Clear All Notifications")

    def answer_toast(self, text: str, button: str) -> None:
        toast = self.page.locator(".notification-toast", has_text=text)
        toast.get_by_role("button", name=button).click()

    def row(self, text: str | re.Pattern[str]) -> Locator:
        return self.page.locator(".sidebar .customview-tree .monaco-list-row", has_text=text)

    def act_on(self, row: str, action: str) -> None:
        self.row(row).hover()
        self.row(row).get_by_role("button", name=action).click()
