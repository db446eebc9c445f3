"""Fake keys are built from pieces, so that no scanner takes this file for a leak."""

import base64
import json
import random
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


@pytest.mark.parametrize("padding", [0, 160])
def test_no_part_of_a_secret_in_a_refused_command_is_stored(connect, root, environ, padding):
    agent = connect("--sandbox", "off")
    agent.refused("run_command", command=f"npm example-subcommand-{'x' * padding}/?key={TOKEN}")
    agent.refused("run_command", command=f"npm example-subcommand --api-key-of-mine={TOKEN}")
    activity = open_parts(root, environ).activity
    until(lambda: len(activity.latest()) == 2)
    stored = filter(Path.is_file, Path(environ["MCP_STATE_DIR"]).rglob("*"))
    assert [file.name for file in stored if TOKEN[:14].encode() in file.read_bytes()] == []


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


@pytest.mark.parametrize(
    ("name", "content", "secret"),
    [
        (".my.cnf", "[client]\npassword={}\n", "correcthorsebattery"),
        (".streamlit/secrets.toml", 'password = "{}"\n', "purple monkey 42"),
        ("terraform.tfvars", 'db_password = "{}"\n', "Rx7(p;2,!mZ"),
        (".pgpass", "a:5432:*:app:{}\nb:*:*:app:postgres\n", "kX9#mP2$vL7q"),
        (".env.json", '{{\n  "DB_PASSWORD": "{}"\n}}', "Orchid2024!x"),
        (".env", "# DB_PASSWORD = {}\n", "Rose2024!x"),
        (".env", "set DB_PASSWORD={}\n", "Daisy2024!x"),
        (".env", 'DB="Server=db;Password={};"\n', "Ab1,cd&Ef2gh9"),
        (".env", "DB=postgres://app:{}@db/app\n", "kT9x/3xPz+9A"),
        (".env", "A_KEY={}\n" + "B=1\r\n".encode("utf-16-le").decode(), "tulip-4711"),
        ("appsettings.json", '{{"Default": "Server=db;Password={};"}}', "Str0ngPassw0rd!"),
        ("secrets.yaml", "wifi_password: {}\n", "correcthorsebattery"),
    ],
)
def test_a_password_is_masked_in_the_format_that_its_file_has(agent, root, name, content, secret):
    write_tree(root, {name: content.format(secret), "app.log": f"sent <{secret}>"})
    assert MASK.sub("■", agent.ok("read_file", path="app.log")) == "1|sent <■>"


def test_a_password_is_masked_as_json_and_python_print_it(agent, root):
    secret = "Grün\\4711x"
    write_tree(root, {".env": f"PASSWORD={secret}", "app.log": f"{json.dumps(secret)} {secret!r}"})
    assert MASK.sub("■", agent.ok("read_file", path="app.log")) == "1|\"■\" '■'"


def test_defaults_labels_and_words_in_doubt_stay_in_the_source(agent, root):
    template = "JWT_SECRET=supersecret\nDB_PASSWORD=changeme123\n"
    source = 'supersecret changeme123 a.b:c "Passwort:" Uint8Array your-anthropic-api-key'
    files = {
        ".env.example": template,
        ".env": template + "THING=a.b:c\nOTHER_KEY=your-anthropic-api-key\n",
        "secrets.ts": "let key: Uint8Array;\n",
        "locales/de/auth.json": '{"password": "Passwort:"}',
    }
    write_tree(root, files | {"a.txt": source, "b.txt": "THING=a.b:c"})
    assert agent.ok("read_file", path="a.txt") == f"1|{source}"
    assert MASK.sub("■", agent.ok("read_file", path="b.txt")) == "1|THING=■"
    assert "Plain keys: JWT_SECRET, DB_PASSWORD." in agent.refused("read_file", path=".env")


def test_a_part_of_a_file_shows_no_part_of_a_key(agent, root):
    body = base64.encodebytes(random.Random(1).randbytes(300)).decode()
    write_tree(root, {"deploy": "-----BEGIN PRIVATE" + f" KEY-----\n{body}", "a": TOKEN})
    reply = agent.ok("read_file", path="deploy", start_line=3, end_line=4)
    assert MASK.sub("■", reply).startswith("3|■\n4|■\n")
    assert MASK.sub("■", agent.ok("read_file", path="a", start_column=9)) == "1|■"


@pytest.mark.parametrize("command", ["git commit -am b", "git add -A", "git commit -m b 配置.txt"])
def test_a_secret_that_a_command_copied_is_not_recorded(connect, root, environ, command):
    write_tree(root, {"配置.txt": "a\n"})
    commit(root, environ)
    write_tree(root, {".env": DOTENV, "配置.txt": f"sent {KEY}\n".encode("utf-16")})
    agent = connect("--sandbox", "off")
    assert "record a secret in 配置.txt (API_KEY)" in agent.refused("run_command", command=command)
    write_tree(root, {"配置.txt": "b\n"})
    assert agent.ok("run_command", command=command).startswith("exit code 0")


def test_a_new_key_is_committed_only_with_the_owners_yes(launch, root, environ):
    old = "ghp" + "_" + "z9Y8x7W6v5" * 4
    write_tree(root, {"old.txt": old, "a.txt": "a"})
    commit(root, environ)
    (root / "old.txt").rename(root / "moved.txt")
    write_tree(root, {".env": "DB_PASSWORD=password123", "a.txt": "password123", "key.json": TOKEN})
    agent = launch("--sandbox", "off")
    reply = agent.ok("run_command", command="git add a.txt moved.txt", then=["git commit -m b"])
    assert reply.startswith("exit code 0")
    git(root, environ, "add", "key.json")
    write_tree(root, {"key.json": "{}"})
    reply = agent.refused("run_command", command="git commit -m c")
    assert "key.json (GitHub token)" in reply and "allow show ./key.json --to-tools" in reply
    write_config(environ, "show = ['./key.json']")
    assert agent.ok("run_command", command="git commit -m c").startswith("exit code 0")
