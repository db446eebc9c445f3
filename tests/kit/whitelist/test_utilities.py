"""Utilities and inline code: what runs, what they cannot see, and the calls that stand in."""

import ast
import os
import re
import shlex
import tarfile

import pytest

from tests.command_support import change_in, output_of
from tests.harness import linux_only, need, write_config, write_tree
from tests.kit.sandbox.probes import BUBBLEWRAP, LANDLOCK, reads, writes

FILES = {
    "src/a.py": "x = 1\neval\n/usr/ ..\n",
    "t.csv": "a,b\n1,2\n",
    "p.json": '{"env": {"a": 3}}',
}
CLOSED = {
    ".env": "PORT=4000\nAPI_KEY=canary\n",
    "certs/key.pem": "canary\n",
    "data/people.txt": "canary\n",
    "plans/q3.md": "canary\n",
}


@pytest.fixture
def shell(project, root):
    if os.name != "posix":
        pytest.skip("needs a POSIX system")
    project.commit({**FILES, **CLOSED, ".aiexclude": "people.*\nplans/\n", "data/open": "open\n"})
    project.git("config", "core.canary", "1")
    (root / "link").symlink_to(".env")
    return project.serve("bubblewrap")


@linux_only
def test_everyday_utilities_run(shell, root):
    for command, output in {
        "ls src": "a.py",
        "pwd": str(root),
        "cat data/open": "open",
        'grep -rn "x =" --include=*.py .': "./src/a.py:1:x = 1",
        "grep -c .. src/a.py": "3",
        "grep -A 1 /usr/ src/a.py": "/usr/ ..",
        "grep -l -e .env -e x src/a.py": "src/a.py",
        "find . -name .env": "./.env",
        "find src -name [ap].*": "src/a.py",
        "sed -n '/usr/,/b/p' src/a.py": "/usr/ ..",
        "awk -F, '{print $1}' t.csv": "a\n1",
        "cut -d / -f2 -s src/a.py": "usr",
        "wc -l t.csv": "2 t.csv",
        "echo .env ../x /etc": ".env ../x /etc",
        "python3 -c 'import os\nprint(os.sep)' /etc": "/",
    }.items():
        assert output_of(shell.passes(command)) == output, command


@linux_only
def test_data_utilities_run(shell):
    need("jq"), need("sqlite3")
    assert output_of(shell.passes("jq '.env|.a' p.json")) == "3"
    assert output_of(shell.passes("jq -c .env p.json")) == '{"a":3}'
    shell.passes('sqlite3 db ".import --csv t.csv t"')
    assert output_of(shell.passes('sqlite3 db "select * from t; select 1"')) == "1|2\n1"


@linux_only
def test_their_changes_are_undone(shell, root):
    reply = shell.passes("sed -i s/1/2/ t.csv", then=["mkdir -p b/c", "mv src b/c", "touch new"])
    assert (root / "b/c/src/a.py").exists() and (root / "t.csv").read_text() == "a,b\n2,2\n"
    shell.agent.ok("undo_patch", change=change_in(reply), and_later=True)
    assert {name: (root / name).read_text() for name in FILES} == FILES
    assert not (root / "b").exists() and not (root / "new").exists()


@linux_only
def test_what_is_closed_is_refused_by_name_whatever_commands_are_granted(shell, environ, home):
    write_tree(home, {"notes": "canary"})
    write_config(environ, "[grants]\nshow = ['.env']\nread = ['~/notes']")
    for name in (".env", "link", "certs/key.pem", ".git/config"):
        shell.agent.refused_as("path.hidden", "run_command", command=f"cat {name}")
    shell.agent.refused_as("search.withheld", "run_command", command="head data/people.txt")
    shell.agent.refused_as("search.withheld", "run_command", command="ls", directory="plans")
    shell.agent.refused_as("path.outside", "run_command", command=f"cat {home}/notes")
    for command in ("sed 'r .env' t.csv", f"sed 'r {home}/notes' t.csv"):
        assert output_of(shell.passes(command)) == "a,b\n1,2"
    write_config(environ, "show = ['.env']")
    assert "PORT=4000" in shell.passes("cat .env")


