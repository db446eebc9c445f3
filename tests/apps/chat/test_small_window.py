"""A model with little context: what it is sent fits, and nothing is cut in silence."""

import json
import random
import re

import pytest

from coding_apps.chat.conversation import Todo, tokens_in
from coding_apps.chat.pages import Pages
from tests.apps.chat.stand_in import APIS, Fail, Say, call
from tests.harness import write_tree

CART = "".join(f"def price_{n}(items):\n    return sum(items) - {n}\n\n\n" for n in range(10))
YOLO = ("--approval-mode", "yolo", "--sandbox", "off")


@pytest.fixture
def chat_with(open_chat, model):
    def start(window, *flags, api="chat_completions"):
        provider = "gemini" if api == "gemini" else "openai"
        config = f'[chat.profiles.p]\ncontext_tokens={window}\nmodel="m"\nprovider="{provider}"'
        model.window = window
        return open_chat("--profile", "p", *YOLO, *flags, api=api, config=config)

    return start


def tokens(request):
    """At three bytes each, which is more than a real tokenizer makes of a request."""
    return tokens_in(json.dumps(request.body, ensure_ascii=False, separators=(",", ":")))


def counted(say):
    """The server counts as `tokens` does."""
    return lambda request: Say(say.text, say.calls, input_tokens=tokens(request))


def worker(next_step):
    """A model that summarises when it is asked to, and else does as `next_step` says."""
    return [lambda r: counted(next_step(r) if r.tools else Say("So far, so good."))(r)] * 200


@pytest.mark.parametrize("api", APIS)
def test_a_read_a_patch_and_a_test_fit_in_4096_tokens(api, chat_with, model, root):
    write_tree(root, {f"src/part_{n}/module_{m}.py": "" for n in range(12) for m in range(3)})
    write_tree(root, {"cart.py": CART, "check.py": "import cart\nprint(cart.price_3([3]))"})
    write_tree(root, {"AGENTS.md": "Use tabs.\n" + "A rule of the house.\n" * 500})
    steps = [
        call("read_file", path="cart.py"),
        call("patch_file", path="cart.py", search="- 3", replace="+ 3"),
        call("run_command", command="python3 check.py"),
        Say("Done."),
    ]
    model.will(*map(counted, steps))
    chat = chat_with(4_096, api=api)
    assert chat.ok("Make price_3 add") == "Done."
    first = model.requests[0]
    assert tokens(first) < 1_500 and "Use tabs." in first.system and "cart.py" in first.system
    assert {"read_file", "patch_file", "write_file", "run_command", "search_code"} < {*first.tools}
    read, _, ran = model.last.texts("result")
    assert "sum(items) - 9" in read and ran.startswith("exit code 0\n6")
    assert tokens(model.last) < 2_500 and "Compacted" not in chat.joined("notice")
    assert chat.joined("notice").count("has no room for") == 1


def test_the_offer_follows_the_window_between_requests(chat_with, model, root):
    write_tree(root, {"a.txt": "a"})
    chat, windows = chat_with(128_000), [128_000]

    async def window():
        return windows[-1]

    def shrink(_):
        windows.append(4_096)
        return call("copy_file", source="a.txt", destination="b.txt")

    chat.session.loop.model.window = window
    model.will(shrink, call("delete_file", path="a.txt"), "Ok.")
    chat.ok("Go")
    whole, short, _ = model.requests
    assert "copy_file" in whole.tools and "copy_file" not in short.tools
    assert tokens(short) < 1_300 < 4_000 < tokens(whole)
    assert [path.name for path in root.iterdir()] == ["b.txt"]


