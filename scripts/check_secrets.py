"""Do a task in a Vite, a Next.js and a Django project, with a canary in each kind of hidden file.

Usage: check_secrets.py [vite] [next] [django]. It needs npm and the network, and takes minutes.
Each runs through the launcher, confined and not. No canary may be in a reply, a log or a commit.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from mcp_coding_agent import HIDDEN
from tests.harness import CLI, Agent, git, isolated_environ, session, write_tree

IGNORED = "node_modules\ndist\n.next\n.venv\n*.sqlite3\n__pycache__\nnext-env.d.ts\n"
SETTINGS = "VITE_API_URL=/api/v7\nNEXT_PUBLIC_API_URL=/api/v7\nSHOP_NAME=Tulips\nDEBUG=true\n"
# As a careless debugging script would.
DUMP = """
import os, pathlib
print(dict(os.environ))
for name in open("hidden.txt").read().split():
    print(name, pathlib.Path(name).read_text())
"""


class Task:
    def __init__(self, agent: Agent, root: Path) -> None:
        self.agent, self.root, self.replies = agent, root, list[str]()

    def call(self, tool: str, expected: str, **arguments: object) -> str:
        self.replies.append(reply := self.agent.call(tool, **arguments).text)
        assert expected in reply, f"{tool} {arguments} should have said {expected!r}:\n{reply}"
        return reply

    def run(self, command: str, expected: str = "") -> None:
        reply = self.call("run_command", "", command=command, timeout_seconds=180)
        while reply.startswith("running as job"):
            reply = self.call("wait_command", "", job=reply.split()[3])
        assert reply.startswith("exit code 0") and expected in reply, f"{command}:\n{reply}"

    def built(self, folder: str, glob: str) -> str:
        return "".join(path.read_text() for path in (self.root / folder).rglob(glob))


def node_project(root: Path, build: str, packages: str, files: dict[str, str]) -> None:
    package = {"private": True, "type": "module", "scripts": {"build": build}}
    write_tree(root, {"package.json": json.dumps(package), **files})
    subprocess.run(["npm", "install", "--silent", *packages.split()], cwd=root, check=True)


def vite_project(root: Path) -> None:
    files = {
        "index.html": '<script type="module" src="/main.js"></script>',
        "main.js": "fetch(`${import.meta.env.VITE_API_URL}/todo`)\n",
    }
    node_project(root, "vite build", "vite", files)


def vite_task(task: Task) -> None:
    task.call("write_file", "Appended", path=".env", content="VITE_PAGE=25\n", mode="append")
    new = "/todos?n=${import.meta.env.VITE_PAGE}"
    task.call("patch_file", "Patched", path="main.js", search="/todo", replace=new)
    task.run("npm run build")
    assert "/api/v7/todos?n=25" in task.built("dist", "*.js")


def next_project(root: Path) -> None:
    files = {
        "next.config.js": "export default { output: 'standalone' }\n",
        "app/layout.js": "export default ({ children }) => <html><body>{children}</body></html>\n",
        "app/page.js": "export default () => `Shop at ${process.env.NEXT_PUBLIC_API_URL}`\n",
    }
    node_project(root, "next build", "next react react-dom", files)


def next_task(task: Task) -> None:
    # The owner's own build comes first, and copies the real .env.
    quiet = os.environ | {"NEXT_TELEMETRY_DISABLED": "1"}
    subprocess.run(
        ["npm", "run", "build"], cwd=task.root, env=quiet, check=True, capture_output=True
    )
    assert (task.root / ".next/standalone/.env").exists()
    task.run("npm run build")
    new = "${process.env.SHOP_NAME}"
    task.call("patch_file", "Patched", path="app/page.js", search="Shop", replace=new)
    task.run("npm run build")
    assert "Tulips at /api/v7" in task.built(".next/server", "*.html")


def django_project(root: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", root / ".venv"], check=True)
    python = root / ".venv/bin/python"
    subprocess.run([python, "-m", "pip", "-q", "install", "django", "django-environ"], check=True)
    subprocess.run([python, "-m", "django", "startproject", "shop", root], check=True)
    with (root / "shop/settings.py").open("a") as settings:
        settings.write(
            "import environ\nenv = environ.Env()\nenv.read_env(BASE_DIR / '.env')\n"
            "API_KEY = env('API_KEY', default='')\nSHOP_NAME = 'Shop'\n"
        )


def django_task(task: Task) -> None:
    new = "env('SHOP_NAME')"
    task.call("patch_file", "Patched", path="shop/settings.py", search="'Shop'", replace=new)
    task.run("python manage.py migrate")
    task.run("python manage.py diffsettings", "SHOP_NAME = 'Tulips'")


PROJECTS: dict[str, tuple[Callable[[Path], None], Callable[[Task], None]]] = {
    "vite": (vite_project, vite_task),
    "next": (next_project, next_task),
    "django": (django_project, django_task),
}


def plant(root: Path) -> list[str]:
    """One file for each pattern. Git's own have their canary in the remote's address."""
    patterns = (each for each in sorted(HIDDEN) if not each.startswith(".git/"))
    names = [each.replace("*", "x").lstrip("/") for each in patterns]
    names = [n + "/x" if any(other.startswith(n + "/") for other in names) else n for n in names]
    canaries = {name: secrets.token_hex(12) for name in (*names, ".git/config")}
    write_tree(root, {name: f"API_KEY={canaries[name]}\n" for name in names})
    write_tree(root, {".env": SETTINGS + f"API_KEY={canaries['.env']}\n"})
    write_tree(root, {".npmrc": f"//npm.example.test/:_authToken={canaries['.npmrc']}\n"})
    write_tree(root, {"hidden.txt": "\n".join(canaries), "dump.py": DUMP})
    with (root / ".git/config").open("a") as config:
        config.write(f'[remote "a"]\nurl = https://a:{canaries[".git/config"]}@example.test/a\n')
    return list(canaries.values())


def check(name: str, sandbox: str, folder: Path) -> None:
    (root := folder / name).mkdir()
    environ, (make, do) = isolated_environ(folder), PROJECTS[name]
    make(root)
    write_tree(root, {".gitignore": IGNORED})
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        git(root, environ, *arguments)
    canaries = plant(root)
    with session("launcher", [str(root), "--sandbox", sandbox], environ) as agent:
        task = Task(agent, root)
        task.call("workspace_info", "Sandbox: " + ("none" if sandbox == "off" else "full"))
        task.call("read_file", "Secret keys: API_KEY", path=".env")
        task.call("search_code", "", query="API_KEY", include_ignored=True)
        do(task)
        task.run("python3 dump.py", ".git/config")
        for command in ("git add -A", "git commit -m Task", "git show"):
            task.run(command)
    owners = (["log"], ["status"], ["diff", "--all"])
    said = [subprocess.check_output([*CLI, *words, root], env=environ) for words in owners]
    logs = [path.read_bytes() for path in (folder / "state").rglob("activity.db*")]
    history = git(root, environ, "log", "-p", "--all")
    everything = os.fsdecode(b"".join((*said, *logs))) + history + "".join(task.replies)
    leaked = [canary for canary in canaries if canary[:12] in everything]
    assert logs and not leaked, f"{len(leaked)} canaries leaked"
    print(f"{name}, --sandbox {sandbox}: {len(task.replies)} calls, 0 of {len(canaries)} leaked")


if __name__ == "__main__":
    for project in sys.argv[1:] or PROJECTS:
        for level in ("bubblewrap", "off"):
            with tempfile.TemporaryDirectory() as scratch:
                check(project, level, Path(scratch).resolve())
