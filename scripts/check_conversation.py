"""Hold a conversation with a real model through `chat --events`, given only the server's address.

It covers a tool call, streaming, a cancel, an overflow and a compaction, and exits with 1 if one of
them goes wrong. The answers' quality is not judged. small_model.py makes a model for both servers.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from scripts.check_model import llama_server, project, serving
from tests.harness import CLI, free_port

_REPLY_TOKENS = 48


@contextmanager
def ollama_server(model: Path, scratch: Path):
    """With Ollama's own default window, and a store of its own."""
    program = shutil.which("ollama") or sys.exit("ollama is not on PATH.")
    address = f"127.0.0.1:{free_port()}"
    own = {"HOME": str(scratch), "OLLAMA_MODELS": str(scratch / "models"), "OLLAMA_HOST": address}
    environ = {**os.environ, **own, "OLLAMA_NO_CLOUD": "1"}
    with serving([program, "serve"], f"http://{address}/", scratch / "server.log", environ):
        written = model.with_suffix(".Modelfile").read_text().replace("./", f"{model.parent}/", 1)
        (recipe := scratch / "Modelfile").write_text(
            f"{written}PARAMETER temperature 0\nPARAMETER num_predict {_REPLY_TOKENS}\n"
        )
        create = [program, "create", model.stem, "-f", recipe]
        subprocess.run(create, env=environ, check=True, capture_output=True)
        yield f"http://{address}"


class Conversation:
    def __init__(self, chat: subprocess.Popen) -> None:
        self.chat, self.failed = chat, False

    def write(self, **line: object) -> None:
        print(json.dumps(line), file=self.chat.stdin, flush=True)

    def say(self, prompt: str, *, interrupt: bool = False) -> list[dict]:
        """Gives the turn's events."""
        print(f"> {prompt[:70]}", flush=True)
        started, events = time.monotonic(), []
        self.write(type="prompt", text=prompt)
        while not events or events[-1]["type"] != "result":
            events.append(event := json.loads(self.chat.stdout.readline()))
            if interrupt and event["type"] in ("text", "tool_call"):
                self.write(type="interrupt")
                interrupt = False
            if event["type"] == "approval":
                self.write(type="approval", id=event["id"], approved=False)
            if event["type"] in ("notice", "retry", "tool_call"):
                print("  ", *event.values(), flush=True)
        result = events[-1]
        print(f"   {result['status']}: {result['error'] or result['text'][:200]!r}")
        print(f"   {time.monotonic() - started:.0f} s, {result['usage']}", flush=True)
        return events

    def context(self) -> tuple[int, int]:
        """The tokens in use, and the window."""
        found = re.search(r"about ([\d,]+) of ([\d,]+)", self.say("/stats")[-1]["text"])
        return int(found[1].replace(",", "")), int(found[2].replace(",", ""))

    def expect(self, what: str, holds: object) -> None:
        self.failed |= not holds
        print(f"{'ok' if holds else 'FAILED'}: {what}\n", flush=True)


def with_digits(tokens: int) -> str:
    """SmolLM2 spends a token on each digit, three times what the chat expects."""
    digits = "".join(random.Random(tokens).choices("0123456789", k=tokens))
    return f"Say only OK. Ignore this number: {digits}"


def has(events: list[dict], type: str, text: str = "") -> int:
    return sum(event["type"] == type and text in event.get("text", "") for event in events)


def check_call(talk: Conversation) -> None:
    events = talk.say("Read cart.py.")
    talk.expect("a tool call", has(events, "tool_result", "TAX = 0.2"))


def check_stream(talk: Conversation) -> None:
    events = talk.say("Without any tool, tell me a long story about a fox.", interrupt=True)
    talk.expect("a cancel", events[-1]["status"] == "interrupted")
    events = talk.say("Without any tool, say what a fox is.")
    talk.expect("streaming, after the cancel", has(events, "text") > 1)


def check_overflow(talk: Conversation) -> None:
    answered = ("ok", "max_iterations", "no_progress")
    used, window = talk.context()
    talk.say(with_digits((window - used) * 2 // 5))
    events = talk.say(with_digits((window - used) * 2 // 3))
    talk.expect(
        "an overflow is compacted, and answered",
        has(events, "notice", "Compacted") and events[-1]["status"] in answered,
    )
    events = talk.say(with_digits(window + 100))
    talk.expect("a prompt over the window is refused", events[-1]["status"] == "error")
    events = talk.say("Without any tool, say hello.")
    talk.expect("the conversation goes on", events[-1]["status"] in answered)


PARTS = {"call": check_call, "stream": check_stream, "overflow": check_overflow}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=("llama.cpp", "ollama"))
    parser.add_argument("model", type=Path, metavar="FILE.gguf")
    parser.add_argument("--window", type=int, default=8192, help="for llama.cpp")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    flags = parser.parse_args()
    if not flags.model.is_file():
        parser.error(f"{flags.model} is not a file")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        if flags.server == "ollama":
            server = ollama_server(flags.model.resolve(), scratch)
        else:
            server = llama_server(flags.model, scratch / "server.log", flags.window, _REPLY_TOKENS)
        url = stack.enter_context(server).removesuffix("/v1")
        root, environ = stack.enter_context(project(scratch))
        command = [*CLI, "chat", "--events", "--base-url", url, "--max-iterations=6"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        chat = subprocess.Popen(command, cwd=root, env=environ, **pipes)
        talk = Conversation(stack.enter_context(chat))
        for part in flags.parts:
            PARTS[part](talk)
            talk.say("/clear")
    sys.exit(talk.failed)


if __name__ == "__main__":
    main()
