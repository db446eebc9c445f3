"""A repository, the stand-in for agy, and real MCP clients of delegate servers."""

from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client

import mcp_coding_agent
from coding_apps.delegate.command import open_delegate
from tests import harness
from tests.apps.delegate.support import Project, StandIn


@pytest.fixture
def project(root, environ):
    project = Project(root, environ)
    project.git("init", "-q", "-b", "main")
    project.commit({"app.py": "x = 1\n", "web/page.txt": "page\n", ".gitignore": "*.log\n"})
    return project


@pytest.fixture
def agy(tmp_path, environ):
    source = Path(__file__).with_name("stand_in_agy.py").read_text(encoding="utf-8")
    program = harness.stand_in(tmp_path / "bin/agy", source)
    harness.put_on_path(environ, program.parent)
    environ["AGY_MCP_ALLOW_EXECUTE"] = "1"
    return StandIn(program, Path(environ["HOME"], "agy"))


@asynccontextmanager
async def _connection(arguments, environ):
    delegate = open_delegate(arguments, environ)
    try:
        async with Client(mcp_coding_agent.mcp_server(delegate), mode="legacy") as client:
            yield client
    finally:
        await delegate.close()


@pytest.fixture
def serve(root, environ, agy):
    """`serve(*flags, config="")` gives a client of a new server. Its `close()` ends both."""
    with ExitStack() as servers:

        def start(*flags, config="", workspace=root):
            if config:
                harness.write_config(environ, config)
            stack = servers.enter_context(ExitStack())
            portal = stack.enter_context(start_blocking_portal())
            connection = _connection([str(workspace), *flags], environ)
            client = stack.enter_context(portal.wrap_async_context_manager(connection))
            agent = harness.Agent(portal, client)
            agent.close = stack.close
            return agent

        yield start


@pytest.fixture
def delegate(serve):
    return serve()


@pytest.fixture
def as_jobs(monkeypatch):
    """Every turn is a long one."""
    monkeypatch.setattr("coding_apps.delegate.tools.FIRST_WAIT_SECONDS", 0)
