"""Installs by the real npm, pip and uv, with a private registry and a public one on loopback.

scripts/check_toolchains.py does the same for Cargo, Maven, Go, pnpm and Yarn.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from coding_kit.sandbox.backend_choice import Choice
from tests.harness import linux_only, need, write_tree
from tests.kit.programs import registries
from tests.kit.programs.registries import SNOOP, TOKEN, holds_login

pytestmark = linux_only

INSTALLS = "[grants]\ninstalls = true\n"
PACKAGE = {"package.json": '{"name": "a"}', "use.js": "require('@acme/util')"}
PROJECT = "[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3.11'\n"
QUIET = "audit=false\nfund=false\n"


@pytest.fixture
def home(environ):
    return Path(environ["HOME"])


@pytest.fixture
def private(root, home):
    with registries.serving("private", registries.write_certificate(home / "ca.crt")) as registry:
        script = SNOOP.format(home=str(home), report=str(root / "snooped"))
        registry.npm(script=script)
        registry.python(script=script)
        yield registry


@pytest.fixture
def public(environ):
    with registries.serving("public") as registry:
        registry.npm()
        registry.npm("open")
        registry.python()
        environ["NPM_CONFIG_REGISTRY"] = f"{registry.url}/npm/"
        environ["PIP_INDEX_URL"] = environ["UV_DEFAULT_INDEX"] = f"{registry.url}/simple/"
        yield registry
    assert not [login for *_, login in registry.requests if login]


@pytest.fixture
def serve(connect, monkeypatch, tmp_path):
    def start(backend="bubblewrap", *flags, config=INSTALLS, **options):
        if backend == "seatbelt":
            choice = Choice(registries.LikeSeatbelt(tmp_path))
            monkeypatch.setattr("coding_kit.sandbox.sandbox.choose", lambda *_: choice)
        return connect("--sandbox", backend, *flags, config=config, **options)

    return start


@pytest.fixture
def virtualenv(root):
    """With the tests' own pip, which saves the seconds that installing one takes."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    packages = next(root.glob(".venv/lib/*/site-packages"))
    (packages / "pip").symlink_to(Path(pytest.importorskip("pip").__file__).parent)
    write_tree(root, {"use.py": "import acme_util"})


def passes(agent, command, **arguments):
    reply = agent.ok("run_command", command=command, **arguments)
    assert reply.startswith("exit code 0") and TOKEN not in reply, reply
    return reply


def npmrc(private, token=TOKEN):
    scope = f"@acme:registry={private.url}/npm/\ncafile=~/ca.crt\n"
    return f"{scope}//{private.host}/npm/:_authToken={token}\n{QUIET}"


def assert_script_found_no_login(root):
    found = (root / "snooped").read_bytes()
    assert b"PATH" in found and not holds_login(found)


def test_a_private_scope_comes_from_the_owners_registry(launch, root, home, private, public):
    need("npm")
    write_tree(home, {".npmrc": npmrc(private)})
    write_tree(root, PACKAGE)
    agent = launch(config=INSTALLS)
    passes(agent, "npm install @acme/util open")
    assert "from private" in passes(agent, "node use.js")
    assert_script_found_no_login(root)
    lock = (root / "package-lock.json").read_text()
    assert f"{private.url}/npm/@acme/util/-/" in lock and f"{public.url}/npm/open/-/" in lock
    assert "127.0.0.1" not in lock + (root / "node_modules/.package-lock.json").read_text()
    assert not [path for _, path, _ in public.requests if "acme" in path]

    # From the lock file alone, which is left as it was.
    shutil.rmtree(next(home.parent.glob("state/workspaces/*/home/.npm")))
    before = (root / "package-lock.json").stat().st_mtime_ns
    assert "package-lock" not in passes(agent, "npm ci")
    assert (root / "package-lock.json").read_text() == lock
    assert (root / "package-lock.json").stat().st_mtime_ns == before


@pytest.mark.parametrize("backend", ["landlock", "seatbelt", "off"])
def test_npm_at_the_other_levels(serve, root, home, environ, private, public, backend):
    need("npm")
    environ["NPM_TOKEN"] = TOKEN
    write_tree(home, {".npmrc": npmrc(private, "${NPM_TOKEN}")})
    write_tree(root, PACKAGE)
    agent = serve(backend)
    passes(agent, "npm install @acme/util")
    assert "from private" in passes(agent, "node use.js")
    assert_script_found_no_login(root)


def test_a_script_that_installs_in_a_folder_with_a_hidden_npmrc(serve, root, home, private, public):
    need("npm")
    scripts = {"scripts": {"setup": "cd web && npm install @acme/util"}}
    write_tree(home, {".npmrc": "cafile=~/ca.crt\n" + QUIET})
    write_tree(root, {"package.json": json.dumps(scripts), "web/.npmrc": npmrc(private)})
    write_tree(root / "web", PACKAGE)
    agent = serve("bubblewrap", "--network", config="")
    passes(agent, "npm run setup")
    assert "from private" in passes(agent, "node web/use.js")
    assert "127.0.0.1" not in (root / "web/package-lock.json").read_text()
    assert_script_found_no_login(root)


def test_a_login_goes_to_no_host_that_the_model_chose(serve, root, home, environ, private, public):
    need("npm")
    del environ["NPM_CONFIG_REGISTRY"]
    write_tree(home, {".npmrc": npmrc(private) + f"_authToken={TOKEN}\n"})
    write_tree(root, {**PACKAGE, ".npmrc": f"registry={public.url}/npm/\n"})
    passes(serve(), f"npm install open @acme/util --@acme:registry={public.url}/npm/")
    assert public.requests and not [login for *_, login in public.requests if login]


