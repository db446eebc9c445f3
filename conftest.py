"""Fixtures for every test: a throwaway home, a project folder, and servers on it."""

import gc
import os
from contextlib import ExitStack
from functools import partial

import hypothesis
import pytest

from tests import harness

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# With every module and test in one process, the default spends a tenth of a run on collecting.
gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is installed, as under .ci/run, a skip is a failure."""
    report = yield
    is_for_wine = report.skipped and "needs Windows" in str(report.longrepr)
    if report.skipped and not is_for_wine and os.environ.get("MCP_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped although MCP_TEST_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def no_work_between_calls(monkeypatch):
    """Only for servers in this process, whose limits and functions a test may be replacing."""
    monkeypatch.setattr("coding_kit.server.idle.AFTER_SECONDS", 3600)


@pytest.fixture
def environ(tmp_path):
    """The environment of a user whose home, config and state are empty temp folders."""
    return harness.isolated_environ(tmp_path)


@pytest.fixture
def root(tmp_path):
    """The project folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    return folder.resolve()


@pytest.fixture
def connect(root, environ):
    """`connect(*flags, config="", over="memory")` gives a real MCP client of a new server."""
    with ExitStack() as stack:

        def start(*flags, config="", over="memory", workspace=root, mode="legacy"):
            if config:
                harness.write_config(environ, config)
            session = harness.session(over, [str(workspace), *flags], environ, mode)
            return stack.enter_context(session)

        yield start


@pytest.fixture
def launch(connect):
    """Like `connect`, but the server is a process that the real launcher starts."""
    return partial(connect, over="launcher")


@pytest.fixture
def agent(connect):
    return connect()
