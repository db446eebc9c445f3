"""The policy that MXC is given, and its pinned program. `on_windows/` starts that program."""

import hashlib
import io
import json
import os
import runpy
import sys
import tarfile
from pathlib import Path

import pytest

from coding_kit.base import own_ports
from coding_kit.base.errors import Refusal
from coding_kit.sandbox import mxc, mxc_release
from coding_kit.sandbox.backend_choice import Choice
from coding_kit.sandbox.policy import Prefix
from coding_kit.sandbox.windows_links import copy_into, follow_on_windows, link_folder
from mcp_coding_agent import LINUX, WINDOWS
from tests import harness
from tests.harness import write_tree
from tests.kit.sandbox.launches import launch_of
from tests.wine import UNDER_WINE, wine_cannot_show

READS_IN_NODE = "import {readFileSync} from 'node:fs'; console.log(readFileSync('.env', 'utf8'))"


class Spelled:
    def __init__(self, launch):
        self.config = json.loads(Path(launch.prefix.argv[-1]).read_bytes())["config"]
        self.env, self.network = launch.policy.env, self.config["network"]
        self.listed = self.config["processContainer"]["filesystem"]["enumeratePaths"]
        lists = self.config["filesystem"].items()
        self.paths = [(Path(path), kind.removesuffix("Paths")) for kind, ps in lists for path in ps]

    def access(self, path):
        """As the deepest path decides."""
        above = [each for each in self.paths if Path(path).resolve().is_relative_to(each[0])]
        return max(above, key=lambda each: len(each[0].parts), default=(None, "denied"))[1]


@pytest.fixture
def home(environ):
    home = Path(environ["HOME"]).resolve()
    environ |= {"APPDATA": f"{home}/AppData/Roaming", "LOCALAPPDATA": f"{home}/AppData/Local"}
    write_tree(home, {".ssh/id_ed25519": "key", "AppData/Local/Google/Login Data": "logins"})
    return home


@pytest.fixture
def spelled(root, environ, home, monkeypatch):
    def choose(project, *_):
        return Choice(mxc.Mxc(["wxc-exec"], project, WINDOWS))

    monkeypatch.setattr("coding_kit.sandbox.sandbox.choose", choose)

    def spell(*flags, argv=(sys.executable,), path=(), **more):
        sandbox = harness.open_parts(root, environ, *flags).sandbox
        env = {"PATH": os.pathsep.join(map(str, path))}
        with launch_of(sandbox, [*argv], root, env, **more) as launch:
            return Spelled(launch)

    return spell


def test_a_command_writes_the_project_and_reads_no_secret(spelled, root, home, environ):
    write_tree(root, {"a.py": "", ".git/config": "", "app/.env": "API_KEY=Zq81xPw0Lm44Tt"})
    write_tree(root, {".env": "PORT=4000", "id_rsa": "key"})
    policy, state = spelled(), Path(environ["MCP_STATE_DIR"]).resolve()
    expected = {
        "readwrite": [root / "a.py", policy.env["TEMP"], policy.env["LOCALAPPDATA"]],
        "readonly": [root / ".git/config", root / ".env", sys.base_prefix],
        "denied": [
            *(root / "app/.env", root / "id_rsa", home / ".ssh/id_ed25519", home / "AppData/Local"),
            *(state / "access-key.json", environ["MCP_CONFIG"]),
        ],
    }
    for kind, paths in expected.items():
        assert [path for path in paths if policy.access(path) != kind] == []
    writable = {path for path, kind in policy.paths if kind == "readwrite"}
    assert writable == {root, Path(policy.env["TEMP"]), Path(policy.env["USERPROFILE"])}
    assert state in Path(policy.env["USERPROFILE"]).parents
    # Of two lists MXC would take the stricter, and a listed folder loses its files.
    named = [*(str(path) for path, _ in policy.paths), *policy.listed]
    assert len(named) == len({*named})
    assert {*map(str, root.parents)} <= {*policy.listed}
    assert {policy.access(path) for path in policy.listed} == {"denied"}
    assert policy.config["fallback"] == {"allowDaclMutation": False}


