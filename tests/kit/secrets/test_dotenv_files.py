import json

import pytest

from coding_kit.sandbox import seatbelt
from coding_kit.sandbox.backend_choice import Choice
from mcp_coding_agent import MACOS
from tests.command_support import job_in, output_of, script
from tests.harness import linux_only, need, open_parts, posix_only, write_config, write_tree
from tests.kit.sandbox.launches import launch_of
from tests.kit.sandbox.test_seatbelt import allows

KEY = "q7Zr2Lm9Xw4Tb8Kd3Vn6Hs1Jc5Gf0Yp8"
DOTENV = f"""\
# Ask Sam for {KEY}
VITE_API_URL=/api
export PORT=4000 # not {KEY}
API_KEY={KEY}
DATABASE_URL=postgres://app:app@localhost/app
SIGNED="${{API_KEY}}/a"
"""
PLAIN = "VITE_API_URL=/api\nexport PORT=4000\n"
# Backwards, so that no mask could hide a leak from the test.
SHOW = "print(open({!r}).read()[::-1].strip())"


@pytest.fixture
def confined(launch):
    need("bwrap")
    return launch("--sandbox", "bubblewrap")


def seen(agent, root, name):
    reply = agent.ok("run_command", command=script(root, SHOW.format(str(name))))
    return output_of(reply)[::-1].strip() + "\n"


@linux_only
def test_a_build_gets_the_plain_settings_and_the_reply_names_the_rest(confined, root):
    need("npm")
    build = "console.log(JSON.stringify(require('util').parseEnv(fs.readFileSync('.env', 'utf8'))))"
    package = {"scripts": {"build": "node build.js"}}
    files = {"build.js": f"const fs = require('fs'); {build}", "package.json": json.dumps(package)}
    write_tree(root, {".env": DOTENV, **files})
    reply = confined.ok("run_command", command="npm run -s build")
    assert json.loads(output_of(reply)) == {"VITE_API_URL": "/api", "PORT": "4000"}
    assert "[Commands run without the secrets of .env: API_KEY, DATABASE_URL, SIGNED. " in reply
    assert "allow show ./.env`]" in reply
    assert seen(confined, root, ".env") == PLAIN
    assert (root / ".env").read_text() == DOTENV


@linux_only
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_gives_the_same(connect, root, encoding):
    need("bwrap")
    write_tree(root, {"api/prod.env": DOTENV.replace("\n", "\r\n").encode(encoding)})
    assert seen(connect("--sandbox", "bubblewrap"), root, "api/prod.env") == PLAIN


@linux_only
def test_a_link_gets_the_plain_settings_of_a_dotenv_file_alone(connect, root):
    need("bwrap")
    write_tree(root, {"config/dev": DOTENV, ".npmrc": "PORT=canary\n"})
    (root / ".env").symlink_to("config/dev")
    (root / "a.env").symlink_to(".npmrc")
    agent = connect("--sandbox", "bubblewrap")
    assert [seen(agent, root, name) for name in (".env", "a.env")] == [PLAIN, "\n"]
    assert "PORT" not in agent.refused("read_file", path="a.env")
    assert "hidden" in agent.refused("write_file", path="a.env", content="A=1", mode="append")


def test_the_refusal_to_read_one_lists_its_keys(launch, root):
    write_tree(root, {".env": DOTENV})
    assert launch().refused("read_file", path=".env") == (
        ".env is hidden because it may hold secrets. Plain keys: VITE_API_URL, PORT. Secret keys: "
        'API_KEY, DATABASE_URL, SIGNED. write_file with mode="append" adds a key. '
        "The owner can allow it: `mcp-coding-agent allow show ./.env --to-tools`"
    )


@pytest.mark.parametrize("closed_by", ["hide", ".aiexclude"])
def test_one_that_the_owner_closes_gives_no_key_and_takes_none(connect, root, closed_by):
    write_tree(root, {".env": DOTENV, closed_by: ".env"})
    agent = connect(config="hide = ['.env']" * (closed_by == "hide"))
    assert "PORT" not in agent.refused("read_file", path=".env")
    assert "PORT" not in agent.refused("write_file", path=".env", content="A=1")
    agent.refused("write_file", path=".env", content="A=1", mode="append")
    assert (root / ".env").read_text() == DOTENV


def test_a_model_creates_one_with_its_batch_and_can_correct_it(launch, root):
    agent = launch()
    files = [{"path": "app.py", "content": "a = 1\n"}, {"path": ".env", "content": "PORT=1\n"}]
    agent.ok("write_file", files=files)
    agent.ok("write_file", path=".env", content="DEBUG=1\n", mode="append")
    assert (root / ".env").read_text() == "PORT=1\nDEBUG=1\n"
    agent.ok("write_file", path=".env", content="PORT=2\n")
    write_tree(root, {".env": f"PORT=2\nAPI_KEY={KEY}\n"})
    assert "would lose its values" in agent.refused("write_file", path=".env", content="PORT=3\n")


