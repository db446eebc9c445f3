"""Break and mend Django's slugify through each launcher, as an MCP client would."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from mcp import StdioServerParameters

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.harness import PROJECT, Agent, client_of, git, http_server, isolated_environ

VERSION = "5.2.20"
TESTS = "python3 tests/runtests.py utils_tests.test_text"
RIGHT, WRONG = '"-", value).strip("-_")', '"_", value).strip("-_")'


def prepare(folder: Path, environ: dict[str, str]) -> Path:
    """Django's source as a git repository, with its own virtualenv as a developer has it."""
    pip = [sys.executable, "-m", "pip", "-q"]
    source = ["--no-deps", "--no-binary", "django", f"django=={VERSION}"]
    subprocess.run([*pip, "download", "-d", folder, *source], check=True)
    with tarfile.open(folder / f"django-{VERSION}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    root = folder / f"django-{VERSION}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    subprocess.run([*pip, "--python", root / ".venv/bin/python", "install", "-e", root], check=True)
    (root / ".gitignore").write_text(".venv\n__pycache__\n", encoding="utf-8")
    for arguments in (["init", "-q"], ["add", "-A"], ["-c", "gc.auto=0", "commit", "-qm", VERSION]):
        git(root, environ, *arguments)
    return root


def break_and_mend(agent: Agent) -> None:
    def step(expected: str, tool: str, **arguments: object) -> None:
        reply = agent.ok(tool, **arguments)
        assert expected in reply, f"{tool} should have said {expected!r}:\n{reply}"
        print(f"  {tool}: {reply.splitlines()[0]} ({len(reply.encode())} bytes)")

    path = "django/utils/text.py"
    step(path, "search_code", query="slugify", definitions=True)
    step(RIGHT, "read_file", path=path, symbol="slugify")
    step("change c", "patch_file", path=path, search=RIGHT, replace=WRONG)
    step("FAIL: test_slugify", "run_command", command=TESTS)
    step(WRONG, "run_command", command="git diff")
    step("change c", "patch_file", path=path, search=WRONG, replace=RIGHT)
    step("\nOK", "run_command", command=TESTS)
    step("exit code 0", "run_command", command="git diff --exit-code")


def main() -> None:
    folder = Path(tempfile.mkdtemp()).resolve()
    try:
        environ = isolated_environ(folder)
        root = prepare(folder, environ)
        # As a desktop app starts it. The real home may hold the virtualenv's interpreter.
        environ |= {"PATH": os.defpath, "HOME": str(Path.home())}
        del environ["PYTHONPATH"]
        print("start_mcp.sh")
        stdio = StdioServerParameters(
            command=str(PROJECT / "start_mcp.sh"), args=[str(root)], env=environ
        )
        with client_of(stdio) as agent:
            break_and_mend(agent)
        print("run_server.sh")
        with (
            http_server([str(root)], environ, [PROJECT / "run_server.sh"]) as url,
            client_of(f"{url}/mcp") as agent,
        ):
            break_and_mend(agent)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