def test_the_state_is_denied_by_name_inside_a_granted_folder(spelled, environ, tmp_path):
    environ["MCP_STATE_DIR"] = str(state := tmp_path.resolve() / "open/state")
    write_tree(state.parent, {"a": ""})
    harness.write_config(environ, f"grants.read = [{json.dumps(str(state.parent))}]")
    policy = spelled()
    assert (policy.access(state.parent / "a"), policy.access(state / "a")) == ("readonly", "denied")


def test_toolchains_are_readable_and_a_wide_entry_of_path_is_none(spelled, home):
    tools = ["Git/cmd/git.exe", "Git/mingw64/a", "py/python.exe", "py/Scripts/a", ".cargo/bin/a"]
    tools += ["AppData/Roaming/uv/python/3/a", "AppData/Local/ms-playwright/chromium-1/a"]
    write_tree(home, dict.fromkeys([*tools, ".cargo/credentials.toml"], ""))
    on_path = ("Git/cmd", "py/Scripts", ".cargo/bin", "", "AppData/Local", "AppData")
    policy = spelled(path=[home / name for name in on_path])
    assert {policy.access(home / name) for name in tools} == {"readonly"}
    closed = (".cargo/credentials.toml", ".ssh", "AppData/Local/Google")
    assert {policy.access(home / name) for name in closed} == {"denied"}
    assert UNDER_WINE or Path(policy.env["LOCALAPPDATA"], "ms-playwright/chromium-1/a").exists()


def test_cargo_reads_the_owners_packages_and_installs_into_its_own(spelled, root, home):
    write_tree(root, {"Cargo.toml": ""})
    write_tree(home, {".cargo/registry/cache/a/b.crate": ""})
    building = spelled()
    assert Path(building.env["CARGO_HOME"]).resolve() == home / ".cargo"
    assert building.access(home / ".cargo/registry/cache/a/b.crate") == "readonly"
    assert "CARGO_HOME" not in spelled(installs=True, network=True).env


def test_the_owners_registry_arrives_in_the_private_home(spelled, home):
    mirror = '[source.crates-io]\nreplace-with = "a"\n[source.a]\nregistry = "https://a.test/"\n'
    write_tree(home, {".cargo/config.toml": mirror})
    copy = Path(spelled().env["USERPROFILE"], ".cargo/config.toml")
    assert "a.test" in copy.read_text()
    (home / ".cargo/config.toml").unlink()
    spelled()
    assert not copy.exists()


@wine_cannot_show("a junction")
def test_no_copy_is_written_through_a_link_that_a_command_left(tmp_path):
    write_tree(top := tmp_path.resolve(), {"new": "new", "owners/a": "old", "home/plain/b": ""})
    link_folder(top / "home/linked", top / "owners")
    os.link(top / "owners/a", top / "home/plain/a")
    for name in ("linked/a", "linked/deep/a", "plain/a"):
        copy_into(top / "home", name, top / "new")
    assert os.listdir(top / "owners") == ["a"] and (top / "owners/a").read_text() == "old"
    assert (top / "home/plain/a").read_text() == "new"


def test_only_loopback_is_open_until_the_command_has_the_network(spelled, environ):
    own_ports.announce(Path(environ["MCP_STATE_DIR"]), 3007)
    offline = spelled().network
    assert (offline["egress"]["default"], offline["ingress"]["default"]) == ("deny", "deny")
    assert offline["egress"]["allow"] == [{"to": [{"cidr": "127.0.0.1/32"}, {"cidr": "::1/128"}]}]
    for online in (spelled("--network"), spelled(network=True, installs=True)):
        assert online.network["egress"] == {"default": "allow", "deny": offline["egress"]["deny"]}
    assert {3007, 445, 2375} <= {each["port"] for each in offline["egress"]["deny"][0]["ports"]}
    assert {"port": 29140, "endPort": 29199} in offline["egress"]["deny"][0]["ports"]
    assert spelled("--network", only_reads=True).network == offline


