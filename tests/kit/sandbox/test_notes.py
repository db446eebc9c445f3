"""What a reply says about never-written paths, and about why a command failed."""

import shutil
import socket

import pytest

from tests.harness import linux_only, write_tree
from tests.kit.sandbox.probes import BUBBLEWRAP, LANDLOCK, confined, every_level


@every_level
def test_creating_a_never_written_path_is_reported(project, backend, root):
    shell = project.serve(backend)
    assert "Warning" not in shell.script("open('plain', 'w')")
    reply = shell.script("""
        import os
        for name in ("a/b/.VSCode/tasks.json", ".claude/x/settings.json", "lib/.git/config"):
            os.makedirs(os.path.dirname(name))
            open(name, "w").write("[alias]")
    """)
    assert ".claude (created), a/b/.VSCode/tasks.json (created), lib/.git/config (cr" in reply
    assert "Warning" not in shell.script("pass")


@pytest.mark.parametrize("backend", [LANDLOCK, "off"])
def test_where_they_are_writable_changed_hooks_and_settings_are_reported(project, backend, root):
    project.commit({".envrc": "old", ".mcp.json": "", "hooks/a": ""})
    project.commit({"a": ""}, at=root / "lib")
    project.git("config", "core.hooksPath", "hooks")
    reply = project.serve(backend).script("""
        import os
        before = os.stat(".envrc")
        for name in ".git/hooks/pre-push .git/config lib/.git/config hooks/a".split():
            open(name, "a").write("#")
        open(".envrc", "a").write("new")
        os.utime(".envrc", ns=(before.st_atime_ns, before.st_mtime_ns))
        os.unlink(".mcp.json")
    """)
    assert (
        ".envrc (changed), .git/config (changed), .git/hooks/pre-push (created), "
        ".mcp.json (deleted), hooks/a (changed), lib/.git/config (changed)"
    ) in reply


@pytest.mark.parametrize("backend", [BUBBLEWRAP, "off"])
def test_making_the_servers_config_file_is_reported(project, backend, root, environ):
    environ["MCP_CONFIG"] = str(root / "own.toml")
    (root / "own.toml").touch()
    shell = project.serve(backend)
    (root / "own.toml").unlink()
    assert "own.toml (created)" in shell.script("open('own.toml', 'w')")


@linux_only
def test_a_masked_env_file_is_named_only_when_it_may_be_the_cause(project, root):
    write_tree(root, {".env": "DATABASE_URL=x"})
    shell = project.serve("bubblewrap")
    reply = shell.script("import os\nos.environ['DATABASE_URL']")
    assert "hides .env" in reply
    assert reply.endswith("allow show ./.env`]")
    assert "Likely cause" not in shell.script("assert 1 == 2")
    assert "Likely cause" not in shell.script("open('missing.txt')")
    assert "Likely cause" not in shell.script("print('.env: Permission denied')")


@confined
def test_a_failed_look_up_names_the_network_flag(project, backend):
    source = "raise SystemExit('Temporary failure in name resolution')"
    assert "--network" in project.serve(backend).script(source)
    assert "Likely cause" not in project.serve(backend, "--network").script(source)


@confined
def test_a_blocked_loopback_is_named(project, backend):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"import socket\nsocket.create_connection({listener.getsockname()})"
        reply = project.serve(backend).script(source)
    assert ("allow port " if backend == "bubblewrap" else "apt install bubblewrap") in reply


@confined
def test_a_path_outside_is_named_with_its_grant(project, backend, home):
    write_tree(home, {"data/a b.csv": "", ".pyenv/version": ""})
    shell = project.serve(backend)
    reply = shell.script(f"open({str(home / 'data/a b.csv')!r})")
    assert "~/data/a b.csv is outside the sandbox" in reply
    assert "cannot write ~/.pyenv/version" in shell.script(f"open('{home}/.pyenv/version', 'w')")


@linux_only
def test_a_read_only_path_is_named(project):
    project.commit({".envrc": "", "app/.envrc": ""})
    shell = project.serve("bubblewrap")
    assert ".envrc is never written" in shell.script("open('.envrc', 'w')")
    assert "app holds a hidden or never-written" in shell.script("import os; os.rename('app', 'b')")


@linux_only
def test_a_web_apps_routes_are_not_taken_for_folders(project):
    output = "Forbidden (Permission denied): /admin/users/\nNot Found: /home"
    assert "Likely cause" not in project.serve("bubblewrap").script(f"raise SystemExit({output!r})")


@confined
def test_an_interpreter_outside_the_sandbox_is_named(project, backend, root, home):
    write_tree(root, {".venv/pyvenv.cfg": "", ".venv/bin/pytest": f"#!{root}/.venv/bin/python\n"})
    (root / ".venv/bin/pytest").chmod(0o755)
    (home / "odd").mkdir()
    (root / ".venv/bin/python").symlink_to(shutil.copy("/bin/sh", home / "odd/python"))
    reply = project.serve(backend).run("pytest")
    assert "pytest needs ~/odd/python" in reply and "allow read ~/odd`" in reply
    project.serve(backend, config="[grants]\nread = ['~/odd']").passes("pytest")
