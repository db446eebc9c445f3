"""Small scripts that try one thing each, run through run_command."""

import itertools
import re
import sys
import textwrap

import pytest

from tests.harness import git, linux_only, need, write_tree

_numbers = itertools.count()

BUBBLEWRAP = pytest.param("bubblewrap", marks=linux_only)
LANDLOCK = pytest.param("landlock", marks=linux_only)
confined = pytest.mark.parametrize("backend", [BUBBLEWRAP, LANDLOCK])
every_level = pytest.mark.parametrize("backend", [BUBBLEWRAP, LANDLOCK, "off"])


class Project:
    def __init__(self, connect, root, environ):
        self.connect, self.root, self.environ = connect, root, environ

    def serve(self, backend, *flags, **options):
        if backend == "bubblewrap":
            need("bwrap")
        workspace = options.setdefault("workspace", self.root)
        return Shell(self.connect("--sandbox", backend, *flags, **options), workspace)

    def serve_git(self, **options):
        """Everyday git runs: on Linux in the sandbox, and elsewhere by the owner's grant."""
        if sys.platform == "linux":
            return self.serve("bubblewrap", **options)
        return self.serve("off", config="[commands]\ngit = true", **options)

    def git(self, *arguments, at=None):
        return git(at or self.root, self.environ, *arguments)

    def commit(self, files, at=None):
        write_tree(at or self.root, files)
        for arguments in (["init", "-q"], ["add", "-f", "--", *files], ["commit", "-qm", "start"]):
            self.git(*arguments, at=at)


class Shell:
    def __init__(self, agent, root):
        self.agent, self.root = agent, root

    def run(self, command, **arguments):
        return self.agent.ok("run_command", command=command, **arguments)

    def passes(self, command, **arguments):
        reply = self.run(command, **arguments)
        assert reply.startswith("exit code 0"), reply
        return reply

    def script(self, source):
        name = f"probe{next(_numbers)}.py"
        (self.root / name).write_text(textwrap.dedent(source), encoding="utf-8")
        try:
            return self.run(f"python3 -I {name}")
        finally:
            (self.root / name).unlink()

    def succeeding(self, attempts):
        """The names of the attempts, each a piece of Python, that raise nothing."""
        reply = self.script(
            f"""
            import ctypes, os, socket, subprocess
            from pathlib import Path
            for name, source in {attempts!r}.items():
                try:
                    exec(source)
                except (OSError, AssertionError, subprocess.CalledProcessError):
                    continue
                print("succeeded:", name)
            """
        )
        assert reply.startswith("exit code 0"), reply
        return set(re.findall("(?m)^succeeded: (.*)$", reply))


def reads(path):
    return f"assert 'canary' in Path({str(path)!r}).read_text()"


def writes(path):
    return f"Path({str(path)!r}).write_text('changed')"
