"""The profile for macOS, as text. Only a Mac can run it."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base import own_ports
from coding_kit.base.access import within
from coding_kit.git import GitCommand
from coding_kit.sandbox import denial_notes, seatbelt
from coding_kit.sandbox.backend_choice import Choice
from coding_kit.sandbox.policy import Policy
from mcp_coding_agent import MACOS
from tests import harness
from tests.harness import posix_only, write_tree
from tests.kit.sandbox.launches import launch_of

pytestmark = posix_only

STRING = r'"((?:\\.|[^"\\])*)"'
MATCHES = {"subpath": within, "literal": str.__eq__, "regex": lambda path, of: re.search(of, path)}


def allows(profile, operation, path):
    """Apply the rules on paths in order, so that the last match decides."""
    verdict = True
    for line in profile.split("\n"):
        action, *operations = re.match(r"\(([\w*\- ]+)", line)[1].split()
        filters = re.findall(rf"\((subpath|literal|regex) #?{STRING}", line)
        if any(operation.startswith(name.rstrip("*")) for name in operations) and (
            not filters or any(MATCHES[kind](str(path), named) for kind, named in filters)
        ):
            verdict = action == "allow"
    return verdict


@pytest.fixture
def prepared(root, environ, monkeypatch):
    monkeypatch.setattr("coding_kit.sandbox.sandbox.choose", lambda *_: Choice(backend))
    # The test's own folders lie in them on a Mac.
    backend = seatbelt.Seatbelt(replace(MACOS, temp_folders=["/private/elsewhere"]))

    def prepare(*flags, git=None, ports=(), sight=""):
        parts = harness.open_parts(root, environ, *flags)
        for port in ports:
            own_ports.announce(parts.workspace.settings.state_dir, port)
        env = {name: environ[name] for name in ("HOME", "PATH")}
        with launch_of(parts.sandbox, ["/usr/bin/true"], root, env, git=git, sight=sight) as launch:
            pass
        assert launch.argv[:2] == ["/usr/bin/sandbox-exec", "-p"]
        assert launch.policy.env["HOME"] == environ["HOME"]
        # Only with --network can Java reach loopback by its IPv4-mapped address.
        on_ipv4 = "preferIPv4Stack=true" in launch.policy.env.get("JAVA_TOOL_OPTIONS", "")
        assert on_ipv4 == ("--network" not in flags)
        return launch.argv[2]

    return prepare


def test_writes_reach_only_the_workspace_temp_folders_and_caches(prepared, project, root, home):
    project.commit({".vscode/tasks.json": ""})
    profile = prepared()
    for path in (root / "a.py", "/private/elsewhere/a", home / ".gradle/caches/a", home / ".npm/a"):
        assert allows(profile, "file-write-data", path), path
    for path in (
        *(home / name for name in (".zshrc", ".cargo/bin/cargo", ".gradle/init.d/a.gradle")),
        *(root / name for name in (".git/index", ".vscode/tasks.json", "../beside")),
    ):
        assert not allows(profile, "file-write-data", path.resolve()), path
    assert not allows(profile, "file-write-unlink", root / ".vscode")


def test_secrets_state_and_hidden_files_are_unreadable(prepared, root, home, environ):
    write_tree(root, {"api/.env": ""})
    harness.write_config(environ, "[grants]\nread = ['~/.npmrc']")
    write_tree(home, {".npmrc": ""})
    profile = prepared()
    own = (environ["MCP_CONFIG"], environ["MCP_STATE_DIR"] + "/key")
    for path in (root / "api/.env", home / ".ssh/id", home / ".aws/credentials", *own):
        for operation in ("file-read-data", "file-link", "file-clone"):
            assert not allows(profile, operation, path), path
    for path in (root / "a.py", home / "flutter/bin/dart", home / ".npmrc"):
        assert allows(profile, "file-read-data", path), path


def test_a_hidden_file_seems_not_to_exist_until_it_is_granted(prepared, root, home, environ):
    write_tree(home, {".npmrc": ""})
    write_tree(root, {"web/.npmrc": "", ".env": ""})
    closed = prepared()
    harness.write_config(environ, "[grants]\nread = ['~/.npmrc']\nshow = ['.npmrc']")
    granted = prepared()
    (last,) = [line for line in closed.split("\n") if f'"{root}/.env"' in line and "-read" in line]
    assert "file-read-data" in last and "(with errno ENOENT)" in last
    for operation in ("file-test-existence", "file-read-metadata"):
        assert not allows(closed, operation, root / ".env")
        for path in (home / ".npmrc", root / "web/.npmrc"):
            assert not allows(closed, operation, path)
            assert allows(granted, operation, path)


@pytest.mark.parametrize("sight", ["utility", "code"])
def test_utilities_and_inline_code_see_what_the_file_tools_see(prepared, project, root, sight):
    project.commit({".env": "PORT=1", "a.csv": "", "b.py": "", ".aiexclude": "*.csv"})
    profile = prepared(sight=sight)
    for name in (".env", "a.csv", ".git/config"):
        for operation in ("file-read-data", "file-link", "file-write-unlink"):
            assert not allows(profile, operation, root / name), name
        assert allows(profile, "file-read-metadata", root / name) == (sight == "utility")
    assert allows(profile, "file-read-data", root / "b.py")


def test_another_projects_dotenv_file_is_unreadable(prepared, root, home):
    profile = prepared()
    for name in (".env", ".env.production.local", ".dev.vars"):
        assert not allows(profile, "file-read-data", home / "code/other" / name)
        assert allows(profile, "file-read-data", f"/private/elsewhere/{name}")
        assert allows(profile, "file-read-data", root / "made-by-a-test" / name)
    assert allows(profile, "file-read-data", home / "code/other/.env.example")


@pytest.mark.parametrize("flags", [[], ["--network"]])
def test_disk_images_and_containers_are_closed(prepared, root, home, flags):
    profile = prepared(*flags)
    for operation in ("file-mount", "file-unmount"):
        assert not allows(profile, operation, root / "volume")
    (lookups,) = (line for line in profile.split("\n") if "mach-lookup" in line)
    assert lookups.startswith("(deny ")
    prefixes = tuple(re.findall(rf"global-name-prefix {STRING}", lookups))
    for name in ("com.apple.diskimagesiod.xpc", "com.docker.vmnetd", "dev.kdrag0n.OrbStack.x"):
        assert name.startswith(prefixes)
    assert not "com.apple.system.opendirectoryd.libinfo".startswith(prefixes)
    sockets = re.findall(rf"unix-socket \(subpath {STRING}", profile)
    for path in (home / ".docker/run/docker.sock", "/private/var/run/docker.sock"):
        assert sockets and not within(str(path), *sockets)


def test_no_button_can_be_pressed_for_the_owner(prepared):
    profile = prepared()
    assert not allows(profile, "hid-control", "") and not allows(profile, "appleevent-send", "")
    assert re.search(r'(?m)^\(deny mach-lookup .*\(local-name "com.apple.axserver"\)', profile)


def test_the_folders_above_our_config_cannot_be_moved():
    policy = Policy("/w", folders={"/w": True}, denied=["/private/tmp/a/b/config.toml"])
    profile = seatbelt.profile(policy, MACOS)
    assert not allows(profile, "file-write-unlink", "/private/tmp/a")
    assert allows(profile, "file-write-unlink", "/private/tmp/a/c")


def test_a_link_in_the_place_of_a_cache_opens_nothing(prepared, home, environ):
    write_tree(home, {".gradle/caches/a": "", "granted/a": ""})
    harness.write_config(environ, "[grants]\nwrite = ['~/granted']")
    (home / ".konan").symlink_to(home)
    profile = prepared()
    assert not allows(profile, "file-write-data", home / ".zshrc")
    for name in (".gradle", "granted"):
        assert not allows(profile, "file-write-unlink", home / name)
        assert allows(profile, "file-write-unlink", home / name / "a")


def test_a_denied_secret_is_named_with_its_grant_and_the_state_is_not(root, home, environ):
    write_tree(home, {".netrc": "", "state/key": ""})
    ws = harness.open_workspace(root, environ)
    policy = Policy(
        str(root), folders={str(root): True}, denied=[f"{home}/.netrc", f"{home}/state"]
    )

    def causes(name):
        output = f"EPERM: operation not permitted, open '{home}/{name}'"
        secrets = seatbelt.in_home_with_targets(str(home), MACOS.secrets)
        failure = denial_notes.Failure(ws, output, "/usr/bin/true", policy, "seatbelt", secrets)
        return denial_notes.notes(failure, lambda _: False)

    (note,) = causes(".netrc")
    assert "~/.netrc may hold secrets" in note and note.endswith("allow read ~/.netrc`")
    assert causes("state/key") == []


def test_git_writes_its_folder_only_to_add_and_commit(prepared, project, root):
    project.commit({"a": ""})
    writing = prepared(git=GitCommand("commit", writes=True))
    inspecting = prepared(git=GitCommand("status", writes=False))
    assert allows(writing, "file-write-data", root / ".git/index")
    for name in (".git/config", ".git/hooks/pre-commit"):
        assert not allows(writing, "file-write-data", root / name)
    assert not allows(writing, "file-write-unlink", root / ".git")
    assert not allows(inspecting, "file-write-data", root / "a")


def test_the_network_is_loopback_less_our_own_ports(prepared):
    rules = [line for line in prepared(ports=[8765]).split("\n") if " network-" in line]
    assert rules[:2] == [
        "(deny network-outbound)",
        '(allow network-outbound (remote ip "localhost:*"))',
    ]
    closed = " ".join(f'(remote ip "*:{port}")' for port in (2375, 2376, 8765))
    assert rules[-1] == f"(deny network-outbound {closed})"
    assert not any("local ip" in rule or "*:*" in rule for rule in rules)
    opened = prepared("--network", ports=[8765])
    assert '(remote ip "*:*")' in opened
    assert opened.endswith(rules[-1])


def test_many_masks_are_spread_over_rules_that_macos_can_compile():
    masked = [f"/w/{'long/' * 20}{number}.pem" for number in range(1_500)]
    profile = seatbelt.profile(Policy("/w", folders={"/w": True}, masked=masked), MACOS)
    assert max(map(len, profile.split("\n"))) < 2**16
    assert not any(allows(profile, "file-read-data", path) for path in masked[28:32] + masked[-1:])


@given(st.text('a "\\()é;\n', min_size=1))
def test_a_file_name_cannot_add_a_rule(name):
    def outside_strings(masked):
        profile = seatbelt.profile(
            Policy("/w", folders={"/w": True}, masked=[f"/w/{masked}"]), MACOS
        )
        strings = [re.sub(r"\\(.)", r"\1", found) for found in re.findall(STRING, profile)]
        assert f"/w/{masked}" in strings
        return re.sub(STRING, "", profile)

    assert outside_strings(name) == outside_strings("plain")


def test_other_folders_are_guarded_like_the_workspace(prepared, root, environ):
    api, docs = root.parent / "api", root.parent / "docs"
    for folder in (api, docs):
        harness.write_tree(folder, {"deep/.env": "", ".envrc": ""})
    harness.write_config(environ, f"[grants]\nfolders = ['{api}']\nread_only_folders = ['{docs}']")
    profile = prepared()
    assert allows(profile, "file-write-data", api / "a") and allows(profile, "file-read-data", docs)
    for path in (docs / "a", api / ".envrc", api / "deep/.env"):
        assert not allows(profile, "file-write-data", path)
    for folder in (api, docs):
        assert not allows(profile, "file-read-data", folder / "deep/.env")
        assert not allows(profile, "file-write-unlink", folder / "deep")
