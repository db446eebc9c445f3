"""Confinement must not break everyday work. scripts/check_toolchains.py covers more toolchains."""

import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness import linux_only, need, write_tree
from tests.kit.sandbox.probes import confined, reads

pytestmark = linux_only

POOLS = """
import concurrent.futures, multiprocessing, subprocess

def test_pools():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]
    forking = multiprocessing.get_context("fork")
    with concurrent.futures.ProcessPoolExecutor(2, forking) as pool:
        assert pool.submit(abs, -2).result() == 2

def test_files_and_pipes(tmp_path):
    (tmp_path / "a").write_text("a")
    assert subprocess.run("yes | head -1", shell=True, capture_output=True).stderr == b""
"""
SOCKETS = """
import multiprocessing, socket

def test_serving_itself():
    with socket.create_server(("localhost", 0)) as server:
        socket.create_connection(server.getsockname()).sendall(b"hi")
        assert server.accept()[0].recv(2) == b"hi"
    with multiprocessing.get_context("fork").Manager() as manager:
        assert manager.dict(a=1)["a"] == 1
"""


def make_virtualenv(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/*/site-packages"))


@confined
def test_pytest_with_process_pools_and_a_server_of_its_own(project, backend, root):
    write_tree(root, {"test_a.py": POOLS + (SOCKETS if backend == "bubblewrap" else "")})
    reply = project.serve(backend).passes("pytest -q -p no:xdist -p no:hypothesispytest")
    assert ("3 passed" if backend == "bubblewrap" else "2 passed") in reply


@confined
def test_a_virtualenv_called_env_and_its_certificates_stay_readable(project, backend, root):
    for name in (".env", "env"):
        write_tree(make_virtualenv(root / name), {"certifi/ca.pem": "canary"})
    shell = project.serve(backend)
    attempts = {
        name: f"subprocess.run(['{name}/bin/python', '-c', 'import json'], check=True); "
        + reads(next(root.glob(f"{name}/**/ca.pem")))
        for name in (".env", "env")
    }
    assert shell.succeeding(attempts) == set(attempts)


@confined
def test_a_version_managers_shim_finds_its_files_from_the_private_home(project, backend, home):
    shim = '#!/bin/sh\nexec "$HOME/.asdf/installs/$(cat "$HOME/.tool-versions")/tool"\n'
    files = {".asdf/shims/tool": shim, ".asdf/installs/1.2/tool": "#!/bin/sh\necho real tool\n"}
    write_tree(home, files | {".tool-versions": "1.2"})
    for name in files:
        (home / name).chmod(0o755)
    write_tree(home, {"code/.python-version": "canary", "code/app/a": ""})
    shell = project.serve(backend, config="[commands]\ntool = true", workspace=home / "code/app")
    assert "real tool" in shell.passes("tool")
    assert shell.succeeding({"version": reads("../.python-version")}) == {"version"}


@confined
def test_a_home_and_a_workspace_behind_links_work(project, backend, root, home, environ, tmp_path):
    write_tree(tmp_path, {"disk/pyenv/tool": "canary", "project/a": "canary"})
    (home / ".pyenv").symlink_to(tmp_path / "disk/pyenv")
    for name, target in (("linked-home", home), ("linked", root)):
        (tmp_path / name).symlink_to(target)
    environ |= {"HOME": f"{tmp_path}/linked-home", "MCP_STATE_DIR": f"{tmp_path}/linked-home/state"}
    attempts = {name: reads(tmp_path / name) for name in ("linked-home/.pyenv/tool", "linked/a")}
    shell = project.serve(backend, workspace=tmp_path / "linked")
    assert shell.succeeding(attempts) == set(attempts)


@confined
def test_files_move_freely_beside_guarded_ones(project, backend, root):
    write_tree(root, {"api/.env": "", "api/a": "", "web/.vscode/tasks.json": ""})
    move = {"move": "os.rename('api/a', 'web/a'); os.link('web/a', 'b'); os.mkdir('web/.vscode/c')"}
    assert project.serve(backend).succeeding(move) == {"move"}


@confined
def test_npm_test(project, backend, root):
    need("npm")
    package = {"name": "a", "scripts": {"test": "node --test"}}
    source = "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2))"
    write_tree(root, {"package.json": json.dumps(package), "a.test.js": source})
    assert "pass 1" in project.serve(backend).passes("npm test")


@pytest.fixture
def wheels(tmp_path):
    """The URL of a folder with one wheel."""
    info = "sample-1.0.dist-info"
    with zipfile.ZipFile(tmp_path / "sample-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://localhost:{server.server_port}/"
        server.shutdown()


@confined
def test_pip_installs_into_the_projects_virtualenv_under_network(project, backend, root, wheels):
    packages = make_virtualenv(root / ".venv")
    # A copy of the tests' own pip, which saves installing one. Debian's Python bundles none.
    shutil.copytree(pytest.importorskip("pip").__path__[0], packages / "pip")
    write_tree(root, {"requirements.txt": f"--no-index\n--find-links {wheels}\nsample"})
    project.serve(backend, "--network").passes("python3 -m pip install -r requirements.txt")
    assert (packages / "sample.py").exists()


@confined
def test_host_caches_are_read_and_new_packages_land_in_the_private_home(
    project, backend, root, home
):
    write_tree(home, {".cargo/registry/src/site/old-1.0/lib.rs": "canary"})
    write_tree(root, {"Cargo.toml": ""})
    site = "(Path.home() / '.cargo/registry/src/site'"
    attempts = {
        "read": f"assert {site} / 'old-1.0/lib.rs').read_text() == 'canary'",
        "add": f"{site} / 'new-1.0').mkdir()",
        "change": f"{site} / 'old-1.0/lib.rs').write_text('')",
    }
    assert project.serve(backend).succeeding(attempts) == {"read", "add"}
    assert os.listdir(home / ".cargo/registry/src/site") == ["old-1.0"]


@linux_only
def test_flutter_may_write_its_cache_where_overlays_work(project, home, environ, root):
    script = '#!/bin/sh\necho locked >"$(dirname "$0")/cache/lockfile"\n'
    write_tree(home, {"flutter/bin/flutter": script, "flutter/bin/cache/lockfile": ""})
    write_tree(home, {"flutter/bin/internal/engine.version": ""})
    (home / "flutter/bin/flutter").chmod(0o755)
    environ["PATH"] = f"{home}/flutter/bin:{environ['PATH']}"
    reply = project.serve("bubblewrap").run("flutter analyze")
    if b"--tmp-overlay" in subprocess.check_output([need("bwrap"), "--help"]):
        assert reply.startswith("exit code 0"), reply
    else:
        assert "cannot write ~/flutter/bin/cache/lockfile" in reply
    assert (home / "flutter/bin/cache/lockfile").read_text() == ""
