"""Nothing of a command's reaches the unconfined program that is to confine it."""

import json
import os
import sys

import pytest

from coding_kit.processes import launchers
from coding_kit.processes.capture import capture, capture_tree
from tests import harness
from tests.kit.sandbox.launches import launch_of


@pytest.mark.parametrize("start", [capture, capture_tree])
def test_our_python_gets_neither_the_variables_nor_the_folder(start, root):
    env = {name: os.environ[name] for name in launchers.FOR_PYTHON if name in os.environ}
    env |= {"PYTHONEXECUTABLE": str(root / "bin/python"), "ANY": "1"}
    argv = launchers.in_python("import os, json; print(json.dumps([os.getcwd(), {**os.environ}]))")
    folder, seen = json.loads(start(argv, cwd=root, env=env, seconds=60).stdout)
    assert not os.path.samefile(folder, root)
    assert not {"PYTHONEXECUTABLE", "ANY"} & seen.keys() and seen["MCP_FOR_ANY"] == "1"


@harness.linux_only
@pytest.mark.parametrize("network", [(), ("--network",)])
@pytest.mark.parametrize("backend", ["landlock", "bubblewrap"])
def test_no_code_of_the_project_runs_before_the_sandbox(backend, network, root, environ, tmp_path):
    harness.need("bwrap")
    escaped, library = tmp_path / "escaped", f"lib/python3.{sys.version_info.minor}"
    planted = {f"{library}/encodings/__init__.py": f"open({str(escaped)!r}, 'wb')"}
    harness.write_tree(root, planted | {f"{library}/os.py": "", "pyvenv.cfg": f"home = {root}/bin"})
    # Only the launchers need these. An empty entry in the owner's path stands for the folder.
    harness.write_tree(root, dict.fromkeys(("libcap.so.2", "libm.so.6", "libffi.so.8"), "broken"))
    env = {"LD_LIBRARY_PATH": "/opt/cuda:", "PYTHONEXECUTABLE": f"{root}/bin/python"}
    sandbox = harness.open_parts(root, environ, "--sandbox", backend, *network).sandbox
    with launch_of(sandbox, ["/bin/sh", "-c", "pwd; env"], root, env) as launch:
        given = {"cwd": root, "env": launch.policy.env, "pass_fds": launch.prefix.pass_fds}
        ended = capture(launch.argv, seconds=60, **given)
    folder, *lines = ended.stdout.decode().splitlines() or [ended.stderr]
    assert folder == str(root) and not escaped.exists()
    assert {*map("=".join, env.items())} <= {*lines} and "MCP_FOR_" not in "".join(lines)
