"""Which program a command's first word stands for."""

import base64
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from coding_kit.git.asking import overrides
from tests import harness
from tests.command_support import fake_program, output_of, script
from tests.harness import SCRIPTS, linux_only, need, posix_only, write_tree
from tests.wine import wine_cannot_show

BARE = "/usr/bin:/bin"
TOOL = "[commands]\nrare-tool = true"


@pytest.fixture
def home(environ):
    return Path(environ["HOME"])


def virtualenv(folder, *programs):
    harness.write_tree(folder, {"pyvenv.cfg": ""})
    for program in programs:
        fake_program(folder / SCRIPTS / program, f"{folder.parent.name}/{program}")


def run(agent, command, **arguments):
    return output_of(agent.ok("run_command", command=command, **arguments))


@pytest.mark.parametrize(
    "folder",
    [
        ".local/bin",
        pytest.param(".nvm/versions/node/v22.1.0/bin", marks=posix_only),
        pytest.param(".pyenv/shims", marks=posix_only),
        pytest.param(".linuxbrew/bin", marks=posix_only),
        ".cargo/bin",
    ],
)
def test_a_toolchain_is_found_from_a_desktop_apps_bare_path(connect, environ, home, folder):
    environ["PATH"] = BARE
    fake_program(home / folder / "rare-tool", "found")
    assert run(connect(config=TOOL), "rare-tool") == "found"


@posix_only
def test_nvm_gives_its_default_version_else_the_newest(connect, environ, home):
    environ["PATH"] = BARE
    for version in ("v9.0.0", "v20.3.0", "v22.1.0"):
        fake_program(home / ".nvm/versions/node" / version / "bin/rare-tool", version)
    agent = connect(config=TOOL)
    assert run(agent, "rare-tool") == "v22.1.0"
    harness.write_tree(home, {".nvm/alias/default": "20\n"})
    assert run(agent, "rare-tool") == "v20.3.0"


@posix_only
def test_a_missing_program_is_refused_with_where_it_was_sought(connect, root, environ, home):
    environ["PATH"] = BARE
    virtualenv(root / ".venv")
    (home / ".local/bin").mkdir(parents=True)
    reply = connect(config=TOOL).refused("run_command", command="rare-tool")
    assert "Looked in: .venv/bin, /usr/bin, /bin, ~/.local/bin" in reply


def test_the_nearest_virtualenv_and_node_modules_come_first(agent, root):
    virtualenv(root / ".venv", "pytest")
    virtualenv(root / "api/venv", "pytest", "python")
    fake_program(root / "node_modules/.bin/yarn", "local yarn")
    (root / "api/tests").mkdir()
    assert run(agent, "pytest -q") == "project/pytest -q"
    assert run(agent, "pytest", directory="api/tests") == "api/pytest"
    assert run(agent, "python3 --version", directory="api") == "api/python --version"
    assert run(agent, "yarn test", directory="api") == "local yarn test"


def test_a_virtualenv_above_the_workspace_does_not_count(agent, root):
    virtualenv(root.parent / ".venv", "pytest")
    assert run(agent, "pytest --version").startswith("pytest ")


def test_a_program_from_outside_the_virtualenv_is_pointed_out(agent, root):
    virtualenv(root / ".venv")
    assert ".venv has no working pytest" in agent.ok("run_command", command="pytest --version")


@wine_cannot_show("the scripts of packages, which were installed from Linux")
def test_the_servers_own_program_is_the_last_resort(connect, environ, home):
    environ["PATH"] = BARE
    agent = connect(config="[commands]\nhypothesis = true")
    reply = agent.ok("run_command", command="hypothesis --version")
    assert reply.startswith("exit code 0\nhypothesis")
    assert "the server's own ran" in reply
    fake_program(home / ".local/bin/hypothesis", "users")
    assert "server's own" not in agent.ok("run_command", command="hypothesis --version")


@posix_only
def test_git_never_comes_from_the_workspace(connect, root, environ, home):
    virtualenv(root / ".venv", "git")
    fake_program(root / "git", "planted")
    (home / "links").mkdir()
    (home / "links/git").symlink_to(root / "git")
    environ["PATH"] = f"{root}/.venv/bin:.::{home}/links:{environ['PATH']}"
    assert run(connect(), "git --version").startswith("git version")


def test_gradlew_is_the_projects_own_wrapper(agent, root):
    wrapper = fake_program(root / "android/gradlew", "wrapper")
    assert run(agent, "./gradlew test", directory="android").startswith("wrapper")
    assert "no ./gradlew in" in agent.refused("run_command", command="./gradlew test")
    wrapper.rename(root / "android/gradlew").chmod(0o644)
    agent.refused_as(
        "program.not_executable", "run_command", command="./gradlew test", directory="android"
    )


@pytest.mark.parametrize("spelling", ["python3 -m pip", "python -mpip", "python3 -u -m pip"])
def test_pip_installs_only_into_the_projects_virtualenv(connect, root, spelling):
    agent, command = connect("--network"), f"{spelling} install --no-index nothing"
    lack = "running.owner_makes_venv" if sys.platform == "win32" else "running.needs_venv"
    agent.refused_as(lack, "run_command", command=command)
    virtualenv(root / ".venv")
    agent.refused_as(lack, "run_command", command=command)
    virtualenv(root / ".venv", "python")
    assert run(agent, command).startswith("project/python")


