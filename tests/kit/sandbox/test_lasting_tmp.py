"""The /tmp that lasts between a project's commands."""

import os
from pathlib import Path

import pytest

from coding_kit.base import limits
from tests.command_support import output_of
from tests.harness import linux_only, write_tree

pytestmark = linux_only


@pytest.fixture
def shell(project):
    return project.serve("bubblewrap")


def test_it_lasts_for_one_project_alone(shell, project, tmp_path):
    name = f"/tmp/{os.urandom(6).hex()}.json"
    shell.script(f"open('{name}', 'w').write('print(42)')")
    for command in (f"cat {name}", "cat /tmp/*.json", f"python3 {name}"):
        assert "42" in output_of(shell.passes(command))
    assert "42" in project.serve("bubblewrap").passes(f"cat {name}")
    shell.agent.refused_as("running.in_tmp", "read_file", path=name)
    for command in (f"git commit -F {name}", "cd /tmp && ls"):
        shell.agent.refused_as("running.in_tmp", "run_command", command=command)
    assert not os.path.exists(name)
    (other := tmp_path / "other").mkdir()
    assert project.serve("bubblewrap", workspace=other).run(f"cat {name}").startswith("exit code 1")


def test_a_secret_that_a_script_leaves_there_is_masked(shell, project):
    key = os.urandom(20).hex()
    project.commit({".env": f"API_KEY={key}\n"})
    shell.script("import shutil; shutil.copy('.env', '/tmp/copy')")
    reply = shell.passes("cat /tmp/copy")
    assert "API_KEY=" in reply and key not in reply


def test_a_link_there_leads_nowhere_on_the_host(shell, home, monkeypatch):
    monkeypatch.setattr(limits, "TMP_BYTES", 10_000)
    write_tree(home, {"private/note": "canary" * 5_000})
    shell.script(f"import os; os.symlink('{home}/private', '/tmp/way')")
    assert "note" not in shell.agent.call("run_command", command="echo /tmp/way/*").text
    monkeypatch.setattr(limits, "TMP_BYTES", 0)
    assert "way" in shell.passes("pwd")
    assert (home / "private/note").exists()


def test_it_is_cut_down_to_its_size_and_cleaned_when_unused(shell, environ, monkeypatch):
    monkeypatch.setattr(limits, "TMP_BYTES", 100_000)
    reply = shell.script("open('/tmp/small', 'w'); open('/tmp/large', 'w').write('x' * 200_000)")
    assert reply.endswith("deleted: large]")
    shell.passes("cat /tmp/small")
    assert shell.run("cat /tmp/large").startswith("exit code 1")
    (share,) = Path(environ["MCP_STATE_DIR"], "tmp").iterdir()
    os.utime(share, (0, 0))
    assert shell.run("cat /tmp/small").startswith("exit code 1")