class LikeMxc:
    """Bubblewrap, with the system and no other path than those in MXC's policy."""

    name, level = "mxc", "container"

    def prefix(self, policy, resources):
        lists = mxc.config(policy, WINDOWS)["filesystem"]
        steps = [(p, ["--ro-bind-try", p, p]) for p in (*LINUX.system, *lists["readonlyPaths"])]
        steps += [(p, ["--bind", p, p]) for p in lists["readwritePaths"]]
        for path in lists["deniedPaths"]:
            is_folder = os.path.isdir(path)
            steps.append((path, ["--tmpfs", path] if is_folder else ["--bind", os.devnull, path]))
        steps.sort(key=lambda step: step[0].count("/"))
        argv = [
            harness.need("bwrap"),
            *"--unshare-all --cap-drop ALL --dev /dev --proc /proc".split(),
        ]
        argv += [word for _, words in steps for word in words]
        return Prefix([*argv, "--chdir", policy.cwd, "--"])


@harness.linux_only
def test_the_policy_opens_all_that_everyday_work_needs(connect, root, environ, home, monkeypatch):
    monkeypatch.setattr("coding_kit.sandbox.sandbox.choose", lambda *_: Choice(LikeMxc()))
    harness.need("npm")
    script = {"scripts": {"test": "node -p process.env.PORT"}}
    write_tree(root, {"package.json": json.dumps(script), "a.py": "print(*open('.env'))"})
    write_tree(root, {".env": "PORT=4000\nAPI_KEY=Zq81xPw0Lm44Tt"})
    agent = connect()
    for command in (
        *("git init", "git add -A", "git commit -m first", "git switch -c other", "git status"),
        *("python3 -m venv --without-pip .venv", "python3 -c 'import tempfile'", "npm test"),
    ):
        reply = agent.ok("run_command", command=command)
        assert reply.startswith("exit code 0"), reply
    assert "\n4000\n" in reply
    assert harness.git(root, environ, "log", "--format=%an", "--name-only").split() == [
        *("Test", "a.py", "package.json")
    ]
    for command in ("PYTHONPATH=. python3 a.py", "node a.mjs"):
        write_tree(root, {"a.mjs": READS_IN_NODE})
        reply = agent.ok("run_command", command=command)
        assert reply.startswith("exit code 0") and "PORT=4000" in reply, reply
        assert "allow show ./.env" in reply and "API_KEY=" not in reply


def test_a_batch_file_still_takes_no_character_of_the_shell(spelled, root):
    with pytest.raises(Refusal) as refusal:
        spelled(argv=[str(root / "npm.cmd"), "test", "a&b"])
    assert refusal.value.reason.kind == "batch_file.shell_character"


@wine_cannot_show("a junction")
def test_each_link_on_the_way_is_found(tmp_path):
    write_tree(top := tmp_path.resolve(), {"real/bin/a": ""})
    link_folder(top / "second", top / "real")
    link_folder(top / "first", top / "second")
    real, links = follow_on_windows(str(top / "first/bin"))
    assert (real, [*links]) == (str(top / "real/bin"), [str(top / "first"), str(top / "second")])


def test_only_the_pinned_program_is_taken_from_where_the_one_step_puts_it(
    root, environ, monkeypatch
):
    settings = harness.settings_for([str(root)], environ)

    def refusal():
        with pytest.raises(Refusal) as raised:
            mxc.find_program(settings)
        return raised.value.reason

    assert refusal().kind == "mxc.not_installed"
    folder, line = settings.state_dir / "mxc", refusal().fields["line"]
    assert str(folder) in line and "@microsoft/mxc-sdk@1.0.1" in line
    name = "node_modules/@microsoft/mxc-sdk/bin/x64/wxc-exec.exe"
    write_tree(folder, {name: "another"})
    assert refusal().kind == "mxc.other_program"
    monkeypatch.setitem(mxc_release.SHA256, "x64", hashlib.sha256(b"another").hexdigest())
    assert mxc.find_program(settings) == folder / name


def test_the_build_packs_no_other_program(tmp_path):
    with tarfile.open(tmp_path / "package.tgz", "w:gz") as archive:
        for name in ("LICENSE.md", "bin/x64/wxc-exec.exe"):
            archive.addfile(tarfile.TarInfo(f"package/{name}"), io.BytesIO())
    unpack = runpy.run_path(str(harness.PROJECT / "scripts/fetch_mxc.py"))["unpack"]
    with pytest.raises(SystemExit, match=hashlib.sha256(b"").hexdigest()):
        unpack(tmp_path / "package.tgz", tmp_path / "mxc")
    assert not (tmp_path / "mxc").exists()
