import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from coding_apps.bug_report import impersonal
from coding_kit.programs.toolchains import candidates, system_folders
from mcp_coding_agent import PROGRAMS, TOOLS
from tests import harness


@pytest.fixture
def doctor(root, environ):
    def run(*arguments, cwd=root):
        command = [*harness.CLI, "doctor", *arguments]
        done = subprocess.run(command, cwd=cwd, env=environ, capture_output=True, encoding="utf-8")
        assert done.stderr == ""
        rows = re.findall(r"^(ok|warn|FAIL) +(\S+) +(.*(?:\n .*)*)", done.stdout, re.MULTILINE)
        return done.returncode, {topic: f"{outcome} {text}" for outcome, topic, text in rows}

    return run


@pytest.fixture
def report(root, environ):
    def run(*arguments, code=0):
        command = [*harness.CLI, "doctor", "--report", "--port", "0", *arguments]
        done = subprocess.run(command, cwd=root, env=environ, capture_output=True, encoding="utf-8")
        before, block, after = done.stdout.split("```")
        assert (done.returncode, before, after, done.stderr) == (code, "", "\n", "")
        return block.strip()

    return run


@harness.linux_only
def test_problems_come_with_a_fix_and_do_not_fail_a_server_that_serves(doctor, root, environ):
    harness.need("bwrap")
    harness.need("chromium")
    harness.git(root, environ, "init")
    harness.write_tree(root, {"test_a.py": "import unittest", "build.gradle": "", "gradlew": ""})
    harness.write_tree(root, {"package.json": '{"scripts": {"test": "x"}}'})
    # It starts in a terminal, and needs a file that the sandbox keeps from it.
    harness.write_tree(Path(environ["HOME"]), {"npm-runtime": "echo 1.0"})
    harness.write_tree(
        root, {"node_modules/.bin/npm": f"#!/bin/sh\n. {environ['HOME']}/npm-runtime"}
    )
    (root / "node_modules/.bin/npm").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        code, report = doctor("--port", str(busy.getsockname()[1]))

    assert code == 0
    assert report["config"] == f"ok {environ['MCP_CONFIG']}"
    assert report["state"] == f"ok {environ['MCP_STATE_DIR']}"
    assert report["sandbox"].startswith("ok full")
    assert re.fullmatch(
        r"ok view_page uses Chrome/[\d.]+ .* the commands' sandbox", report["browser"]
    )
    assert report["server"] == f"ok {len(TOOLS)} tools over stdio; workspace_info answered"
    assert re.match("warn .* in use. --port", report["port"])
    assert report["git"].startswith("ok git version")
    assert re.match("(ok|warn) Python 3", report["python3"])
    assert re.match("warn .*chmod", report["./gradlew"])
    assert report["npm"].startswith("warn npm --version: exit code") and "[grants]" in report["npm"]
    assert doctor("--sandbox", "off")[1]["npm"] == "ok 1.0"


@harness.posix_only
def test_a_tool_that_a_desktop_app_would_not_find_is_a_warning_whose_fix_works(
    doctor, root, environ, tmp_path
):
    home, tools = Path(environ["HOME"]), tmp_path / "tools/bin"
    if any(candidates("dart", system_folders(PROGRAMS, {}, home))):
        pytest.skip("dart is installed where it is always found")
    harness.write_tree(root, {"pubspec.yaml": "name: app"})
    harness.write_tree(tools, {"dart": "#!/bin/sh\necho Dart 3"})
    (tools / "dart").chmod(0o755)
    environ["PATH"] = f"{tools}:{os.defpath}"
    assert re.match(r"warn Dart 3\n.*desktop app.*~/.local/bin", doctor()[1]["dart"])
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/dart").symlink_to(tools / "dart")
    environ["PATH"] = os.defpath
    assert doctor()[1]["dart"] == "ok Dart 3"


@harness.linux_only
def test_a_failed_self_test_comes_in_a_form_to_paste(doctor, report, environ):
    broken = Path(environ["HOME"], "bin/bwrap")
    harness.write_tree(broken.parent, {"bwrap": "#!/bin/sh\necho first cause >&2\nexit 71"})
    broken.chmod(0o755)
    environ["PATH"] = f"{broken.parent}:{environ['PATH']}"
    assert "doctor --report" in doctor("--read-only")[1]["sandbox"]
    block = report("--read-only")
    assert re.search(r"mcp-coding-agent \S+, Python 3\S+, Linux", block)
    assert "exit code: 71" in block and "errors: first cause" in block
    assert re.search(r"^landlock denied: write_outside .*network", block, re.MULTILINE)
    assert environ["HOME"] not in block and sys.base_prefix + "/" not in block.replace("/usr/", "")


