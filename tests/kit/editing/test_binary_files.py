"""What read_file says of a database or an archive, and that the command it names runs."""

import gzip
import io
import shlex
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import pytest

from coding_kit.editing import binary_files
from tests.harness import linux_only, need


def database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("create table inner_name (a)")


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("inner_name", "a")


def tarred(compression):
    def make(path):
        with tarfile.open(path, f"w:{compression}") as archive:
            archive.addfile(tarfile.TarInfo("inner_name"), io.BytesIO())

    return make


KINDS = {
    "customers.db": (database, "SQLite database"),
    "-it's a $copy": (database, "SQLite database"),
    "a.whl": (zipped, "zip archive"),
    "a.tar": (tarred(""), "tar archive"),
    "a.tgz": (tarred("gz"), "tar archive in gzip"),
    "a.tar.bz2": (tarred("bz2"), "tar archive in bzip2"),
    "a.tar.xz": (tarred("xz"), "tar archive in xz"),
    "a.log.gz": (lambda path: path.write_bytes(gzip.compress(b"inner_name")), "gzip data"),
}


def command_in(reply):
    return reply.partition(". run_command ")[2].partition(": ")[2]


@pytest.mark.parametrize("name", KINDS)
def test_the_kind_is_named_and_no_command_where_none_may_run(name, root, connect):
    make, kind = KINDS[name]
    make(root / name)
    said = f"{name}: binary, {(root / name).stat().st_size:,} bytes, {kind}"
    assert connect("--read-only").ok("read_file", path=name) == said
    assert connect("--sandbox", "off").ok("read_file", path=name) == said


@pytest.mark.parametrize("name", [*KINDS, "host:a.tar"])
def test_every_command_opens_its_kind(name, root):
    KINDS.get(name, KINDS["a.tar"])[0](root / name)
    lines, data = [], (root / name).read_bytes()
    binary_files.describe(name, data, len(data), lines.append)
    assert lines
    for program, *arguments in map(shlex.split, lines):
        program = sys.executable if program == "python3" else need(program)
        assert b"inner_name" in subprocess.check_output([program, *arguments], cwd=root)


@linux_only
@pytest.mark.parametrize("name", ["customers.db", "-it's a $copy", "a.whl", "a.tgz", "a.log.gz"])
def test_in_a_sandbox_the_command_that_is_named_runs(name, root, connect):
    need("bwrap")
    KINDS[name][0](root / name)
    agent = connect("--sandbox", "bubblewrap")
    command = command_in(agent.ok("read_file", path=name))
    assert "inner_name" in agent.ok("run_command", command=command)


def test_with_no_sandbox_a_command_that_the_owner_allowed_is_named(root, connect):
    need("tar")
    tarred("gz")(root / "my data.tgz")
    agent = connect("--sandbox", "off", config="[commands]\ntar = true")
    command = command_in(agent.ok("read_file", path="my data.tgz"))
    assert "inner_name" in agent.ok("run_command", command=command)
