"""Fake keys are built from pieces, so that no scanner takes this file for a leak."""

from pathlib import Path

import pytest

from coding_kit.base.masking import MASK
from tests.command_support import script
from tests.harness import git, open_parts, until, write_config, write_tree
from tests.kit.sandbox.probes import every_level

KEY, OTHER = "q7Zr2Lm9Xw4Tb8Kd3Vn6Hs1Jc5Gf0Yp8", "Bt5Wq1Ne8Rz3Lx7Ca2Mk9Du4"
TOKEN = "ghp" + "_" + "a1B2c3D4e5" * 4
DOTENV = f"API_KEY={KEY}\nDB_PASSWORD=postgres\n# OLD_KEY={OTHER}\n"


def commit(root, environ):
    for arguments in (["init", "-q"], ["add", "-f", "."], ["commit", "-qm", "start"]):
        git(root, environ, *arguments)


@every_level
def test_a_test_that_prints_a_tracked_dotenv_shows_no_key(launch, root, environ, backend):
    write_tree(root, {".env": DOTENV})
    commit(root, environ)
    agent = launch("--sandbox", backend)
    reply = agent.ok("run_command", command=script(root, "print(open('.env').read())"))
    shown = MASK.sub("■", reply)
    assert "API_KEY=■\nDB_PASSWORD=postgres\n# OLD_KEY=■" in shown
    assert "[hidden API_KEY #" in reply
    for arguments in ({"offset": 12}, {"offset": 0}):
        assert KEY[-12:] not in agent.ok("wait_command", job="j1", **arguments)


def test_with_no_sandbox_every_kind_of_hidden_file_is_masked(launch, root, environ):
    files = {
        ".env": "API_KEY=tulip-4711\nDB_URL=postgres://app:anchor-0815@db/app",
        "deep/er/.dev.vars": f'ANYTHING="{OTHER}"',
        ".npmrc": "//registry.example.test/:_authToken=river-1234",
        "config/master.key": "0f3a9c5e7b1d2468",
        "credentials.json": '{"client_secret": "copper-2468", "project": "shop"}',
        ".yarnrc.yml": "npmAuthToken: window-1357",
    }
    write_tree(root, files)
    write_tree(Path(environ["HOME"]), {".aws/credentials": "aws_secret_access_key = ladder-9753"})
    source = f"""
        import os
        for name in {[*files, "~/.aws/credentials"]}: print(open(os.path.expanduser(name)).read())
    """
    reply = launch("--sandbox", "off").ok("run_command", command=script(root, source))
    assert MASK.sub("■", reply).split("\n")[1:-1] == [
        "API_KEY=■",
        "DB_URL=postgres://app:■@db/app",
        'ANYTHING="■"',
        "//registry.example.test/:_authToken=■",
        "■",
        '{"client_secret": "■", "project": "shop"}',
        "npmAuthToken: ■",
        "aws_secret_access_key = ■",
    ]


def test_reads_searches_diffs_refusals_and_the_activity_are_masked(connect, root, environ):
    long_line = "x" * 300 + f" {TOKEN} " + "y" * 50 + " needle " + "z" * 300
    write_tree(root, {".env": DOTENV, "app.log": f"sent {KEY}\nend\n", "a.js": long_line})
    agent = connect()
    replies = [
        agent.ok("read_file", path="app.log"),
        agent.ok("read_file", path="app.log", start_column=12),
        agent.ok("search_code", query="sent"),
        agent.ok("search_code", query="needle"),
        agent.refused("patch_file", path="app.log", search=f"sent {KEY[:-1]}!\nend", replace="a"),
        agent.ok("patch_file", path="app.log", search="end", replace="stop"),
        agent.refused("run_command", command=f"frob {TOKEN} {KEY}"),
    ]
    assert [each for each in replies if KEY[-12:] in each or TOKEN[-12:] in each] == []
    assert [reply for reply in replies[:-1] if not MASK.search(reply)] == []
    activity = open_parts(root, environ).activity
    until(lambda: len(activity.latest()) == len(replies))
    assert MASK.sub("■", activity.latest()[0].target) == "frob ■ ■"


def test_a_secret_is_masked_from_when_it_is_saved_until_the_owner_shows_it(agent, root, environ):
    write_tree(root, {"app.log": f"{KEY} {OTHER}"})
    assert KEY in agent.ok("read_file", path="app.log")
    write_tree(root, {"api/.env": f"A_KEY={KEY}"})
    assert MASK.sub("■", agent.ok("read_file", path="app.log")) == f"1|■ {OTHER}"
    write_tree(root, {"api/.env": f"A_KEY={OTHER}"})
    assert MASK.sub("■", agent.ok("read_file", path="app.log")) == "1|■ ■"
    write_config(environ, "show = ['.env']")
    assert agent.ok("read_file", path="app.log") == f"1|{KEY} {OTHER}"


def test_a_mask_stands_for_its_secret_in_its_own_file_and_is_never_written(launch, root):
    write_tree(root, {"a.py": f'TOKEN = "{TOKEN}"\n'})
    agent = launch()
    (mask,) = MASK.findall(agent.ok("read_file", path="a.py"))
    agent.ok("write_file", path="a.py", content=f'# Ours\nTOKEN = "{mask}"\n')
    assert (root / "a.py").read_text() == f'# Ours\nTOKEN = "{TOKEN}"\n'
    for tool, arguments in [
        ("write_file", {"path": "b.py", "content": mask}),
        ("write_file", {"path": "a.py", "content": "[hidden API_KEY #0000]", "mode": "append"}),
        ("patch_file", {"path": "a.py", "search": "Ours", "replace": "[hidden X #12ab]"}),
        ("run_command", {"command": f"pytest -k '{mask}'"}),
    ]:
        assert "mask" in agent.refused(tool, **arguments)
    agent.ok("write_file", path=".env", content=f"TOKEN={mask}\n")
    agent.ok("patch_file", path="a.py", search=f'"{mask}"', replace='os.environ["TOKEN"]')
    assert (root / ".env").read_text() == f"TOKEN={TOKEN}\n"
    assert (root / "a.py").read_text() == '# Ours\nTOKEN = os.environ["TOKEN"]\n'
    assert sorted(path.name for path in root.iterdir()) == [".env", "a.py"]
    assert "Secret keys: TOKEN." in agent.refused("read_file", path=".env")


def test_a_hidden_value_cannot_become_a_plain_setting(agent, root):
    write_tree(root, {".env": DOTENV, "app.log": KEY})
    (mask,) = MASK.findall(agent.ok("read_file", path="app.log"))
    reply = agent.refused("write_file", path=".env.local", content=f"VITE_A={mask}")
    assert "would count as a plain setting" in reply


@pytest.mark.parametrize("commands", [["git commit -am b"], ["git add -A", "git commit -m b"]])
def test_a_secret_that_a_command_copied_is_not_committed(launch, root, environ, commands):
    write_tree(root, {"my snap.txt": "a\n"})
    commit(root, environ)
    write_tree(root, {".env": DOTENV, "my snap.txt": f"sent {KEY}\n"})
    agent = launch("--sandbox", "off")
    reply = agent.call("run_command", command=commands[0], then=commands[1:]).text
    assert "would record a hidden value in my snap.txt (API_KEY)" in reply
    write_tree(root, {"my snap.txt": "b\n"})
    reply = agent.ok("run_command", command="git add -A", then=["git commit -m b"])
    assert reply.startswith("exit code 0")
    assert KEY not in git(root, environ, "log", "-p", "--all")
