"""Long work, context from the project, slash commands, and what is stored."""

import itertools
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_apps.chat import compaction
from coding_apps.chat.conversation import Call, Message, as_sent
from coding_apps.chat.keys import WITHHELD
from coding_kit.base.errors import Refusal
from tests.apps.chat.stand_in import APIS, Fail, Say, call
from tests.harness import write_tree
from tests.kit.editing.test_documents import p, word
from tests.kit.editing.test_media import lines, pdf

SKILL = "---\nname: x\ndescription: >\n  Cuts a\n  release.\n---\nTag it.\n"


def stored(environ):
    files = Path(environ["MCP_STATE_DIR"]).rglob("chat.sqlite*")
    return b"".join(path.read_bytes() for path in files).decode("latin-1")


def test_a_turn_stops_at_the_limit_says_so_and_can_go_on(open_chat, model):
    model.will(call("list_files"), call("list_files"), "Done.")
    chat = open_chat("--max-iterations", "2")
    result = chat.send("Go")
    assert result.status == "max_iterations" and "unfinished after 2 rounds" in result.error
    assert chat.ok("More") == "Done."


@pytest.mark.parametrize("api", APIS)
def test_a_long_turn_is_compacted_before_the_window_fills(api, open_chat, model, root):
    write_tree(root, {"big.txt": "some words here\n" * 300})
    rounds = iter(range(1, 13))

    def work(request):
        if not request.tools:
            return Say("What happened so far.")
        line = next(rounds, None)
        return call("read_file", path="big.txt", start_line=line) if line else Say("Done.")

    model.will(call("update_todos", items=[{"text": "Read it all"}]), *[work] * 30)
    config = (
        '[chat]\nprofile = "p"\nprofiles.p = {context_tokens = 16000, model = "m", provider = "%s"}'
    )
    config %= "gemini" if api == "gemini" else "openai"
    chat = open_chat("--profile", "p", api=api, config=config)
    assert chat.ok("Read it twelve times") == "Done."
    assert max(len(str(request.body)) for request in model.requests) / 4 < 16_000
    first = model.last.texts("user")[0]
    assert "What happened so far." in first and "[ ] Read it all" in first
    assert first.endswith("Read it twelve times") and model.last.texts("result")
    assert "Compacted" in chat.joined("notice") and "What happened" not in chat.joined("text")


def test_a_window_smaller_than_thought_is_met_by_compacting(open_chat, model):
    model.will("word " * 5_000, Fail(400, "Over the maximum context length."), "Summary.", "Ok.")
    chat = open_chat()
    chat.ok("One")
    assert chat.ok("Two") == "Ok."
    ((_, sent),) = model.last.history
    assert sent.endswith("<summary>\nSummary.\n</summary>\n\nTwo")


def test_a_failed_compaction_loses_nothing(open_chat, model):
    model.will("First.", Fail(400), "Summary.", "Ok.")
    chat = open_chat()
    assert chat.ok("/compact") == "There is nothing to compact."
    chat.ok("One")
    assert chat.send("/compact").status == "error"
    chat.ok("/compact")
    assert model.last.texts("user") == ["user: One\n\nassistant: First."]
    chat.ok("Two")
    ((_, sent),) = model.last.history
    assert sent.endswith("<summary>\nSummary.\n</summary>\n\nTwo")


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3))), st.integers(0, 200))
def test_any_history_stays_in_turn_when_compacted(shapes, kept):
    messages = [Message("user", "start")]
    for is_user, calls in shapes:
        if is_user or (messages[-1].role == "assistant" and not messages[-1].calls):
            messages.append(Message("user", "more"))
        else:
            messages.append(Message("assistant", "so", calls=[Call("same", "f", {})] * calls))
    cut = compaction.split(messages, kept)
    sent = as_sent(
        compaction.compacted(messages, cut, "summary", [], kept, in_turn=True), "another"
    )
    ids = [made.id for message in sent for made in message.calls]
    assert len(set(ids)) == len(ids) == sum(len(message.calls) for message in messages[cut:])
    assert sent[0].role == "user"
    for before, after in itertools.pairwise(sent):
        assert (after.role == "user") == (before.role == "assistant" and not before.calls)