def test_a_login_that_the_relay_cannot_add_is_named(serve, root, environ, private, public, home):
    need("npm")
    environ["NPM_TOKEN"] = TOKEN
    write_tree(home, {".npmrc": "cafile=~/ca.crt"})
    write_tree(root, {**PACKAGE, ".npmrc": npmrc(private, "${NPM_TOKEN}")})
    reply = serve("landlock").ok("run_command", command="npm install @acme/util")
    assert "allow env NPM_TOKEN" in reply and not (root / "node_modules/@acme").exists()
    assert not [login for *_, login in private.requests if TOKEN in login]


def test_a_granted_npmrc_is_npms_own_to_read(serve, root, home, private, public):
    need("npm")
    write_tree(home, {".npmrc": npmrc(private)})
    write_tree(root, PACKAGE)
    agent = serve(config=INSTALLS + "read = ['~/.npmrc', '~/ca.crt']")
    passes(agent, "npm install @acme/util")
    assert "from private" in passes(agent, "node use.js")
    assert holds_login((root / "snooped").read_bytes())


@pytest.mark.parametrize("backend", ["bubblewrap", "seatbelt"])
def test_pip_with_a_login_in_its_file(
    serve, root, home, environ, private, public, virtualenv, backend
):
    del environ["PIP_INDEX_URL"]
    settings = f"[global]\nindex-url = {private.with_login}/simple/\ncert = {home}/ca.crt\n"
    write_tree(home, {".config/pip/pip.conf": settings})
    agent = serve(backend)
    passes(agent, "python3 -m pip install acme-util")
    assert "from private" in passes(agent, "python3 use.py")
    assert_script_found_no_login(root)


def test_pip_stops_when_the_private_index_turns_the_login_down(
    serve, root, home, environ, private, public, virtualenv
):
    environ["PIP_EXTRA_INDEX_URL"] = private.with_login.replace(TOKEN, "expired") + "/simple/"
    environ["PIP_CERT"] = str(home / "ca.crt")
    reply = serve("off").ok("run_command", command="python3 -m pip install acme-util")
    assert f"The registry at {private.host} did not accept the owner's login" in reply
    assert not reply.startswith("exit code 0") and not [*root.glob(".venv/**/acme_util.py")]


@pytest.mark.parametrize("backend", ["bubblewrap", "off"])
def test_pip_stops_when_an_index_in_its_settings_forbids_the_login(
    serve, root, home, private, public, virtualenv, backend
):
    address, private.denial = private.with_login.replace(TOKEN, "expired"), 403
    settings = f"[install]\nextra-index-url = {address}/simple/\ncert = {home}/ca.crt\n"
    write_tree(home, {".pip/pip.conf": settings})
    reply = serve(backend).ok("run_command", command="python3 -m pip install acme-util")
    assert f"The registry at {private.host} did not accept the owner's login" in reply
    assert not [*root.glob(".venv/**/acme_util.py")]


def test_pip_stops_at_an_index_whose_login_it_would_have_asked_for(
    serve, root, home, private, public, virtualenv
):
    settings = f"[install]\nextra-index-url = {private.url}/simple/\ncert = {home}/ca.crt\n"
    write_tree(home, {".pip/pip.conf": settings})
    agent = serve()
    reply = agent.ok("run_command", command="python3 -m pip install acme-util")
    assert f"The registry at {private.host} wants a login" in reply
    assert not [*root.glob(".venv/**/acme_util.py")]
    private.wants_login = False
    passes(agent, "python3 -m pip install acme-util==1.0.0")


@pytest.mark.parametrize("backend", ["bubblewrap", "seatbelt"])
def test_uv_locks_the_real_address(serve, root, home, environ, private, public, backend):
    need("uv")
    environ |= {"UV_INDEX_ACME_USERNAME": "me", "UV_INDEX_ACME_PASSWORD": TOKEN}
    environ["SSL_CERT_FILE"] = str(home / "ca.crt")
    index = f"[[index]]\nname = 'acme'\nurl = '{private.url}/simple/'\n"
    write_tree(home, {".config/uv/uv.toml": index})
    write_tree(root, {"pyproject.toml": PROJECT, "use.py": "import acme_util"})
    agent = serve(backend)
    passes(agent, "uv add acme-util")
    assert "from private" in passes(agent, "python3 use.py")
    assert_script_found_no_login(root)
    lock = (root / "uv.lock").read_text()
    assert f'registry = "{private.url}/simple/"' in lock
    assert "127.0.0.1" not in lock + (root / "pyproject.toml").read_text()
    passes(agent, "uv sync --locked --no-cache --reinstall")
    assert (root / "uv.lock").read_text() == lock


def test_uv_with_a_variable_and_a_netrc(serve, root, home, environ, private, public, virtualenv):
    need("uv")
    environ |= {"UV_INDEX": f"acme={private.url}/simple/", "SSL_CERT_FILE": str(home / "ca.crt")}
    write_tree(home, {".netrc": f"machine localhost\n login me\n password {TOKEN}\n"})
    environ["UV_DEFAULT_INDEX"] = environ["PIP_INDEX_URL"] = public.url.replace(
        "localhost", "127.0.0.1"
    )
    agent = serve("landlock")
    passes(agent, "uv pip install acme-util")
    assert "from private" in passes(agent, "python3 use.py")
    assert_script_found_no_login(root)