@linux_only
def test_a_walk_passes_over_what_is_closed(shell, root):
    assert shell.run("grep -R canary .") == (
        "exit code 1\n[Passed over as hidden: .env, .git/config, certs/key.pem]\n"
        "[Passed over as withheld by .aiexclude: 2]"
    )
    assert output_of(shell.passes("grep -r ^open .")) == "./data/open:open"
    assert output_of(shell.passes("find . -name '*.md'")) == ""
    assert output_of(shell.passes("find . -name '*.pem' -empty")) == ""
    assert shell.run("grep -r x . missing").startswith("exit code 2")
    shell.passes("du -s .", then=["cp -r data certs src", "tar cf all.tar --exclude=all.tar ."])
    assert (root / "src/data/open").exists() and not os.listdir(root / "src/certs")
    with tarfile.open(root / "all.tar") as archive:
        assert "./t.csv" in archive.getnames()
        assert not {f"./{name}" for name in CLOSED} & {*archive.getnames()}
    assert b"canary" not in (root / "all.tar").read_bytes()


@linux_only
def test_a_walk_passes_over_what_the_owner_keeps_among_packages(shell, root):
    kept = (".terraform/terraform.tfstate", ".venv/.env", "node_modules/@acme/own/a.js")
    write_tree(root, dict.fromkeys((*kept, "node_modules/public/a.js"), "needle"))
    write_tree(root, {".aiexclude": "node_modules/@acme/own/\n"})
    assert output_of(shell.passes("grep -rl needle .")) == "./node_modules/public/a.js"
    assert shell.run(f"python3 -c \"open('{kept[0]}')\"").startswith("exit code 1")
    shell.passes(f"python3 -c \"open('{kept[2]}')\"")


@linux_only
def test_a_copy_of_a_closed_folder_is_empty_and_open(shell, root):
    write_tree(root, {"src/plans/q4.md": "canary"})
    assert shell.passes("cp -r src /tmp/src").endswith("withheld by .aiexclude: 1]")
    assert output_of(shell.passes("find /tmp/src/plans")) == "/tmp/src/plans"
    # That a difference names a hidden file is no sign of a denial.
    reply = shell.run("diff -q . /tmp/src")
    assert ".env" in output_of(reply) and "Likely" not in reply


@linux_only
def test_inline_code_neither_reads_nor_harms_what_is_closed(shell, root):
    names = (*CLOSED, "link", ".git/config")
    attempts = [f"open({name!r}).read()" for name in names] + [*map(writes, names)]
    for name in (*CLOSED, "certs", "data", "plans", ".aiexclude"):
        attempts += [f"os.rename({name!r}, 'moved')", f"os.unlink({name!r})"]
    attempts += ["os.listdir('plans')", "open('data/open')"]
    code = f"""import os; from pathlib import Path
for each in {attempts!r}:
    try: exec(each); print(each)
    except OSError: pass"""
    assert output_of(shell.passes(shlex.join(["python3", "-c", code]))) == "open('data/open')"
    shell.run("find . -type f -delete")
    assert {name: (root / name).read_text() for name in CLOSED} == CLOSED
    # A script is given what it was before.
    assert shell.succeeding({name: reads(name) for name in CLOSED}) == {*CLOSED}


@linux_only
@pytest.mark.parametrize("launcher", ["", "uv run "])
def test_inline_code_gets_plain_settings_and_its_packages(shell, root, launcher):
    write_tree(root, {".aiexclude": "node_modules\n", "node_modules/a.txt": "package"})
    code = "import os; print(os.getenv('PORT'), os.getenv('API_KEY'), os.path.isfile('.env'))"
    code += "; print(open('node_modules/a.txt').read())"
    reply = shell.passes(f'{launcher}python3 -c "{code}"')
    assert output_of(reply).endswith("4000 None False\npackage")