def test_a_model_adds_a_key_and_changes_no_value(launch, root):
    old = DOTENV.replace("\n", "\r\n").strip().encode()
    write_tree(root, {".env": old, "open.env": 'A="tulip\n'})
    agent = launch()
    replies = [
        agent.refused("write_file", path=".env", content="A=1\n"),
        agent.refused("write_file", path=".env", content="A=1\n", mode="create"),
        agent.refused("write_file", path=".env", content="A=1\nexport PORT = 1\n", mode="append"),
        agent.refused("write_file", path="open.env", content='B=1"\n', mode="append"),
        agent.refused("patch_file", path=".env", search="4000", replace="1"),
        agent.refused("delete_file", path=".env"),
        agent.ok("write_file", path=".env", content="A=1\nB=2\n", mode="append"),
    ]
    assert [reply for reply in replies if "4000" in reply or "/api" in reply] == []
    assert (root / ".env").read_bytes() == old + b"\r\nA=1\r\nB=2\r\n"


def test_a_model_undoes_its_own_keys_and_nothing_of_the_owners(agent, root):
    write_tree(root, {".env": DOTENV})
    agent.ok("write_file", path="api/.env", content="A=1\n")
    agent.ok("write_file", path=".env", content="A=1\n", mode="append")
    for _ in range(2):
        agent.ok("undo_patch")
    assert [path.name for path in root.iterdir()] == [".env"]
    assert (root / ".env").read_text() == DOTENV
    agent.ok("write_file", path="a.env", content="A=1\n")
    write_tree(root, {"a.env": f"A=1\nAPI_KEY={KEY}\n"})
    assert "hidden" in agent.call("undo_patch").text
    assert KEY in (root / "a.env").read_text()


def test_one_with_no_secret_can_be_deleted_and_brought_back(agent, root):
    write_tree(root, {".next/standalone/.env": PLAIN, "api/.env": DOTENV, "a.env": PLAIN})
    agent.ok("delete_directory", path=".next")
    agent.ok("delete_file", path="a.env")
    assert "hidden" in agent.refused("delete_directory", path="api")
    agent.ok("undo_patch", change="c1", and_later=True)
    assert [(root / n).read_text() for n in (".next/standalone/.env", "a.env")] == [PLAIN] * 2


@linux_only
def test_adding_a_key_shows_a_running_job_no_secret(confined, root):
    write_tree(root, {".env": DOTENV})
    source = """
        import os, time
        print("up")
        while not os.path.exists("go"): time.sleep(0.02)
        print(open(".env").read()[::-1].strip())
    """
    job = job_in(confined.ok("run_command", command=script(root, source), until="up"))
    confined.ok("write_file", path=".env", content="A=1\n", mode="append")
    confined.ok("undo_patch")
    (root / "go").touch()
    assert output_of(confined.ok("wait_command", job=job))[::-1] + "\n" == PLAIN


@linux_only
def test_what_the_model_wrote_reaches_commands_until_the_owner_changes_it(connect, root):
    need("bwrap")
    own = "SECRET_KEY=dev-4711\nDATABASE_URL=postgres://app:app@localhost/app\n"
    write_tree(root, {".env.example": own})
    connect().ok("copy_file", source=".env.example", destination=".env")
    agent = connect("--sandbox", "bubblewrap")
    assert seen(agent, root, ".env") == own
    write_tree(root, {".env": own.replace("dev-4711", KEY)})
    agent.ok("write_file", path=".env", content="VITE_A=${SECRET_KEY}\n", mode="append")
    assert seen(agent, root, ".env") == own.split("\n")[1] + "\n"
    agent.refused_as("moving.onto_file", "copy_file", source=".env.example", destination=".env")


@linux_only
def test_a_job_that_began_before_a_grant_or_a_new_key_is_said_to_need_a_restart(
    confined, root, environ
):
    write_tree(root, {".env": DOTENV})
    command = script(root, "import time; print('up'); time.sleep(600)", "dev.py")
    first = job_in(confined.ok("run_command", command=command, until="up"))
    assert "restart" not in confined.ok("list_files")
    reply = confined.ok("write_file", path=".env", content="A=1\n", mode="append")
    assert f"[Job {first} started before a change to .env, and needs a restart" in reply
    second = job_in(confined.ok("run_command", command=command, until="up"))
    write_config(environ, "[grants]\nshow = ['./.env']")
    note = f"[Job {second} started before the owner's latest grant, and needs a restart to get it]"
    assert confined.ok("list_files").endswith(note)
    assert "restart" not in confined.ok("list_files")
    assert KEY in seen(confined, root, ".env")