LINES = [f"line {n} of the text" for n in range(400)]
WAYS_ON = {
    r"read_more id=(\w+)": lambda first, id: call("read_more", id=id),
    r"start_line=(\d+) continues": lambda first, n: call("read_file", **first, start_line=int(n)),
    r"job=(\w+) offset=(\d+)": lambda _, job, n: call("wait_command", job=job, offset=int(n)),
}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {"path": "a.txt"}),
        ("read_file", {"path": "chinese.txt"}),
        ("search_code", {"query": "of the", "path": "a.txt"}),
        ("list_files", {"path": "many"}),
        ("run_command", {"command": "python3 show.py"}),
        ("load_skill", {"id": "long"}),
    ],
)
def test_a_long_result_is_paged_to_its_end(tool, arguments, chat_with, model, root):
    text = "\n".join(LINES)
    files = {"a.txt": text, "chinese.txt": text.replace("\n", "，这是一行中文的说明\n")}
    files |= {"show.py": "print(open('a.txt').read())", ".agents/skills/long/SKILL.md": text}
    write_tree(root, files | {f"many/{line}": "" for line in LINES if tool == "list_files"})
    shown, to_do = [], [call(tool, **arguments)]
    ways = WAYS_ON | {
        r"offset=(\d+) continues": lambda first, n: call(tool, **first, offset=int(n))
    }

    def page_on(request):
        shown.extend(request.texts("result")[-1:])
        for pattern, way in ways.items():
            if shown and (found := re.search(pattern, shown[-1])):
                to_do.append(way(arguments, *found.groups()))
        return to_do.pop(0) if to_do else Say("Done.")

    model.will(*worker(page_on))
    assert chat_with(4_096).ok("Read it all") == "Done."
    assert set(re.findall(r"line \d+ of the text", "\n".join(shown))) == set(LINES)
    assert max(map(tokens, model.requests)) < 4_096 * 0.8
    assert sum(not request.tools for request in model.requests) <= len(shown) / 2


def test_parallel_results_and_long_lines_share_the_room(chat_with, model, root):
    write_tree(root, {f"{n}.js": f"{n}" * 9_000 for n in range(5)})
    reads = [("read_file", {"path": f"{n}.js"}) for n in range(4)]
    model.will(Say(calls=[*reads, ("read_file", {"paths": ["4.js", "0.js"]})]), "Ok.")
    chat_with(4_096).ok("Go")
    assert all("start_column=" in result for result in model.last.texts("result"))
    assert len(model.last.texts("result")) == 5 and tokens(model.last) < 3_072


def test_what_comes_with_a_prompt_is_sized_and_names_its_rest(chat_with, model, root):
    write_tree(root, {"a.txt": "\n".join(LINES), "b.txt": "b", "AGENTS.md": "\n".join(LINES)})
    write_tree(root, {"show.py": "print(open('a.txt').read())"})

    def read_on(request):
        return call("read_more", id=re.search(r"read_more id=(\w+)", request.system)[1])

    model.will(read_on, "Ok.", "Ok.", "Ok.")
    chat = chat_with(4_096)
    chat.ok("@a.txt @b.txt")
    assert re.search(
        r"start_line=\d+ continues.*stayed out: b.txt", model.last.texts("user")[0], re.S
    )
    last_shown = re.search(r"line (\d+) of the text\n\[", model.last.system)[1]
    assert model.last.texts("result")[0].startswith(f"line {int(last_shown) + 1} of")
    chat.ok("/clear")
    assert chat.portal.call(chat.session.submit, "Why?", "\n".join(LINES)).status == "ok"
    assert re.search(r"line 0 .*read_more id=.*line 399 ", model.last.texts("user")[0], re.S)
    chat.ok("/clear")
    assert "line 200 of" in chat.ok("/shell python3 show.py")
    chat.ok("And?")
    assert "read_more id=" in model.last.texts("user")[0]
    assert max(map(tokens, model.requests)) < 4_096 * 0.8


def test_pages_put_together_are_the_text():
    for seed in range(200):
        dice = random.Random(seed)
        text = "".join(dice.choices("ab \n说🙂", [30, 30, 5, dice.choice([0, 3]), 5, 1], k=3_000))
        pages, room = Pages(str), dice.randint(0, 700)
        mark = re.compile(r"\n\[[\d,]+ bytes left out; read_more id=(\w+) shows them\]")
        shown = [pages.fit(text, room)]
        whole, id, end = mark.split(shown[0])
        while id:
            shown.append(pages.more(id, room))
            page, id, _ = (*mark.split(shown[-1]), "", "")[:3]
            whole += page
        assert (whole + end).replace("\n", "") == text.replace("\n", "")
        assert max(map(tokens_in, shown)) <= max(room, 45)


