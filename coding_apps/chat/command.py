"""`mcp-coding-agent chat` and `mcp-coding-agent init`."""

import argparse
import getpass
import io
import json
import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec

import mcp_coding_agent
from coding_apps.chat import options as choices
from coding_apps.chat.events import Result
from coding_apps.chat.folder_choice import choose_folder
from coding_apps.chat.keys import Keys
from coding_apps.chat.models.failures import Failure
from coding_apps.chat.options import Profile, load_options
from coding_apps.installation import add_extra_in_clone, install_line
from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import size
from coding_kit.base.settings import PROGRAM, Parser, add_policy_flags

_SDKS = {"gemini": "google.genai", "openai": "openai"}
_OTHER_WAYS = " OPENAI_API_KEY works too, and so does a local server's --base-url."


def add_model_flags(parser: Parser) -> None:
    parser.add_argument("workspace", nargs="?", metavar="WORKSPACE", help=choices.WORKSPACE_HELP)
    add = parser.add_argument_group("model").add_argument
    add("--profile", metavar="NAME", help="a model from [chat.profiles] in the config file")
    add("--provider", choices=choices.PROVIDERS, help="the API (default: by model, address or key)")
    add("--model", metavar="NAME", help="the model (default: the provider's or the server's)")
    add("--base-url", metavar="URL", help="the API's address, for a local or compatible server")
    add(
        "--api-family",
        choices=choices.API_FAMILIES,
        help="for openai (default: responses at OpenAI, else chat_completions)",
    )


def chat_parser() -> Parser:
    parser = Parser(f"{PROGRAM} chat", "Chat with a model that works in one project folder.")
    add_model_flags(parser)
    add = parser.add_argument_group("without a screen").add_argument
    add("-p", "--prompt", help="answer this prompt, with any piped input, and exit")
    add("--json", action="store_true", help="print the result as one JSON object")
    add("--events", action="store_true", help="speak JSON Lines on stdin and stdout")
    add("--trace", action="store_true", help="with --events: copy the lines to stderr, redacted")
    add("--exit-with-stdin", action="store_true", help="with --events: end at once when stdin does")
    add = parser.add_argument
    add("--approval-mode", choices=choices.APPROVAL_MODES, help="when to ask (default: review)")
    add(
        "--max-iterations",
        type=int,
        metavar="N",
        help=f"the most rounds with the model for one prompt (default: {choices.MAX_ITERATIONS})",
    )
    add(
        "--resume",
        action=argparse.BooleanOptionalAction,
        help="carry on the latest conversation, and save (default: yes, but not with -p)",
    )
    add_policy_flags(parser)
    return parser


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    flags = chat_parser().parse_args(arguments)
    try:
        return _chat(flags, environ)
    except Refusal as error:
        if flags.json or flags.events:
            cause = error.kind if isinstance(error, Failure) else ""
            print(json.dumps(Result("error", error=str(error), cause=cause).as_json()))
        raise


def _chat(flags: argparse.Namespace, environ: Mapping[str, str]) -> int:
    if flags.json and flags.events:
        raise Refusal("--json and --events are two formats. Choose one.")
    if (flags.trace or flags.exit_with_stdin) and not flags.events:
        raise Refusal("--trace and --exit-with-stdin go with --events.")
    at_terminal = bool(sys.stdin and sys.stdin.isatty())
    on_screen = at_terminal and flags.prompt is None and not (flags.json or flags.events)
    if not (on_screen or flags.events):
        flags.prompt = flags.prompt or ""
    options = load_options(flags, choose_folder(flags, environ, "chat", may_ask=on_screen))
    workspace = mcp_coding_agent.open_workspace(options.settings)
    _require_extra(
        _SDKS[options.profile.provider], "markdown_it", *(["textual"] if on_screen else [])
    )
    if on_screen and not sys.stdout.isatty():
        raise Refusal("The chat's screen needs a terminal. -p PROMPT works without one.")
    piped = "" if at_terminal or flags.events else _piped_input()
    if not (on_screen or flags.events or flags.prompt.strip() or piped):
        raise Refusal("The prompt is empty. Give one with -p, or pipe it in.")
    keys = Keys(options)
    if keys.is_missing(options.profile) and not flags.events:
        others = "" if options.sources or options.profile.base_url else _OTHER_WAYS
        if not at_terminal:
            raise Refusal(keys.why_missing(options.profile) + others)
        keys.supply(options.profile, _ask_for_key(options.profile, others))
    keys.key_for(options.profile)

    # The SDKs log URLs and headers, and to the terminal.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)
    from coding_apps.chat.store import Store

    with closing(Store(workspace.state_dir, keys, resume=options.resume)) as store:
        if on_screen:
            from coding_apps.chat.screen.app import show

            return show(options, keys, store)
        from coding_apps.chat import headless

        # A pipe on Windows would get a code page that cannot hold the answer.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8")
        if flags.events:
            return headless.driven(options, keys, store, flags)
        return headless.one_prompt(options, keys, store, flags.prompt, piped, as_json=flags.json)


def _require_extra(*modules: str) -> None:
    def first_missing() -> str:
        found = (m for m in modules if not (find_spec(m.partition(".")[0]) and find_spec(m)))
        return next(found, "")

    went_well = add_extra_in_clone("chat", is_missing=bool(first_missing()))
    # What an earlier release installed may still do, so being offline does not keep the chat shut.
    if module := first_missing():
        failed = "" if went_well else ", and installing it failed, as .cache/install.log tells"
        raise Refusal(
            f"The chat needs the extra `chat` ({module} is missing){failed}. This installs it: "
            + install_line("chat")
        )


def _piped_input() -> str:
    data = sys.stdin.buffer.read(limits.CONTENT_BYTES + 1) if sys.stdin else b""
    if len(data) > limits.CONTENT_BYTES:
        raise Refusal(f"The piped input is over the limit of {size(limits.CONTENT_BYTES)}.")
    if not (decoded := text.decode(data)):
        raise Refusal("The piped input is not text.")
    return decoded[0].rstrip()


def _ask_for_key(profile: Profile, others: str) -> str:
    unset = f"{profile.api_key_env} is not set.{others}"
    try:
        return getpass.getpass(f"{unset} Key (hidden, and not kept): ")
    except EOFError:
        return ""


def init(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    from coding_apps.chat import init_command

    return init_command.main(arguments, environ)
