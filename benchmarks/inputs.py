"""What the benchmark runs on and against. Downloads stay in .cache/; work is in a temp folder."""

import math
import os
import shutil
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.client import Failure, HttpServer, Server

PROJECT = Path(__file__).resolve().parent.parent
CACHE = PROJECT / ".cache" / "benchmarks"
DJANGO = "5.2.20"
PEER, PEER_VERSION = "@modelcontextprotocol/server-filesystem", "2026.8.31"
PLAYWRIGHT, PLAYWRIGHT_VERSION = "@playwright/mcp", "0.0.88"


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise Failure(f"{name} is not on PATH, and the benchmark needs it")


def _fetch(*argv: str | Path) -> None:
    print("Fetching:", *argv, file=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    if subprocess.run(argv, stdout=sys.stderr).returncode:
        raise Failure("the download failed; --django and --peer take copies that you have")


def _npm(package: str, version: str) -> Path:
    if not (folder := CACHE / "node_modules" / package).exists():
        _fetch(program("npm"), "install", "--prefix", CACHE, f"{package}@{version}")
    return folder


def _pip(*arguments: str | Path) -> None:
    # An environment made by uv has no pip.
    tools = CACHE / "pip"
    if not (tools / "bin" / "pip").exists():
        _fetch(sys.executable, "-m", "venv", tools)
    _fetch(tools / "bin" / "python", "-m", "pip", "--quiet", *arguments)


@dataclass
class Inputs:
    scratch: Path
    given_django: Path | None
    given_peer: Path | None
    given_typescript: Path | None = None
    # The code that is measured.
    checkout: Path = PROJECT

    @cached_property
    def environ(self) -> dict[str, str]:
        """A user with no config, so that neither side is helped or hindered by one."""
        (home := self.scratch / "home").mkdir()
        (home / ".gitconfig").write_text("[user]\nname = B\nemail = b@example.invalid\n", "utf-8")
        (home / "config.toml").touch()
        return {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(home),
            "MCP_CONFIG": str(home / "config.toml"),
            "MCP_STATE_DIR": str(self.scratch / "state"),
            "MCP_ASK": "off",
            "PYTHONPATH": str(self.checkout),
        }

    def run(self, folder: Path, *argv: str) -> bytes:
        done = subprocess.run(
            argv, cwd=folder, env=self.environ, stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode:
            raise Failure(f"{' '.join(argv)} exited with {done.returncode}: {done.stderr[-500:]!r}")
        return done.stdout

    def ours(self, folder: Path, *flags: str, over_http: bool = False, **variables: str) -> Server:
        argv = [sys.executable, "-P", "-m", "mcp_coding_agent", str(folder), *flags]
        return (HttpServer if over_http else Server)(argv, self.environ | variables)

    @property
    def owners_command(self) -> list[str]:
        return [sys.executable, "-P", "-m", "coding_apps.cli"]

    def think(self, server: Server) -> None:
        """As a model does between calls, here for as long as the server uses the time."""
        used = -math.inf
        while used + 20 < (used := server.cpu_ms()):
            time.sleep(1)

    def empty(self) -> Server:
        return Server([sys.executable, "-m", "benchmarks.empty_server"], self.environ)

    def peer(self, folder: Path) -> Server:
        script = self.given_peer or _npm(PEER, PEER_VERSION) / "dist" / "index.js"
        return Server([program("node"), str(script), str(folder)], self.environ)

    def playwright(self, browser: str) -> Server:
        script, output = (
            _npm(PLAYWRIGHT, PLAYWRIGHT_VERSION) / "cli.js",
            self.scratch / "playwright",
        )
        flags = ["--headless", "--isolated", "--no-sandbox", "--executable-path", browser]
        argv = [program("node"), str(script), *flags, "--output-dir", str(output)]
        return Server(argv, self.environ)

    def allow(self, folder: Path, *grant: str) -> None:
        self.run(folder, *self.owners_command, "allow", "--workspace", str(folder), *grant)

    @cached_property
    def _source(self) -> Path:
        if self.given_django and self.given_django.is_dir():
            return self.given_django
        archive = self.given_django or CACHE / f"django-{DJANGO}.tar.gz"
        if not self.given_django and not archive.exists():
            _pip("download", "--no-deps", "--no-binary=django", "-d", CACHE, f"django=={DJANGO}")
        with tarfile.open(archive) as packed:
            packed.extractall(self.scratch / "source", filter="data")
        return next((self.scratch / "source").iterdir())

    @cached_property
    def django(self) -> Path:
        """Django as a developer has it: a git repository."""
        folder = self.scratch / "django"
        shutil.copytree(self._source, folder, symlinks=True)
        (folder / ".gitignore").write_text(".venv/\n__pycache__/\n", "utf-8")
        return self._committed(folder)

    def projects(self) -> dict[str, Path]:
        """Repositories, from small to large."""
        small = shutil.copytree(self._source / "django/utils", self.scratch / "small/utils").parent
        found = {"Small": self._committed(small), "Django": self.django}
        found["Ten copies"] = self._committed(self.ten_copies)
        if given := self.given_typescript:
            copy, left_out = self.scratch / "typescript", shutil.ignore_patterns(".git")
            shutil.copytree(given, copy, symlinks=True, ignore=left_out)
            found[given.name] = self._committed(copy)
        return found

    def _committed(self, folder: Path) -> Path:
        for arguments in ("init -q", "add -A", "-c gc.auto=0 commit -qm Import"):
            self.run(folder, program("git"), *arguments.split())
        _let_settle()
        self.run(folder, program("git"), "status")
        return folder

    @cached_property
    def python(self) -> str:
        """The interpreter of a virtualenv in `django` that can run its tests."""
        packages, venv = CACHE / "django-needs", self.django / ".venv"
        if not (packages / "sqlparse").exists():
            _pip("install", "--target", packages, "asgiref", "sqlparse")
        self.run(self.django, sys.executable, "-m", "venv", "--without-pip", str(venv))
        site = next(venv.glob("lib/*/site-packages"))
        shutil.copytree(packages, site, dirs_exist_ok=True)
        (site / "django.pth").write_text(f"{self.django}\n", "utf-8")
        return str(venv / "bin" / "python3")

    @cached_property
    def ten_copies(self) -> Path:
        folder = self.scratch / "ten"
        for number in range(10):
            shutil.copytree(self._source, folder / f"copy{number}", symlinks=True)
        _let_settle()
        return folder


def flush_disks() -> None:
    if sys.platform != "win32":
        os.sync()


def _let_settle() -> None:
    """Neither git nor the server trusts a fresh timestamp, and write-back would disturb both."""
    flush_disks()
    time.sleep(3)