def test_what_cannot_fit_is_refused_with_the_fix_and_nothing_is_sent(chat_with, model, root):
    skill = {"SKILL.md": "Look closely.\n" * 500, "mission.toml": 'steps = ["Look"]'}
    write_tree(root / ".agents/skills/long", skill)
    chat = chat_with(4_096)
    for prompt, way_out in (("word " * 3_000, "as a file"), ("@skill:long", "/mission drop")):
        result = chat.send(prompt)
        assert (result.status, result.cause) == ("error", "too_long")
        assert all(part in result.error for part in (way_out, "4,096", "OLLAMA_CONTEXT_LENGTH"))
    assert not model.requests and not chat.session.store.messages


@pytest.mark.parametrize(
    ("window", "added", "status"), [(16_000, 7_000, "ok"), (4_096, 2_200, "error")]
)
def test_a_window_that_the_fixed_part_nearly_fills(window, added, status, chat_with, model, root):
    """The server adds a prompt of its own, which only its count shows."""
    write_tree(root, {f"{n}.txt": "some words\n" * 20 for n in range(12)})
    steps = [Say("Done."), *(call("read_file", path=f"{n}.txt") for n in range(12))]

    def work(request):
        say = steps.pop() if request.tools else Say("So far, so good.")
        return Say(say.text, say.calls, input_tokens=tokens(request) + added)

    model.will(*[work] * 40)
    result = chat_with(window).send("Read them")
    assert result.status == status and (status == "ok" or "no room to work" in result.error)
    assert sum(not request.tools for request in model.requests) <= 2


def test_text_that_is_dense_in_tokens_gets_smaller_pages(chat_with, model, root):
    write_tree(root, {f"{n}.csv": "1234,5678,9012\n" * 500 for n in range(6)})
    steps, counts = [Say("Done."), *(call("read_file", path=f"{n}.csv") for n in range(6))], []

    def work(request):
        say = steps.pop() if request.tools else Say("So far, so good.")
        counts.append(tokens(request) + len(re.findall("[0-9,]", str(request.history))) * 2 // 3)
        return Say(say.text, say.calls, input_tokens=counts[-1])

    model.will(*[work] * 20)
    assert chat_with(4_096).ok("Read them") == "Done." and max(counts) < 4_096


def fill(chat, model, todos=0):
    """Until the next request needs a compaction."""
    items = [{"text": f"Thing {n} " * 10} for n in range(todos)]
    model.will(counted(Say("word " * 1_500)))
    chat.ok("One")
    if items:
        chat.session.store.set_todos([Todo(**item) for item in items])
    return list(chat.session.store.messages)


@pytest.mark.parametrize(
    ("answers", "todos", "cause"),
    [
        ([Fail(400, "Broken.")], 0, "Broken."),
        ([Say("")] * 3, 0, "empty"),
        ([call("list_files")], 0, "a call for a summary"),
        ([Fail(413)] * 3, 0, "could not be summarised"),
        ([Say("Short.")], 100, "Even with a summary"),
    ],
)
def test_a_compaction_that_frees_nothing_says_why_and_loses_nothing(
    answers, todos, cause, chat_with, model
):
    chat = chat_with(4_096)
    before = fill(chat, model, todos)
    model.will(*answers)
    result = chat.send("Two")
    assert result.status == "error" and cause in result.error and not model.steps
    assert chat.session.store.messages[:-1] == before == chat.session.store.all_messages()[:-1]


def test_a_summary_that_runs_on_still_frees_room(chat_with, model):
    chat = chat_with(4_096)
    fill(chat, model)
    model.will(Fail(413), "First. " + "and so on " * 2_000 + "Last.", "Ok.")
    assert chat.ok("Two") == "Ok."
    assert re.search(r"First\..*left out.*Last\..*Two$", model.last.texts("user")[0], re.S)
    assert tokens(model.last) < 1_500


def test_a_server_with_less_than_was_thought_is_met_by_a_shorter_request(open_chat, model):
    model.window = 3_000
    model.will("Ok.")
    assert open_chat().ok("Hi") == "Ok."
    model.window = 100
    result = open_chat().send("Hi")
    assert result.cause == "too_long" and "Too much input" in result.error
