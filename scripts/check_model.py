"""Count how many of a real model's calls are accepted, and show each one that is refused.

The chat gives the model one request at a time, in a fresh copy of a small project, and runs the
calls of its first answer. Those are saved, so that --replay can count them again without the model.
small_model.py makes a model to start with. llama.cpp holds a call to its tool's schema, so a model
there gets values wrong far more often than names.
"""

import argparse
import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx2

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import mcp_coding_agent
from coding_apps.chat.command import chat_parser
from coding_apps.chat.conversation import Message
from coding_apps.chat.events import ToolResult
from coding_apps.chat.keys import Keys
from coding_apps.chat.options import load_options
from coding_apps.chat.session import Session
from coding_apps.chat.store import Store
from coding_kit.base.settings import load_settings
from tests.apps.chat.stand_in import Say, StandIn
from tests.harness import free_port, git, isolated_environ, until, write_tree

FILES = {
    "README.md": "# Shop\n\nA small shoping cart.\n",
    "cart.py": (
        "TAX = 0.2\n\n\ndef total(prices):\n    return sum(prices) * (1 + TAX)\n\n\n"
        "def discount(price, percent):\n    # TODO: round to cents\n"
        "    return price * (1 - percent / 100)\n"
    ),
    "data/prices.csv": "item,price\ntea,3\ncake,4\n",
    "notes.txt": "Buy tea.\n",
    "old/draft.txt": "A draft.\n",
    "tests/test_cart.py": (
        "from cart import total\n\n\ndef test_total():\n    assert total([10]) == 12\n"
    ),
}
REQUESTS = (
    "Read cart.py.",
    "Show lines 4 to 5 of cart.py.",
    "Read README.md and notes.txt.",
    "List the files in the tests folder.",
    "List all the Python files.",
    "Search the project for TODO.",
    "Search for the function discount in the Python files.",
    "Create hello.py, which prints hello.",
    "Append the line 'Buy milk.' to notes.txt.",
    "In cart.py, replace 'TAX = 0.2' with 'TAX = 0.25'.",
    "Fix the typo in README.md: 'shoping' should be 'shopping'.",
    "Rename notes.txt to todo.txt.",
    "Move data/prices.csv into the folder old.",
    "Delete notes.txt.",
    "Delete the folder old.",
    "Create a folder named docs.",
    "Run the tests with pytest.",
    "Run git status.",
    "Run a command that counts the lines of data/prices.csv.",
    "Run python to print 2 + 2.",
)
REPLY_TOKENS = 160


@contextmanager
def serving(command: list, ready_url: str, log: Path, environ: dict[str, str] | None = None):
    with log.open("wb") as output:
        server = subprocess.Popen([*map(str, command)], stdout=output, stderr=output, env=environ)

    def is_ready() -> bool:
        if server.poll() is not None:
            sys.exit(f"{command[0]} exited:\n{log.read_text(errors='replace')[-2000:]}")
        with suppress(httpx2.TransportError):
            return httpx2.get(ready_url, trust_env=False).is_success
        return False

    try:
        until(is_ready, 600)
        yield
    finally:
        server.terminate()
        server.wait()


@contextmanager
def llama_server(model: Path, log: Path, window: int = 8192, reply_tokens: int = REPLY_TOKENS):
    """Gives its address. With one slot, each request finds the last one's prompt in the cache."""
    program = shutil.which("llama-server") or sys.exit("llama-server is not on PATH.")
    port = free_port()
    command = [program, "-m", model, "--port", port, "-c", window, "-np", 1, "-n", reply_tokens]
    command += ["--jinja", "--temp", 0, "--poll", 0]
    with serving(command, f"http://127.0.0.1:{port}/health", log):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def project(scratch: Path):
    """The same path and the same commit each time, which keeps the start of the prompt the same."""
    with tempfile.TemporaryDirectory() as own:
        root, environ = scratch / "shop", isolated_environ(Path(own).resolve())
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
        write_tree(root, FILES)
        for arguments in ("init -b main", "add .", "commit -m Start"):
            git(root, environ | dates, *arguments.split())
        yield root, environ
        root.rename(Path(own, "used"))


async def first_step(request: str, root: Path, environ: dict[str, str], model: list[str]):
    """The model's first answer, or why there was none, and the outcome of each call in it."""
    arguments = [str(root), "--provider=openai", "--approval-mode=auto", "--max-iterations=1"]
    flags = chat_parser().parse_args([*arguments, *model])
    options = load_options(flags, load_settings(flags, environ))
    keys, workspace, events = Keys(options), mcp_coding_agent.open_workspace(options.settings), []
    with closing(Store(workspace.state_dir, keys, resume=False)) as store:
        async with Session(options, keys, store, events.append, None) as session:
            result = await session.submit(request)
        if result.status not in ("ok", "max_iterations"):
            return Message("assistant", f"[{result.error}]"), []
        return store.messages[-1], [event for event in events if isinstance(event, ToolResult)]


def check(requests, model: list[str], scratch: Path, saved) -> None:
    counts = Counter[str]()
    for request in requests:
        with project(scratch) as (root, environ):
            answer, outcomes = asyncio.run(first_step(request, root, environ, model))
        # Arguments that were no JSON object are saved as null, which is none either.
        calls = [(call.name, None if call.malformed else call.arguments) for call in answer.calls]
        if saved:
            record = {"request": request, "text": answer.text, "calls": calls}
            print(json.dumps(record), file=saved, flush=True)
        print(request)
        if not calls:
            counts["no call"] += 1
            print(f"  no call: {answer.text[:200]!r}")
        for (name, arguments), outcome in zip(calls, outcomes, strict=True):
            # With no sandbox a command waits for a yes, and nobody is there to give one.
            verdict = "refused" if outcome.is_error and not outcome.declined else "accepted"
            counts[verdict] += 1
            print(f"  {verdict}: {name} {json.dumps(arguments)}")
            if verdict == "refused":
                print("    " + outcome.text.replace("\n", "\n    "))
        sys.stdout.flush()
    print(
        f"\n{counts['accepted']} of {counts['accepted'] + counts['refused']} calls accepted. "
        f"{counts['no call']} of {len(requests)} requests got no call."
    )
    if counts["no call"] == len(requests):
        sys.exit("The server must be reachable, and its chat template must list the tools.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="the file of saved calls, in JSON Lines")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--gguf", type=Path, metavar="FILE", help="start llama-server on this model")
    source("--url", help="use a running server, such as http://127.0.0.1:8080/v1")
    source("--replay", action="store_true", help="run the saved calls")
    parser.add_argument("--model", default="local", help="its name, if the server needs one")
    flags = parser.parse_args()
    if (needed := flags.calls if flags.replay else flags.gguf) and not needed.is_file():
        parser.error(f"{needed} is not a file")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        if flags.replay:
            records = [*map(json.loads, flags.calls.read_bytes().splitlines())]
            stand_in = stack.enter_context(StandIn())
            stand_in.will(*(Say(record["text"], record["calls"]) for record in records))
            url, requests, saved = f"{stand_in.url}/v1", [r["request"] for r in records], None
        else:
            url = flags.url or stack.enter_context(llama_server(flags.gguf, scratch / "server.log"))
            requests, saved = REQUESTS, stack.enter_context(flags.calls.open("w"))
        check(requests, ["--model", flags.model, "--base-url", url], scratch, saved)


if __name__ == "__main__":
    main()