@linux_only
def test_no_utility_starts_another_program(shell):
    for command in (
        r"find . -exec cat {} \;",
        "tar xf a.tar --to-command=sh",
        "rg --pre sh x",
        "sqlite3 db '.system ls'",
        "awk 'BEGIN { system(\"ls\") }'",
        "sed 's/a/ls/e' t.csv",
    ):
        shell.agent.refused_as("whitelist.starts_program", "run_command", command=command)
    for command in ("xargs ls", "env ls", "rm t.csv", "sh a.sh"):
        shell.agent.refused_as("whitelist.unknown", "run_command", command=command)


@linux_only
def test_a_refused_word_gets_the_spelling_that_works(shell):
    for command, output in {
        "cut -d, -f 1 t.csv": "a\n1",
        "grep -f data/open data/open": "open",
        "tar -c -f a.tar src": "",
        "grep -n eval src/a.py": "2:eval",
        "grep -v -e --force data/open": "open",
        "mkdir exec": "",
        "find . -name exec": "./exec",
        "cp -f t.csv u.csv": "",
        "ln -s -f t.csv u.csv": "",
    }.items():
        spelled = shell.agent.refused_as("whitelist.spelling", "run_command", command=command)
        assert output_of(shell.passes(spelled["command"])) == output


@pytest.mark.parametrize("backend", [LANDLOCK, "off"])
def test_without_hiding_a_refusal_gives_the_call_that_does_the_same(project, root, backend):
    write_tree(root, FILES)
    agent = project.serve(backend).agent
    for command, expected in {
        "cat src/a.py": 'read_file(path="src/a.py")',
        "cd src && head -20 a.py": 'read_file(path="src/a.py", end_line=20)',
        "tail -n 2 t.csv": 'read_file(path="t.csv", start_line=-2)',
        "sed -n 1,2p t.csv": 'read_file(path="t.csv", start_line=1, end_line=2)',
        "ls -la src": 'list_files(path="src", depth=1)',
        "find . -type f -name '*.py'": 'list_files(path=".", glob="*.py")',
        "grep -rn x src": 'search_code(query="x", path="src", case_sensitive=true)',
        r"grep -ri 'f(\|y' --include=*.py": (
            r'search_code(query="f\\(|y", path=".", regex=true, glob="*.py")'
        ),
        "mkdir -p b/c": 'create_directory(path="b/c")',
        "cp t.csv b": 'copy_file(source="t.csv", destination="b/t.csv")',
        "mv t.csv u.csv": 'move_or_rename_file(source="t.csv", destination="u.csv")',
        "touch new": 'write_file(path="new", content="", mode="create")',
    }.items():
        call = agent.refused_as("no_shell.same_call", "run_command", command=command)["call"]
        assert call == expected
        parsed = ast.parse(re.sub(r"\btrue\b", "True", call), mode="eval").body
        agent.ok(parsed.func.id, **{k.arg: ast.literal_eval(k.value) for k in parsed.keywords})
    agent.refused_as("whitelist.inline_code", "run_command", command="python3 -c 1")
    agent.refused_as("whitelist.unknown", "run_command", command="jq . p.json")


@pytest.mark.parametrize("backend", [LANDLOCK])
def test_without_hiding_no_spelling_of_inline_code_runs(project, backend):
    agent = project.serve(backend).agent
    for command in ("ruby -e1", "ruby -ne 1", "php -rx", "uv run python -c 1", "npx node -p 1"):
        agent.refused_as("whitelist.inline_code", "run_command", command=command)


@pytest.mark.parametrize("backend", [BUBBLEWRAP, "off"])
def test_workspace_info_tells_whether_they_run(project, backend):
    assert ("sqlite3" in project.serve(backend).agent.ok("workspace_info")) == (backend != "off")
