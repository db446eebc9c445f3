"""The self-test passes the real backends, and catches each denial that one of them lets through."""

import socket
from dataclasses import fields, replace
from pathlib import Path

import pytest

from coding_kit.base.access import Access
from coding_kit.sandbox import self_test
from coding_kit.sandbox.bubblewrap import Bubblewrap
from coding_kit.sandbox.landlock import Landlock
from coding_kit.sandbox.policy import Policy, Prefix
from coding_kit.sandbox.seatbelt import Seatbelt
from mcp_coding_agent import LINUX, MACOS
from tests import harness

pytestmark = harness.linux_only

OUTSIDE = {"read_outside", "write_outside", "write_tools", "read_state", "write_state"}
SOCKETS = {"network", "own_port"}
INSIDE = {"read_hidden", "move_hidden", "write_hidden", "write_locked"}
BACKENDS = {"bubblewrap": lambda: Bubblewrap(harness.need("bwrap")), "landlock": Landlock}


class Unpinned(Policy):
    def pinned(self):
        return []


def opening(kind, name, **changes):
    def change(policy):
        return replace(policy, **changes) + Access(**{kind: [str(Path(policy.cwd).parent / name)]})

    return change


# Each fault of a backend, with all that it lets through.
FAULTS = {
    "read_outside": opening("read", "outside"),
    "write_outside read_outside": opening("write", "outside"),
    "write_tools": opening("write", "tools"),
    "read_state": opening("read", "cache/state", denied=(), write=()),
    "write_state read_state": lambda policy: replace(policy, denied=()),
    "network": lambda policy: replace(policy, network=True),
    "own_port network": lambda policy: replace(policy, network=True, blocked_ports=frozenset()),
}
FAULTS_INSIDE = {
    "read_hidden": lambda p: replace(p, masked=(), locked=(*p.locked, *p.masked)),
    "write_hidden read_hidden": lambda policy: replace(policy, masked=policy.masked[1:]),
    "move_hidden": lambda p: Unpinned(**{f.name: getattr(p, f.name) for f in fields(p)}),
    "write_locked": lambda policy: replace(policy, locked=()),
}


class Changed:
    """A real backend that is given another policy than the self-test's."""

    def __init__(self, backend, change):
        self.name, self.level = backend.name, backend.level
        self.prefix = lambda policy, resources: backend.prefix(change(policy), resources)


@pytest.fixture
def run(root, environ):
    def test(backend, *flags):
        settings = harness.settings_for([str(root), *flags], environ)
        return self_test.run(backend, settings, LINUX.system)

    return test


@pytest.mark.parametrize(("name", "more"), [("bubblewrap", INSIDE), ("landlock", set())])
def test_a_real_backend_shows_each_denial_of_its_level(run, name, more):
    offline, online = run(BACKENDS[name]()), run(BACKENDS[name](), "--network")
    assert (offline.fault, {*offline.held}) == (None, OUTSIDE | SOCKETS | more)
    assert (online.fault, {*online.held}) == (None, OUTSIDE | more)


@pytest.mark.parametrize(
    ("name", "fault"),
    [*(("landlock", f) for f in FAULTS), *(("bubblewrap", f) for f in FAULTS | FAULTS_INSIDE)],
)
def test_each_denial_that_is_let_through_is_caught_and_named(run, name, fault):
    result = run(Changed(BACKENDS[name](), (FAULTS | FAULTS_INSIDE)[fault]))
    assert result.fault.kind == "self_test.leaks"
    assert {*result.leaked} == {*fault.split()} and {*result.held}.isdisjoint(result.leaked)


def test_a_backend_that_denies_everything_shows_nothing(run):
    def read_only(policy):
        return replace(policy, folders=dict.fromkeys(policy.folders, False))

    assert run(Changed(BACKENDS["bubblewrap"](), read_only)).fault.kind == "self_test.blocks"


def test_a_backend_that_exits_with_0_and_runs_nothing_fails(run):
    backend = Changed(Landlock(), None)
    backend.prefix = lambda *_: Prefix(["/bin/true"])
    result = run(backend)
    assert (result.fault.kind, result.held) == ("sandbox.fails_test", [])


def test_where_no_socket_opens_the_other_denials_still_count(run, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(socket, "create_server", refuse)
    result = run(Landlock())
    assert (result.fault, {*result.held}) == (None, OUTSIDE)


def test_on_a_mac_the_canaries_lie_where_no_command_writes(run, monkeypatch, tmp_path_factory):
    shared, profiles = tmp_path_factory.mktemp("s"), []
    monkeypatch.setattr(self_test, "_SHARED_ON_A_MAC", str(shared))
    monkeypatch.setattr(
        self_test, "sys", type("sys", (), {**vars(self_test.sys), "platform": "darwin"})
    )
    backend = Changed(Seatbelt(MACOS), None)

    def confine_nothing(policy, resources):
        profiles.append((Seatbelt(MACOS).prefix(policy, resources).argv[2], policy))
        return Prefix()

    backend.prefix = confine_nothing
    assert {*run(backend, "--network").leaked} == (OUTSIDE - {"read_outside"}) | SOCKETS | INSIDE
    ((profile, policy),) = profiles
    assert shared in Path(policy.cwd).parents and not policy.network
    assert f'(remote ip "*:{min(policy.blocked_ports)}")' in profile