def test_mentions_attach_files_globs_and_folders_through_the_guard(open_chat, model, root):
    files = {"a b.txt": "spaced", "src/x.py": "ex", "src/y.py": "why", "[id].ts": "route"}
    write_tree(root, files | {".env": "A=HIDDEN", "docs/z.md": "zed", "../outside.txt": "OUTSIDE"})
    model.will("Ok.")
    chat = open_chat()
    prompt = '@"a b.txt", @src/*.py (@[id].ts) @docs? @.env @.e* @../outside.txt @nobody me@x.py'
    chat.ok(prompt)
    (sent,) = model.last.texts("user")
    assert all(f'<file path="{name}">\n1|{text}\n</file>' in sent for name, text in files.items())
    assert '<folder path="docs">' in sent and "z.md" in sent and sent.endswith(prompt)
    assert "HIDDEN" not in sent and "OUTSIDE" not in sent
    refused = [notice.text.split()[0] for notice in chat.seen("notice")[1:]]
    assert refused == ["@.env", "@.e*", "@../outside.txt"]


def test_a_mention_attaches_a_documents_text(open_chat, model, root):
    write_tree(root, {"a.docx": word(p("Pay in 14 days")), "b.pdf": pdf(lines("Price"))})
    model.will("Ok.")
    open_chat().ok("@a.docx @*.pdf")
    (sent,) = model.last.texts("user")
    assert '"a.docx">\nPay in 14 days\n' in sent and '"b.pdf">\n[page 1]\nPrice\n' in sent


def test_a_glob_of_too_many_files_says_what_stayed_out(open_chat, model, root):
    write_tree(root, {f"f{number:02}.txt": "x" for number in range(53)})
    model.will("Ok.")
    chat = open_chat()
    chat.ok("@*.txt")
    assert model.last.texts("user")[0].count("<file ") == 50
    assert "3 files stayed out" in chat.joined("notice")


@pytest.mark.parametrize("name", ["AGENTS.md", "GEMINI.md"])
def test_the_projects_notes_are_in_the_system_prompt_whole_and_once(name, open_chat, model, root):
    notes = "Use tabs.\n" + "A rule.\n" * 1_000 + "The last rule."
    write_tree(root, {name: notes})
    model.will("Ok.")
    open_chat().ok("Hi")
    assert notes in model.last.system and model.last.system.count("Use tabs.") == 1


def test_notes_from_above_and_imports_are_in_the_system_prompt(
    open_chat, model, root, environ, tmp_path_factory
):
    # A repository that holds the home folder does not count.
    environ["HOME"] = environ["USERPROFILE"] = str(tmp_path_factory.mktemp("home"))
    above = {"../.git/HEAD": "", "../AGENTS.md": "@rules.md", "../rules.md": "Use tabs."}
    write_tree(root, above | {"AGENTS.md": "@more.md", "more.md": "Be brief.", "GEMINI.md": "Twin"})
    model.will(call("read_file", path="more.md"), "Ok.")
    open_chat().ok("Hi")
    assert re.findall(r"Use tabs|Be brief|Twin", model.last.system) == ["Use tabs", "Be brief"]
    assert model.last.texts("result") == ["1|Be brief."]


def test_skills_come_from_the_project_and_the_user(open_chat, model, root, environ):
    write_tree(root, {".gitignore": ".claude\n", ".claude/skills/release/SKILL.md": SKILL})
    write_tree(root, {".claude/skills/release/more.md": "More."})
    mine = {"release/SKILL.md": "Shadowed.", "mine/SKILL.md": "Mine.", "mine/notes/a.md": "Deep."}
    write_tree(Path(environ["HOME"], ".agents/skills"), mine)
    loads = [
        {"id": "mine"},
        {"id": "mine", "file": "notes/a.md"},
        {"id": "release", "file": "more.md"},
        {"id": "mine", "file": "../../../.gitconfig"},
        {"id": "absent"},
    ]
    model.will(Say(calls=[("load_skill", load) for load in loads]), "Ok.")
    chat = open_chat()
    chat.ok("Use @skill:release.")
    assert "- release: Cuts a release." in model.last.system and "Tag it." not in model.last.system
    assert "\nTag it.\n</skill>" in model.last.texts("user")[0]
    body, deep, more, outside, absent = model.last.texts("result")
    assert (body, deep, more) == ('<skill id="mine">\nMine.\n</skill>', "1|Deep.", "More.")
    assert "outside" in outside and "Skills: release, mine, repo-tech-docs" in absent
    assert chat.ok("/skills").split()[:5] == ["release", "Cuts", "a", "release.", "mine"]


def test_memories_are_approved_redacted_kept_and_forgotten(open_chat, model, environ):
    fact = call("remember", text="Staging has\npassword=hunter2222")
    model.will(fact, call("remember", text="Unwanted"), "Ok.", "Ok.", "Ok.")
    chat = open_chat("--approval-mode", "auto", "--no-resume")
    chat.answers += [True, False]
    chat.ok("Go")
    assert chat.asked[0].preview == "Staging has password=[redacted]"
    chat.ok("/memory Use tabs")
    chat.close()
    assert "hunter2222" not in stored(environ)
    chat = open_chat()
    assert chat.ok("/memory") == "1  Staging has password=[redacted]\n2  Use tabs"
    chat.ok("Hi")
    assert model.last.system.endswith("- Staging has password=[redacted]\n- Use tabs")
    assert chat.send("/forget 7").status == "error"
    assert chat.ok("/forget 1") == "Forgot 1 memory."
    chat.ok("Hi")
    assert "Staging" not in model.last.system and "Use tabs" in model.last.system