@harness.posix_only
def test_a_report_holds_no_secret_and_no_personal_path(report, root, environ, tmp_path):
    key, password = "k3Yk3Y" * 8, "Zq81xPw0Lm44Tt"
    environ |= {"MCP_ACCESS_KEY": key, "USER": "annlee"}
    harness.write_config(environ, 'grants.hosts = ["api.acme.test"]')
    said = f"annlee: {root}/web, {password} {key}: EACCES in Merger/a.js of acme, at 10.20.30.40"
    npm = f'#!/bin/sh\necho "{said}"\nexit 3'
    files = {"package.json": '{"scripts": {"test": "x"}}', "node_modules/.bin/npm": npm}
    harness.write_tree(root, files | {".env": f"DB_PASSWORD={password}"})
    (root / "node_modules/.bin/npm").chmod(0o755)
    block = report()
    assert re.search(r"^warn +npm +exit code 3, EACCES$", block, re.MULTILINE)
    for private in (key, password, "annlee", "Merger", "acme", tmp_path.name, "10.20", "DB_"):
        assert private not in block


def test_a_report_of_a_bad_config_names_no_file(report, environ, tmp_path):
    harness.write_config(environ, "netwrok = true")
    assert report(code=1).splitlines()[1:] == ["FAIL  config"]


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (r"open 'D:\\Ann's Merger\\a b.js': EPERM", "open <path>: EPERM"),
        (r"at C:\USERS\ANNLEE~1\OneDrive - Acme: x\y z: denied", "at <path>: denied"),
        ("no /System/Volumes/Data/Users/x\nnor /usr/home/x", "no <path>\nnor <path>"),
        ("ENOTFOUND npm.acme.test 10.0.0.5 fd00::5", "ENOTFOUND <name> <name> <name>"),
        ("ann lee on anns-pc, lee@acme", "<name> on <name>, <name>"),
        ("node.exe 22.1.0: error 0xC0000022", "node.exe 22.1.0: error 0xC0000022"),
    ],
)
def test_a_backends_words_lose_every_path_address_and_name(said, shown, root, environ):
    environ |= {"USERNAME": "Ann Lee", "COMPUTERNAME": "ANNS-PC"}
    assert impersonal(said, harness.settings_for([str(root)], environ)) == shown


def test_a_bad_config_or_workspace_fails(doctor, root, environ):
    # The code page that a pipe gets on Windows.
    environ["PYTHONIOENCODING"] = "cp1252"
    code, report = doctor("商店")
    assert code == 1 and re.match("FAIL .*商店 does not exist", report["workspace"])
    harness.write_config(environ, "netwrok = true")
    code, report = doctor()
    assert code == 1 and re.match("FAIL .*closest is network", report["config"])


def test_a_server_that_does_not_start_fails_with_its_own_words(doctor):
    code, report = doctor("--tools", "nope")
    assert code == 1 and re.match("FAIL .*Unknown tool nope", report["server"])


def test_an_unusable_state_folder_key_or_app_table_is_a_warning(doctor, environ):
    Path(environ["MCP_STATE_DIR"]).write_text("a file")
    environ["MCP_ACCESS_KEY"] = "short"
    harness.write_config(environ, "panel.prot = 1\ndelegate.envs = []\nchat.profil = 'a'")
    code, report = doctor()
    assert code == 0 and report["server"].startswith("ok")
    assert re.match("warn .*MCP_STATE_DIR", report["state"])
    assert report["config"].startswith("warn For `--http`: MCP_ACCESS_KEY")
    assert all(key in report["config"] for key in ("panel.prot", "delegate.envs", "chat.profil"))


def test_from_the_home_folder_it_tries_an_empty_project(doctor, environ):
    code, report = doctor("--read-only", cwd=environ["HOME"])
    assert code == 0 and report["server"].startswith("ok 5 tools")
    assert not Path(environ["HOME"], "my_coding_workspace").exists()


@pytest.mark.parametrize("word", ["setup", "doctor"])
def test_help_does_not_import_the_sdk(word, environ):
    command = [sys.executable, "-X", "importtime", *harness.CLI[1:], word, "--help"]
    run = subprocess.run(command, env=environ, capture_output=True, text=True, check=True)
    assert "WORKSPACE" in run.stdout and not re.search(r"\| +mcp$", run.stderr, re.MULTILINE)
