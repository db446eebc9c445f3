"""Chats on the scripted model."""

import asyncio
from contextlib import ExitStack, closing, contextmanager

import pytest
from anyio.from_thread import start_blocking_portal

import mcp_coding_agent
from coding_apps.chat.command import chat_parser
from coding_apps.chat.events import Decision
from coding_apps.chat.keys import Keys
from coding_apps.chat.models import base
from coding_apps.chat.options import load_options
from coding_apps.chat.session import Session
from coding_apps.chat.store import Store
from coding_kit.base.settings import load_settings
from tests.apps.chat.stand_in import StandIn
from tests.harness import write_config


@pytest.fixture
def key():
    return "the-models-own-key-0123"


@pytest.fixture
def environ(environ, key):
    return {**environ, "GEMINI_API_KEY": key, "OPENAI_API_KEY": key}


@pytest.fixture
def model():
    with StandIn() as stand_in:
        yield stand_in
    assert stand_in.faults == []


@pytest.fixture
def parts(model, root, environ, monkeypatch):
    """`with parts(*flags) as (options, keys, store)`, as the command builds them."""
    monkeypatch.setattr(base, "FIRST_BACKOFF_SECONDS", 0.001)
    # The stand-in needs no certificate, and each client would load all of the system's.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", environ["HOME"])

    @contextmanager
    def build(*arguments, api="chat_completions", config=""):
        if config:
            write_config(environ, config)
        chosen = model.flags(api) if api else []
        flags = chat_parser().parse_args([str(root), *chosen, *arguments])
        options = load_options(flags, load_settings(flags, environ))
        keys, workspace = Keys(options), mcp_coding_agent.open_workspace(options.settings)
        with closing(Store(workspace.state_dir, keys, resume=options.resume)) as store:
            yield options, keys, store

    return build


class Chat:
    """A session for synchronous tests. `answers` go to approvals in turn; then nobody is there."""

    def __init__(self, portal, parts):
        self.portal, self.events, self.asked, self.answers = portal, [], [], []
        self.session = Session(*parts, self.events.append, self._ask)

    async def _ask(self, approval):
        self.asked.append(approval)
        answer = self.answers.pop(0) if self.answers else None
        if answer == "never":
            await asyncio.Event().wait()
        answer = answer() if callable(answer) else answer
        return Decision(answer) if isinstance(answer, bool) else answer

    def start(self, prompt):
        return self.portal.start_task_soon(self.session.submit, prompt)

    def send(self, prompt):
        return self.start(prompt).result(60)

    def ok(self, prompt):
        result = self.send(prompt)
        assert result.status == "ok", result.error
        return result.text

    def interrupt(self):
        self.portal.call(self.session.interrupt)

    def seen(self, kind):
        return [event for event in self.events if event.type == kind]

    def joined(self, kind):
        return "".join(event.text for event in self.seen(kind))


@pytest.fixture
def open_chat(parts):
    """`open_chat(*flags, api=, config=)` gives a Chat, which `close()` ends early.

    With `api=None` no flag names a model.
    """
    with start_blocking_portal() as portal, ExitStack() as everything:

        def start(*arguments, **options):
            stack = everything.enter_context(ExitStack())
            chat = Chat(portal, stack.enter_context(parts(*arguments, **options)))
            stack.enter_context(portal.wrap_async_context_manager(chat.session))
            chat.close = stack.close
            return chat

        yield start