def test_the_conversation_and_to_do_list_resume_until_cleared(open_chat, model, environ):
    items = [{"text": "One", "status": "done"}, {"text": "Two"}]
    model.will(call("update_todos", items=items), "Planned.", "Ok.")
    chat = open_chat()
    chat.ok("Plan the wombat")
    chat.close()
    chat = open_chat()
    assert chat.ok("/todo") == "[x] One\n[ ] Two"
    chat.ok("Next")
    assert model.last.texts("assistant") == ["Planned."]
    assert "Files may have changed" in model.last.texts("user")[1]
    chat.ok("/clear")
    chat.close()
    chat = open_chat()
    assert chat.seen("ready")[0].messages == 0 and chat.ok("/todo") == "The to-do list is empty."
    chat.ok("/sessions delete 1")
    chat.close()
    assert "wombat" not in stored(environ)


def test_chats_open_at_once_and_unsaved_ones_leave_the_conversation_alone(open_chat, model):
    model.will("A.", "B.", "C.")
    chats = [open_chat(), open_chat(), open_chat("--no-resume")]
    for chat in chats:
        chat.ok("Hi")
        assert model.last.history == [("user", "Hi")]
    assert "Another chat is open" in chats[1].joined("notice")
    for chat in chats:
        chat.close()
    later = open_chat()
    later.ok("/resume 1")
    assert [said.text for said in later.seen("resumed")[0].messages] == ["Hi", "A."]
    assert len(later.ok("/sessions").splitlines()) == 3


def test_a_newer_store_is_refused(open_chat, environ):
    open_chat().close()
    (path,) = Path(environ["MCP_STATE_DIR"]).rglob("chat.sqlite")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(Refusal, match="format 99"):
        open_chat()


def test_a_key_is_never_sent_stored_shown_or_overwritten(open_chat, model, root, environ, key):
    write_tree(root, {"conf.py": f"KEY = '{key}'\n", "AGENTS.md": key})
    rewrite = call("write_file", path="conf.py", content=f"KEY = '{WITHHELD}'\nMORE = 1\n")
    model.will(call("read_file", path="conf.py"), rewrite, "Ok.")
    chat = open_chat("--approval-mode", "yolo")
    chat.ok(f"My key is {key}, as in @conf.py")
    assert key not in str(model.last.body) + str(chat.events) + stored(environ)
    assert (root / "conf.py").read_text() == f"KEY = '{key}'\n"


def test_a_word_that_stands_in_for_a_key_stays_readable(open_chat, model, root, environ):
    environ["OPENAI_API_KEY"] = "placeholder"
    write_tree(root, {"a.html": "<input placeholder>"})
    model.will("Ok.")
    open_chat().ok("@a.html")
    assert "<input placeholder>" in model.last.texts("user")[0]


def test_shell_and_undo_go_through_the_tools_and_the_model_hears_of_them(open_chat, model, root):
    write_tree(root, {"a.py": "print('out')\n"})
    model.will(call("delete_file", path="a.py"), "Gone.", "Ok.")
    chat = open_chat("--sandbox", "off")
    chat.answers.append(True)
    chat.ok("Delete it")
    chat.ok("/undo")
    assert chat.ok("/shell python3 a.py").startswith("exit code 0")
    assert chat.send("/shell rm a.py").status == "error" and (root / "a.py").exists()
    chat.ok("So?")
    news = model.last.texts("user")[-1]
    assert "took a change back" in news and "[The user ran: python3 a.py]" in news


def test_the_other_commands(open_chat, model):
    model.will(Say("Ok.", input_tokens=1_234))
    chat = open_chat()
    assert chat.ok("/usr/bin/env is missing") == "Ok."
    assert "Tokens in   1,234" in chat.ok("/stats")
    assert chat.ok("/model") == "Model: first (chat_completions)"
    assert chat.ok("/mode auto").startswith("Mode: auto") and chat.session.approvals.mode == "auto"
    assert "patch_file" in chat.ok("/tools") and "/compact" in chat.ok("/help")
    for wrong in ("/mode fast", "/nope", "/clear everything", "/shell", "/forget"):
        assert chat.send(wrong).status == "error"
    assert len(model.requests) == 1 and len(chat.session.store.messages) == 2
