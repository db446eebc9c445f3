"""Node and Python read a dotenv file's copy, and keep the command's own options."""

import os
import subprocess
import sys

import pytest

from coding_kit.base.access import Access
from coding_kit.sandbox import dotenv_shims
from tests import harness

PROGRAMS = {
    "node": ("-p", "fs.readFileSync('./.env', 'utf8') + fs.readFileSync('a') + own"),
    "python": ("-c", "import sitecustomize as s; print(open('.env').read(), *open('a'), s.own)"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_the_replaced_file_reads_as_its_copy(name, tmp_path):
    top = tmp_path.resolve() / "我的 App"
    harness.write_tree(top, {".env": "secret", "copy": "plain", "a": "other"})
    harness.write_tree(top, {"lib/sitecustomize.py": "own = 'own'", "own.cjs": "own = 'own'"})
    env = {**os.environ, "PYTHONPATH": "lib", "NODE_OPTIONS": "--require ./own.cjs"}
    given = Access(replaced={str(top / ".env"): str(top / "copy")}, env=env)
    given += dotenv_shims.access(given, top)
    argv = [sys.executable if name == "python" else harness.need(name), *PROGRAMS[name]]
    ended = subprocess.run(argv, cwd=top, env=given.env, input=b"", capture_output=True)
    assert (b"".join(ended.stdout.split()), ended.stderr) == (b"plainotherown", b"")
