import json
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn

from tests.apps.chat import other_server
from tests.apps.chat.stand_in import Say, call
from tests.harness import free_port, is_alive, until

TOKEN = "the-other-servers-token"


@contextmanager
def serving(app, seen):
    async def recording(scope, receive, send):
        seen.append(dict(scope.get("headers", [])))
        await app(scope, receive, send)

    port = free_port()
    config = uvicorn.Config(recording, port=port, log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        until(lambda: server.started)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join()


def test_a_stdio_server_needs_approval_gets_no_key_survives_a_crash_and_is_closed(
    open_chat, model, environ, monkeypatch, key
):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    environ["COLOUR"] = "green"
    config = f"""
        [chat.mcp_servers.other]
        command = '{sys.executable}'
        args = ['{other_server.__file__}']
        env = {{SHADE = "dark ${{COLOUR}}"}}
    """
    about = call("mcp__other__about")
    model.will(about, call("mcp__other__crash"), about, "Ok.")
    chat = open_chat("--approval-mode", "auto", config=config)
    chat.answers += [False, True, True]
    chat.ok("Go")
    declined, lost, told = model.last.texts("result")
    assert "declined" in declined and "was lost" in lost and len(chat.asked) == 3
    found = json.loads(told)
    assert found["environ"]["SHADE"] == "dark green" and "OPENAI_API_KEY" not in found["environ"]
    assert Path(found["folder"]).samefile(environ["HOME"])
    assert is_alive(found["pid"])
    chat.close()
    assert not is_alive(found["pid"])


@pytest.mark.parametrize(("transport", "path"), [("http", "/mcp"), ("sse", "/sse")])
def test_headers_come_from_variables_and_are_never_shown(
    transport, path, open_chat, model, environ, key, monkeypatch
):
    # A local server is reached without it.
    environ["ALL_PROXY"] = f"socks://127.0.0.1:{free_port()}"
    monkeypatch.setenv("ALL_PROXY", environ["ALL_PROXY"])
    environ["OTHER"], seen, server = TOKEN, [], other_server.build()
    app = server.sse_app() if transport == "sse" else server.streamable_http_app()
    with serving(app, seen) as url:
        config = f"""
            [chat.mcp_servers.web]
            url = "{url}{path}"
            transport = "{transport}"
            headers = {{Authorization = "Bearer ${{OTHER}}"}}
        """
        model.will(lambda request: Say(calls=[(request.tools[-2], {})]), "Ok.")
        chat = open_chat("--approval-mode", "yolo", config=config)
        chat.ok("Go")
        assert "mcp__web__about" in chat.ok("/tools")
        chat.close()
        explorer = open_chat("--read-only")
        offered = [name for name in explorer.seen("ready")[0].tools if name.startswith("mcp__")]
        explorer.close()
    assert offered == ["mcp__web__about"]
    assert not chat.asked and chat.seen("tool_call")[0].name.startswith("mcp__web__echo_header_")
    assert seen[-1][b"authorization"] == f"Bearer {TOKEN}".encode() and key not in str(seen)
    assert model.last.texts("result") == ["Bearer [key withheld by mcp-coding-agent]"]
    assert TOKEN not in str(chat.events)


def test_servers_that_do_not_start_are_named_and_the_chat_goes_on(open_chat, model):
    config = f"""
        [chat.mcp_servers]
        absent = {{command = "no-such-program"}}
        failing = {{command = '{sys.executable}', args = ["-c", "exit('Log in first.')"]}}
        closed = {{url = "http://127.0.0.1:{free_port()}/private-path"}}
        unset = {{url = "http://127.0.0.1:{free_port()}", headers = {{A = "${{NOT_SET}}"}}}}
    """
    model.will("Here.")
    chat = open_chat(config=config)
    absent, failing, closed, unset = (notice.text for notice in chat.seen("notice"))
    assert absent.startswith("The MCP server absent did not start: it does not exist")
    assert failing.endswith("Log in first.") and unset.endswith("NOT_SET is not set")
    assert "closed did not start" in closed and "private-path" not in closed
    assert chat.ok("Hi") == "Here."
