"""What is done in the editor, in order. Each step starts from where the last one ended."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import psutil
from editor import PATIENCE_SECONDS, Editor, write_settings
from playwright.sync_api import expect

from tests.apps.chat.stand_in import Fail, Say, StandIn, call
from tests.harness import is_alive, until

KEY = "the-models-own-key-0123"
BUGGY = "def total(prices):\n    return sum(prices) + 1\n"
FIXED = BUGGY.replace(" + 1", "")
FIX = ("patch_file", {"path": "cart.py", "search": " + 1", "replace": ""})
TWICE = """import time
from pathlib import Path
def edit(old):
    Path("list.txt").write_text(Path("list.txt").read_text().replace(old, old.upper()))
edit("one")
print("between the edits", flush=True)
while "go" not in Path("go.txt").read_text():
    time.sleep(0.001)
edit("three")
"""
CELLS = [{"cell_type": "raw", "metadata": {}, "source": [text]} for text in ("first", "second")]
PROJECT_FILES = {
    "rates.py": "TAX = 10\nFEE = 3\n",
    "twice.py": TWICE,
    "list.txt": "one\ntwo\nthree\n",
    "auto.jsonc": '{"a":1}',
    **dict.fromkeys(("old.txt", "junk.txt", "go.txt"), "text\n"),
    "sums.ipynb": json.dumps({"cells": CELLS, "metadata": {}, "nbformat": 4, "nbformat_minor": 2}),
    "cart.py": BUGGY,
    "check.py": "import cart\nassert cart.total([2, 3]) == 5\n",
    "slow.py": "import time\nprint('sleeping now', flush=True)\ntime.sleep(600)\n",
    ".vscode/settings.json": '{"codingAgent.approvalMode": "yolo", "codingAgent.program": "/no"}',
}


@dataclass
class Run:
    editor: Editor
    url: str
    model: StandIn
    root: Path
    data: Path
    program: Path
    server: psutil.Process
    screenshot: Path | None
    pictures: Path | None

    def set(self, **settings: object) -> None:
        settings = {"program": str(self.program), **settings}
        write_settings(self.data, {f"codingAgent.{name}": one for name, one in settings.items()})
        # The editor gives no sign that it has read the file.
        self.editor.page.wait_for_timeout(4_000)

    def processes(self, word: str = "") -> list[psutil.Process]:
        """Ours that are still alive, and have this argument."""
        found = []
        for process in self.server.children(recursive=True):
            try:
                words = process.cmdline()
            except psutil.Error:
                continue
            if (word or str(self.program)) in words:
                found.append(process)
        return found

    def read(self, name: str) -> str:
        return (self.root / name).read_text()

    def edit(self, name: str, old: str, new: str) -> None:
        (self.root / name).write_text(self.read(name).replace(old, new))

    def shows(self, name: str, text: str) -> None:
        self.editor.open(name)
        expect(self.editor.text).to_have_text(re.compile(r"\s*".join(map(re.escape, text.split()))))

    def save(self, name: str, expected: str) -> None:
        self.editor.open(name)
        self.editor.page.keyboard.press("Control+S")
        wait(lambda: self.read(name) == expected)
        expect(self.editor.page.locator(".tab.dirty")).to_have_count(0)

    def photograph(self, name: str) -> None:
        if self.pictures:
            self.editor.page.wait_for_timeout(1_000)
            self.editor.page.screenshot(path=self.pictures / f"{name}.png")


def wait(condition):
    return until(condition, PATIENCE_SECONDS)


def nothing_starts_in_an_untrusted_folder(run: Run) -> None:
    editor = run.editor
    editor.confirm("Do you trust", "No, I don't trust")
    editor.run("Workspaces: Manage Workspace Trust")
    trust = editor.page.get_by_role("button", name="Trust", exact=True)
    expect(trust).to_be_visible()
    assert editor.view_icon.count() == 0 and run.processes() == []
    trust.click()
    expect(editor.view_icon).to_be_visible()
    editor.page.keyboard.press("Escape")
    editor.run("View: Close All Editors")


def a_missing_program_and_key_are_explained(run: Run) -> None:
    editor = run.editor
    editor.send("Hello")
    editor.sees("uv tool install")
    editor.show_view()
    expect(editor.row("Set the Program's Path")).to_be_visible()
    run.photograph("missing")
    editor.click("Set the Program's Path")
    editor.enter("full path", "/no/such/program")
    editor.enter("was not found", str(run.program))
    editor.is_told("Found mcp-coding-agent")
    expect(editor.row("Set the Program's Path")).to_have_count(0)
    editor.show_view()
    editor.click("Try Again")
    editor.sees("GEMINI_API_KEY is not set")
    editor.click("Set API Key")
    editor.enter("GEMINI_API_KEY", "a-mistyped-key-4567")
    editor.is_told("The key is stored")
    run.model.will(Fail(401, "Unknown key."), "Hello to you.")
    editor.click("Try Again")
    editor.sees("refused the key")
    run.photograph("key")
    editor.click("Set API Key")
    editor.enter("GEMINI_API_KEY", KEY)
    editor.is_told("The key is stored")
    editor.click("Try Again")
    editor.sees("Hello to you.")


def a_fix_is_approved_reviewed_and_undone(run: Run) -> None:
    editor = run.editor
    editor.new_chat()
    run.model.will(
        Say("The `+ 1` is the bug.", [("read_file", {"path": "cart.py"}), FIX]),
        "Fixed: `total` no longer adds one.",
    )
    editor.send("The total is one too high. Fix it.")
    editor.sees("Make this change?")
    editor.click("Show in Editor")
    expect(editor.text).to_contain_text("return sum(prices) + 1")
    assert run.read("cart.py") == BUGGY, "the workspace's own approval mode was obeyed"
    editor.click("Approve")
    editor.sees("no longer adds one")
    assert run.read("cart.py") == FIXED
    editor.show_view()
    editor.row("cart.py").click()
    expect(editor.page.locator(".monaco-diff-editor .char-delete").first).to_be_attached()
    if run.screenshot:
        editor.page.wait_for_timeout(2_000)
        editor.page.screenshot(path=run.screenshot)
    editor.act_on("cart.py", "Undo")
    editor.is_told("restored cart.py")
    expect(editor.row("cart.py")).to_have_count(0)
    expect(editor.page.locator(".tab")).to_have_count(0)
    assert run.read("cart.py") == BUGGY
    editor.click("Approve")
    editor.is_told("no longer waiting")


def a_selection_is_sent_and_unsaved_text_is_never_lost(run: Run) -> None:
    editor, keyboard = run.editor, run.editor.page.keyboard
    editor.open("cart.py")
    keyboard.press("Control+End")
    keyboard.insert_text("MINE = 1")
    keyboard.press("Shift+Home")
    # The editor attaches a selection half a second after it was made.
    expect(editor.page.locator(".interactive-input-part")).to_contain_text("cart.py:3")
    run.model.will(Say(calls=[FIX]), "Done with the selection.")
    editor.send("Look at this")
    editor.sees("cart.py has unsaved changes")
    editor.sees("Make this change?")
    sent = run.model.last.texts("user")[-1]
    assert 'cart.py:3-3">\nMINE = 1\n' in sent, sent
    editor.click("Approve")
    editor.sees("You approved this.")
    editor.sees("Done with the selection")
    expect(editor.answer.get_by_role("button", name="Approve")).to_have_count(1)
    run.shows("cart.py", f"{FIXED}MINE = 1")
    assert run.read("cart.py") == FIXED
    editor.act_on("cart.py", "Undo")
    editor.is_told("Undid")
    run.shows("cart.py", f"{BUGGY}MINE = 1")
    run.save("cart.py", f"{BUGGY}MINE = 1")

    run.set(approvalMode="auto")
    editor.type_at_end("cart.py", "2")
    run.model.will(Say(calls=[FIX]), "Done unasked.")
    editor.send("Fix it unasked")
    editor.sees("Done unasked.")
    run.save("cart.py", f"{FIXED}MINE = 12")
    editor.run("View: Close All Editors")


def an_edit_of_the_same_size_survives_a_save(run: Run) -> None:
    editor = run.editor
    editor.type_at_end("rates.py", "A = 1\n")
    run.model.will(call("patch_file", path="rates.py", search="10", replace="20"), "Patched.")
    editor.send("Raise it")
    editor.sees("Patched.")
    run.save("rates.py", "TAX = 20\nFEE = 3\nA = 1\n")
    editor.type_at_end("rates.py", "B = 1\n")
    editor.send("/undo")
    editor.sees("Undid")
    run.save("rates.py", "TAX = 10\nFEE = 3\nA = 1\nB = 1\n")

    # Written by another program, right before the save.
    editor.type_at_end("rates.py", "C = 1\n")
    run.edit("rates.py", "FEE = 3", "FEE = 4")
    editor.page.keyboard.press("Control+S")
    wait(lambda: run.read("rates.py") == "TAX = 10\nFEE = 4\nA = 1\nB = 1\nC = 1\n")


def the_owner_chooses_where_edits_overlap(run: Run) -> None:
    editor, before = run.editor, run.read("rates.py")
    editor.open("rates.py")
    editor.page.keyboard.press("Control+Home")
    editor.page.keyboard.press("End")
    editor.page.keyboard.insert_text("0")
    run.edit("rates.py", "TAX = 10", "TAX = 30")
    expect(editor.text).to_contain_text("<<<<<<<")
    run.photograph("overlap")
    editor.answer_toast("It now holds both", "Choose")
    expect(editor.text).to_contain_text(re.compile(r"TAX\s=\s100.*TAX\s=\s30"))
    editor.page.get_by_text("Accept Current Change").click()
    run.save("rates.py", before.replace("10", "100"))
    editor.run("View: Close All Editors")


def a_notebook_is_not_saved_over_an_edit(run: Run) -> None:
    editor = run.editor
    editor.pick_file("sums.ipynb")
    editor.page.locator(".notebook-editor .view-line", has_text="first").click()
    editor.page.keyboard.insert_text("mine")
    expect(editor.page.locator(".tab.dirty")).to_have_count(1)
    run.edit("sums.ipynb", "second", "SECOND")
    editor.page.keyboard.press("Control+S")
    editor.answer_toast("is newer", "Revert")
    assert "SECOND" in run.read("sums.ipynb")
    editor.run("View: Close All Editors")


def what_the_owner_does_during_a_command_is_theirs(run: Run) -> None:
    editor, keyboard = run.editor, run.editor.page.keyboard
    run.model.will(call("run_command", command="python3 twice.py"), "It has ended.")
    editor.send("Run it")
    editor.sees("between the edits")
    editor.open("list.txt")
    expect(editor.text).to_contain_text("ONE")
    keyboard.press("ArrowDown")
    keyboard.insert_text("my ")
    run.save("list.txt", "ONE\nmy two\nthree\n")
    # The command ends the moment that it sees this save.
    editor.type_at_end("go.txt", "go")
    keyboard.press("Control+S")
    editor.sees("It has ended.")
    reply = run.model.last.texts("result")[-1]
    assert re.findall(r"change c\d+: ([^]]*)", reply) == ["changed list.txt"] * 2, reply
    editor.show_view()
    expect(editor.row("list.txt")).to_contain_text("+2 −2")
    run.photograph("saves")
    editor.act_on("list.txt", "Undo")
    editor.is_told("Undid")
    assert run.read("list.txt") == "one\nmy two\nthree\n"
    editor.run("View: Close All Editors")


def so_is_all_that_they_do_during_a_job(run: Run) -> None:
    editor, keyboard = run.editor, run.editor.page.keyboard
    run.model.will(call("run_command", command="python3 slow.py", background=True), "Started.")
    editor.send("Serve")
    editor.sees("Started.")
    editor.run("File: New Untitled Text File")
    expect(editor.page.locator(".tab.active")).to_contain_text("Untitled")
    keyboard.insert_text("saved as")
    keyboard.press("Control+S")
    expect(editor.page.locator(".quick-input-box input")).to_have_value(re.compile("/saved as$"))
    keyboard.press("Enter")
    wait(lambda: (run.root / "saved as").exists() and run.read("saved as") == "saved as")
    expect(editor.page.locator(".tab", has_text="Untitled")).to_have_count(0)
    editor.page.locator(".activitybar").get_by_role("tab", name="Explorer").click()
    editor.in_explorer("old.txt", "F2")
    keyboard.press("Control+A")
    keyboard.insert_text("renamed.txt")
    keyboard.press("Enter")
    expect(editor.page.locator(".tab.active")).to_contain_text("renamed.txt")
    editor.in_explorer("junk.txt", "Shift+Delete")
    editor.confirm("junk.txt", "Delete")
    wait(lambda: not (run.root / "junk.txt").exists())
    editor.page.locator(".sidebar").get_by_role("button", name="New File...").click()
    editor.page.locator(".explorer-item .monaco-inputbox input").fill("docs/new.txt")
    keyboard.press("Enter")
    expect(editor.page.locator(".tab.active")).to_contain_text("new.txt")
    # This one is formatted and saved by the editor.
    editor.type_at_end("auto.jsonc", "  ")
    wait(lambda: run.read("auto.jsonc") != PROJECT_FILES["auto.jsonc"])

    def is_formatted() -> bool:
        # The formatter takes a while to start.
        keyboard.press("Control+S")
        editor.page.wait_for_timeout(2_000)
        return run.read("auto.jsonc").startswith("{\n")

    wait(is_formatted)
    editor.pick_file("sums.ipynb")
    editor.page.locator(".notebook-editor .view-line", has_text="first").click()
    keyboard.insert_text("mine")
    expect(editor.page.locator(".tab.dirty")).to_have_count(1)
    keyboard.press("Control+S")
    wait(lambda: "mine" in run.read("sums.ipynb"))
    run.edit("rates.py", "FEE", "NOT_IN_THE_EDITOR")
    editor.show_view()
    editor.act_on("python3 slow.py", "Stop")
    expect(editor.row("rates.py")).to_be_visible()
    expect(editor.row(re.compile(r"txt|saved as|jsonc|ipynb|docs"))).to_have_count(0)
    editor.act_on("rates.py", "Keep")
    expect(editor.row("rates.py")).to_have_count(0)
    editor.run("View: Close All Editors")


def an_undo_in_conflict_offers_its_ways_out(run: Run) -> None:
    editor = run.editor
    files = [{"path": name, "content": "Text\n"} for name in ("edited.md", "plain.md")]
    run.model.will(call("write_file", files=files), "Wrote them.")
    editor.send("Write two")
    expect(editor.row("plain.md")).to_be_visible()
    run.edit("edited.md", "Text", "Mine")
    editor.run("Coding Agent: Undo All")
    expect(editor.dialog).to_contain_text("edited.md")
    assert "--" not in editor.dialog.inner_text()
    run.photograph("conflict")
    editor.confirm("in the way", "Show Changes")
    expect(editor.page.locator(".tab.active")).to_contain_text("by the agent and by you")
    editor.run("Coding Agent: Undo All")
    editor.confirm("plain.md (created)", "Undo the Rest")
    editor.is_told("removed plain.md")
    assert run.read("edited.md") == "Mine\n"
    editor.run("Coding Agent: Keep All")
    expect(editor.row("edited.md")).to_have_count(0)


def jobs_are_seen_and_stopped(run: Run) -> None:
    editor = run.editor
    counter = editor.page.locator(".statusbar").get_by_text("1 job")

    def from_the_status_bar() -> None:
        counter.click()
        editor.pick("python3 slow.py")

    for stop in (lambda: editor.run("Coding Agent: Stop"), from_the_status_bar):
        run.model.will(call("run_command", command="python3 slow.py", background=True), "It runs.")
        editor.send("Start a job")
        editor.sees("It runs.")
        expect(counter).to_be_visible()
        expect(editor.page.get_by_text("Stop @coding-agent")).to_be_hidden()
        run.photograph("job")
        stop()
        wait(lambda: not run.processes("slow.py"))
        expect(counter).to_be_hidden()
    editor.send("/help")
    editor.sees("/stop")


def a_faulty_config_file_is_one_click_away(run: Run) -> None:
    editor, config = run.editor, run.root.parent / "config.toml"
    good = config.read_text()
    config.write_text(f"{good}\nnot toml")
    editor.send("/restart")
    editor.click("Check the Set-up")
    expect(editor.text).to_contain_text("config")
    editor.run("View: Revert and Close Editor")
    editor.click("Edit Config")
    expect(editor.page.locator(".tab.active")).to_contain_text("config.toml")
    run.photograph("config")
    config.write_text(good)
    editor.click("Try Again")
    editor.sees("was restarted")
    editor.type_at_end("config.toml", "# Saved by hand")
    editor.page.keyboard.press("Control+S")
    wait(lambda: "by hand" in config.read_text())
    run.model.will("With the new file.")
    editor.send("Once more")
    editor.sees("A setting has changed")
    editor.sees("With the new file.")
    editor.run("View: Close All Editors")


def files_are_kept_and_undone_together(run: Run) -> None:
    editor = run.editor
    move = {"source": "check.py", "destination": "tests/check.py"}
    calls = [("write_file", {"path": "notes.md", "content": "Hi"}), ("move_or_rename_file", move)]
    run.model.will(Say(calls=calls), "Moved.")
    editor.send("Tidy up")
    editor.row("moved from check.py").click()
    expect(editor.text).to_contain_text("import cart")
    editor.act_on("cart.py", "Keep")
    expect(editor.row("cart.py")).to_have_count(0)
    editor.run("Coding Agent: Undo All")
    editor.confirm("notes.md (created)", "Undo")
    editor.is_told("Undid")
    assert (run.root / "check.py").exists() and not (run.root / "notes.md").exists()
    assert run.read("cart.py").startswith(FIXED)


def a_task_is_shown_and_taken_back(run: Run) -> None:
    editor = run.editor
    files = [{"path": name, "content": f"Text of {name}\n"} for name in ("one.md", "two.md")]
    check = call("run_command", command="python3 check.py")
    run.model.will(call("write_file", files=files), check, "Wrote both.")
    editor.send("Write two notes")
    editor.sees("Wrote both.")
    expect(editor.row("two.md")).to_be_visible()
    editor.run("Coding Agent: Keep All")
    expect(editor.row("two.md")).to_have_count(0)
    heading = editor.page.locator(".sidebar .pane-header", has_text="Tasks")
    heading.click()
    editor.row("one.md, two.md").click()
    expect(editor.row("python3 check.py")).to_contain_text("exit code 0")
    editor.row("two.md").last.click()
    expect(editor.text).to_contain_text("Text of two.md")
    editor.act_on("one.md, two.md", "Undo Task")
    editor.confirm("two.md (created)", "Undo")
    editor.is_told("Undid t")
    expect(editor.row("one.md, two.md")).to_contain_text("undone")
    assert not (run.root / "one.md").exists() and not (run.root / "two.md").exists()
    heading.click()
    editor.run("View: Close All Editors")


def a_waiting_refusal_is_granted(run: Run) -> None:
    editor = run.editor
    run.set(approvalMode="yolo")
    write = call("write_file", path=".vscode/tasks.json", content="{}")
    run.model.will(write, "Refused.", write, "Written.")
    editor.send("Add a task")
    editor.row("edit ./.vscode/tasks.json").click()
    editor.confirm("It lasts", "Allow")
    editor.is_told("Allowed for")
    editor.send("Try again")
    editor.sees("Written.")
    expect(editor.row("created")).to_contain_text("tasks.json")
    editor.run("Coding Agent: Keep All")
    expect(editor.row("tasks.json")).to_have_count(0)


def the_models_text_loads_and_runs_nothing(run: Run) -> None:
    editor, image = run.editor, f"{run.model.url}/a.png"
    run.model.will(f'![a]({image}) <img src="{image}"> [b](command:codingAgent.undoAll) The end.')
    editor.send("Draw")
    editor.sees("The end.")
    assert editor.answer.locator("img, a[data-href^='command:']").count() == 0


def stop_ends_a_command_and_the_chat_goes_on(run: Run) -> None:
    editor = run.editor
    editor.new_chat()
    in_status_bar = editor.page.get_by_text("Stop @coding-agent")
    for prompt, stop in (("First try", editor.cancel), ("Second try", in_status_bar.click)):
        run.model.will(call("run_command", command="python3 slow.py"))
        editor.send(prompt)
        editor.sees("sleeping now")
        assert run.processes("slow.py")
        stop()
        wait(lambda: not run.processes("slow.py"))
    editor.sees("Interrupted")
    assert "First try" in "\n".join(run.model.last.texts("user")), "a stopped turn was forgotten"


def a_death_is_survived(run: Run) -> None:
    editor = run.editor
    run.model.will(Say("One moment", end="hang"), "Back again.")
    editor.send("Think")
    editor.sees("One moment")
    run.processes("chat")[0].kill()
    editor.sees("process died")
    editor.send("/status")
    editor.sees("the one before ended with signal SIGKILL")
    for fact in (run.program, run.root, "Provider: gemini", "Model: scripted", "mode: yolo"):
        editor.sees(str(fact))
    (before,) = run.processes("chat")
    editor.send("/restart")
    editor.sees("was restarted")
    assert not before.is_running()
    editor.send("Go on")
    editor.sees("Back again.")
    assert "Think" in "\n".join(run.model.last.texts("user"))
    editor.send("/help")
    editor.sees("/rewind")


def the_endpoint_and_the_trace_hold_no_key(run: Run) -> None:
    editor = run.editor
    editor.run("Coding Agent: View Model Endpoint")
    expect(editor.dialog).to_contain_text("Model: scripted (chat.profiles.work.model)")
    assert KEY not in editor.dialog.inner_text()
    editor.page.keyboard.press("Escape")
    editor.run("Coding Agent: Show Protocol Trace")
    editor.confirm("The trace is off", "Turn On")
    output = editor.page.locator(".output-view .view-lines")
    expect(output).to_be_visible()
    run.model.will("Noted.")
    editor.send(f"Key {KEY}")
    editor.sees("Noted.")
    expect(output).to_contain_text('"result"')
    (log,) = run.data.glob("logs/**/*Coding Agent Trace.log")
    assert "Key [key withheld" in log.read_text() and KEY not in log.read_text()
    editor.run("View: Toggle Panel Visibility")


def the_chats_servers_are_managed(run: Run) -> None:
    editor, config = run.editor, run.root.parent / "config.toml"
    editor.run("Coding Agent: Manage MCP Servers")
    editor.pick("Add a server")
    editor.enter("name", "notes")
    editor.pick("This project")
    editor.pick("A program")
    editor.enter("JSON", '{"args": []}')
    editor.enter("needs either command or url", '{"command": "first-server"}')
    editor.pick("first-server")
    editor.pick("Edit")
    editor.enter("JSON", '{"command": "second-server"}')
    for label in ("second-server", "Disable", "this project, off", "Enable", "second-server"):
        editor.pick(label)
    assert re.search(r'"second-server".*enabled = true', config.read_text(), re.DOTALL)
    editor.pick("Remove")
    editor.confirm("Remove notes", "Remove")
    expect(editor.page.locator(".quick-input-widget")).to_contain_text("Add a server")
    editor.page.keyboard.press("Escape")
    editor.is_told("/restart")
    assert "notes" not in config.read_text()


def the_editor_starts_our_server(run: Run) -> None:
    editor = run.editor
    # The editor does so by itself, at a prompt.
    assert run.processes("--no-http")
    editor.run("MCP: List Servers")
    editor.pick("coding-agent (shop)")
    editor.pick("Show Output")
    expect(editor.page.locator(".output-view .view-lines")).to_contain_text(
        re.compile(r"Discovered\s\d+\stools")
    )
    editor.run("View: Toggle Panel Visibility")


def the_panel_opens(run: Run) -> None:
    editor, context = run.editor, run.editor.page.context
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    editor.run("Coding Agent: Open Panel")
    editor.confirm("The panel is running", "Copy Link")
    link = wait(lambda: editor.page.evaluate("navigator.clipboard.readText()"))
    with context.new_page() as panel:
        panel.goto(link)
        expect(panel.locator("body")).to_contain_text("shop")


def a_local_servers_address_is_enough_to_start(run: Run) -> None:
    editor = run.editor
    editor.run("Coding Agent: Set API Key")
    editor.enter("GEMINI_API_KEY", "")
    editor.is_told("The key is removed")
    (run.root.parent / "config.toml").write_text("")
    editor.new_chat()
    editor.send("Anybody there")
    editor.click("Choose a Model")
    run.photograph("first")
    editor.pick("A local server")
    editor.enter("OPENAI_BASE_URL", f"{run.model.url}/v1")
    editor.is_told("The address is stored")
    run.model.pages["/v1/models"] = {"data": [{"id": "scripted"}]}
    run.model.will("Here, on this machine.")
    editor.click("Try Again")
    editor.sees("Here, on this machine.")


def no_process_outlives_the_window(run: Run) -> None:
    run.model.will(call("run_command", command="python3 slow.py"))
    run.editor.send("Run it once more")
    run.editor.sees("sleeping now")
    ours = run.processes() + run.processes("slow.py")
    assert all(run.processes(word) for word in ("chat", "editor", "--no-http", "panel", "slow.py"))
    run.editor.page.goto("about:blank")
    wait(lambda: not any(is_alive(process.pid) for process in ours))


def unsaved_text_is_merged_when_its_window_comes_back(run: Run) -> None:
    editor, before = run.editor, run.read("list.txt")
    editor.page.goto(run.url)
    expect(editor.view_icon).to_be_visible()
    editor.type_at_end("list.txt", "four\n")
    editor.reload(lambda: run.edit("list.txt", "one", "ONE"))
    run.save("list.txt", before.replace("one", "ONE") + "four\n")


STEPS = [
    nothing_starts_in_an_untrusted_folder,
    a_missing_program_and_key_are_explained,
    a_fix_is_approved_reviewed_and_undone,
    a_selection_is_sent_and_unsaved_text_is_never_lost,
    an_edit_of_the_same_size_survives_a_save,
    the_owner_chooses_where_edits_overlap,
    a_notebook_is_not_saved_over_an_edit,
    what_the_owner_does_during_a_command_is_theirs,
    so_is_all_that_they_do_during_a_job,
    files_are_kept_and_undone_together,
    an_undo_in_conflict_offers_its_ways_out,
    a_waiting_refusal_is_granted,
    a_task_is_shown_and_taken_back,
    the_models_text_loads_and_runs_nothing,
    stop_ends_a_command_and_the_chat_goes_on,
    jobs_are_seen_and_stopped,
    a_faulty_config_file_is_one_click_away,
    a_death_is_survived,
    the_endpoint_and_the_trace_hold_no_key,
    the_chats_servers_are_managed,
    the_editor_starts_our_server,
    the_panel_opens,
    a_local_servers_address_is_enough_to_start,
    no_process_outlives_the_window,
    unsaved_text_is_merged_when_its_window_comes_back,
]