BUILD = """
    import os, shutil
    copy = ".next/standalone/.env"
    print("old:", os.path.exists(copy) and open(copy).read()[::-1])
    shutil.rmtree(".next") if os.path.exists(".next") else None
    os.makedirs(".next/standalone")
    shutil.copy(".env", copy)
"""


@linux_only
def test_a_build_clears_the_dotenv_file_that_an_earlier_one_copied(confined, root):
    files = {".env": DOTENV, ".gitignore": ".next\n", "package.json": "{}", "test.py": "pass"}
    write_tree(root, files | {".next/standalone/.env": DOTENV})
    copy = root / ".next/standalone/.env"
    assert seen(confined, root, copy.relative_to(root)) == PLAIN
    assert confined.ok("run_command", command="python3 test.py").startswith("exit code 0")
    assert copy.read_text() == DOTENV
    for _ in range(2):
        reply = confined.ok("run_command", command=script(root, BUILD, "build.py"))
        assert reply.startswith("exit code 0") and KEY[::-1] not in reply
        assert copy.read_text() == PLAIN


@pytest.fixture
def on_a_mac(root, environ, monkeypatch):
    monkeypatch.setattr(
        "coding_kit.sandbox.sandbox.choose", lambda *_: Choice(seatbelt.Seatbelt(MACOS))
    )

    def prepare(cwd=root):
        sandbox = open_parts(root, environ).sandbox
        with launch_of(sandbox, ["/usr/bin/true"], cwd, {"PATH": ""}) as launch:
            return launch

    return prepare


@posix_only
def test_on_macos_the_plain_settings_are_variables(on_a_mac, root):
    more = "NODE_ENV=development\nDYLD_X=1\nPATH=/a\nHOST=a\nURL=http://${HOST}/b\n"
    write_tree(root, {".env": DOTENV + more, ".env.local": "PORT=4001\n", "api/.env": "A=1\n"})
    launch = on_a_mac()
    given = {name: launch.policy.env.get(name) for name in "VITE_API_URL PORT URL PATH".split()}
    assert given == {"VITE_API_URL": "/api", "PORT": "4001", "URL": "http://a/b", "PATH": ""}
    assert (
        not {"A", "API_KEY", "DATABASE_URL", "SIGNED", "NODE_ENV", "DYLD_X"}
        & launch.policy.env.keys()
    )
    profile = launch.argv[2]
    assert not allows(profile, "file-read-metadata", root / ".env")
    assert allows(profile, "file-read-data", root / "api/.env")
    assert not allows(profile, "file-write-data", root / "api/.env")


@posix_only
def test_on_macos_no_variable_outranks_the_file_of_another_mode_or_folder(on_a_mac, root):
    write_tree(root, {".env": DOTENV, ".env.production": "VITE_API_URL=/v2\n"})
    write_tree(root, {"api/.env": f"PORT=5000\nA_KEY={KEY}\n"})
    launch = on_a_mac()
    assert not {"VITE_API_URL", "PORT"} & launch.policy.env.keys()
    assert (
        "VITE_API_URL (/api in .env, /v2 in .env.production), PORT (4000 in"
        in launch.policy.notes[0]
    )
    assert on_a_mac(root / "api").policy.env["PORT"] == "5000"
    (root / ".env").unlink()
    assert (
        "PORT" not in (launch := on_a_mac()).policy.env
        and "PORT (5000 in api/.env)" in launch.policy.notes[0]
    )


def test_only_a_file_that_the_model_alone_wrote_can_be_patched(agent, root):
    agent.ok("write_file", path=".env", content="TITLE=a\nPORT=1\n")
    for old, new in ("ab", "bc"):
        agent.ok("patch_file", path=".env", search=f"TITLE={old}", replace=f"TITLE={new}")
    agent.ok("undo_patch")
    assert (root / ".env").read_text() == "TITLE=b\nPORT=1\n"
    owners = "TITLE=b\nPORT=1\nPIN_SECRET=4711\n"
    (root / ".env").write_text(owners)
    edits = [
        {"search": text, "replace": "x"} for text in ("PORT=1", "PIN_SECRET=47", "PIN_SECRET=9", "")
    ]
    replies = {
        agent.refused("patch_file", path=".env", dry_run=dry, **edit)
        for edit in edits
        for dry in (True, False)
    }
    assert len(replies) == 1 and "4711" not in replies.pop()
    assert (root / ".env").read_text() == owners


def test_a_missing_package_repository_or_test_is_not_blamed_on_the_file(agent, root):
    write_tree(
        root,
        {
            ".env": "API_KEY=sk-live-0123456789abcdef\n",
            "a.py": "import sys\nsys.exit(\"Cannot find package 'dotenv'\")\n",
        },
    )
    for command in ("python3 a.py", "git log", "python3 -m unittest test_missing", "pytest a/b.py"):
        reply = agent.ok("run_command", command=command)
        assert not reply.startswith("exit code 0") and "Likely cause" not in reply