def test_a_real_virtualenv_is_the_one_that_runs(agent, root):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    command = script(root, "import os, sys; print(sys.prefix, os.environ['VIRTUAL_ENV'])")
    assert run(agent, command) == f"{root / '.venv'} {root / '.venv'}"


def test_flutter_skips_pub_get_only_while_the_network_is_off(connect, home, environ):
    environ["PATH"] = BARE
    fake_program(home / "flutter/bin/flutter", "flutter")
    agent = connect()
    reply = agent.ok("run_command", command="flutter test test/a.dart")
    assert output_of(reply) == "flutter test --no-pub test/a.dart"
    assert reply.count("--no-pub was added") == 1
    assert run(agent, "flutter analyze --no-pub") == "flutter analyze --no-pub"
    assert run(agent, "flutter clean") == "flutter clean"
    assert run(connect("--network"), "flutter analyze") == "flutter analyze"


def test_hooks_and_filters_in_gits_config_are_overridden_or_git_is_not_run():
    words = overrides(b"user.name\0hook.a.b.command\0hook.a.b.event\0filter.x.clean\0")
    assert {"hook.a.b.enabled=false", "filter.x.clean="} < set(words)
    assert overrides(b"hook.a=b.command\0") is None
    assert overrides(b"filter.a=b.clean\0") is None


def test_the_servers_own_git_calls_run_nothing_from_the_repository(root, environ, tmp_path):
    git, canary = harness.open_parts(root, environ).git, tmp_path / "canary"
    assert git.output("status") is None
    harness.write_tree(root, {"a.txt": "one\n", ".gitattributes": "*.txt filter=x diff=x\n"})
    for words in ("init", "add .", "commit -m first"):
        harness.git(root, environ, *words.split())
    tripwire = harness.stand_in(tmp_path / "tripwire", f"open({str(canary)!r}, 'w')")
    for key in ("core.fsmonitor", "filter.x.clean", "diff.x.textconv", "diff.external"):
        harness.git(root, environ, "config", key, tripwire.as_posix())
    harness.git(root, environ, "config", "filter.x.required", "true")
    (root / "a.txt").write_text("two\n")
    index = (root / ".git/index").read_bytes()
    assert git.output("status", "--short") == b" M a.txt\n"
    assert git.output("ls-files", "-m") == b"a.txt\n"
    assert b"+two" in git.output("diff")
    assert git.output("rev-parse", "no-such-branch") is None
    assert not canary.exists()
    assert (root / ".git/index").read_bytes() == index
    harness.git(root, environ, "status")
    assert canary.exists()


@posix_only
@pytest.mark.parametrize("tool", ["poetry", "pipenv"])
def test_a_virtualenv_in_its_tools_default_place_is_used(agent, root, environ, tool):
    home = Path(environ["HOME"])
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(root)).digest()).decode()[:8]
    place, manifest = {
        "poetry": (f".cache/pypoetry/virtualenvs/shop-{mark}-py3.12", "poetry.lock"),
        "pipenv": (".local/share/virtualenvs/shop-a1", "Pipfile"),
    }[tool]
    for folder, owner in ((home / place, root), ((home / place).with_name("a-b-py3.13"), home)):
        write_tree(folder, {"pyvenv.cfg": "", ".project": str(owner)})
        fake_program(folder / "bin/pytest", folder.name)
    write_tree(root, {manifest: ""})
    assert (home / place).name in agent.ok("run_command", command="pytest")


@linux_only
def test_packages_hoisted_above_the_workspace_are_found_and_nothing_else_there(connect, root):
    need("node"), need("bwrap")
    show = "console.log(require('tiny'), require('fs').readdirSync('../..').join())"
    files = {"node_modules/tiny/index.js": "module.exports = 42", "packages/web/a.js": show}
    write_tree(root, {**files, "package.json": "{}", ".env": "A=1", "notes.txt": ""})
    fake_program(root / "node_modules/.bin/knip", "hoisted")
    agent = connect(workspace=root / "packages/web")
    assert (
        "42 node_modules,package.json,packages\n"
        in agent.ok("run_command", command="node a.js") + "\n"
    )
    assert "hoisted" in agent.ok("run_command", command="knip")


@linux_only
def test_pnpm_sees_a_private_store_at_the_path_of_the_owners(agent, root, environ):
    need("bwrap")
    store = Path(environ["HOME"], ".local/share/pnpm/store")
    write_tree(store, {"v10/owners": ""})
    source = """
        import os
        store = os.environ["npm_config_store_dir"]
        print(store, os.listdir(store))
        open(store + "/added", "w").close()
    """
    write_tree(root, {"pnpm-lock.yaml": ""})
    assert f"{store} []" in agent.ok("run_command", command=script(root, source))
    assert f"{store} ['added']" in agent.ok("run_command", command=script(root, source))
    assert os.listdir(store) == ["v10"]
