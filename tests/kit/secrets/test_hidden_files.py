import pytest

from tests.harness import git, open_workspace, posix_only, write_tree
from tests.kit.sandbox.probes import every_level

HOMES = """
    prod.env .dev.vars .dev.vars.staging api/.env-local .envs/.local/.django .aws/credentials
    .streamlit/secrets.toml config/master.key terraform.tfvars infra/terraform.tfstate auth.json
    android/key.properties .cargo/credentials.toml serviceAccountKey.json credentials.json .pgpass
    .secrets/keys.py .env~ #.env# client_secret.json id_rsa_deploy
""".split()
SOURCE = """
    src/.env.ts .env.d.ts env.mjs secrets.py src/credentials.ts locales/en/auth.json example.env
    .env.local.example .env.dist org.shop.key/Cart.java org.shop.env/plugin.xml src/.env/index.js
    chart/templates/secrets.yaml id_rsa.pub id_rsa_deploy.pub .env-example .env.tpl
    locales/en/credentials.json
""".split()


def test_the_usual_homes_of_credentials_are_hidden_and_source_is_not(launch, root):
    write_tree(root, dict.fromkeys(HOMES, "KEY=canary\n") | dict.fromkeys(SOURCE, "canary\n"))
    agent = launch()
    for name in HOMES:
        reply = agent.refused("read_file", path=name)
        assert "is hidden" in reply and "canary" not in reply
    for name in SOURCE:
        assert agent.ok("read_file", path=name) == "1|canary"
    found = agent.ok("search_code", query="canary", include_ignored=True)
    assert set(found.split("\n")[1::2]) == set(SOURCE)


def test_a_folder_is_not_hidden_for_ending_like_a_key(agent, root):
    write_tree(root, {"org.shop.key/plugin.xml": "a\n"})
    assert "plugin.xml" in agent.ok("list_files")
    agent.ok("move_or_rename_file", source="org.shop.key", destination="shop")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (".env", True),
        ("a/B.ENV", True),
        (".envs/a/.b", True),
        (".ssh/a.env", False),
        ("a.pem", False),
    ],
)
def test_which_hidden_files_are_dotenv_files(root, environ, name, expected):
    assert open_workspace(root, environ).rules.is_dotenv(name) == expected


@posix_only
def test_the_target_of_a_never_written_link_is_never_written(agent, root):
    write_tree(root, {"scripts/env": "a\n", "scripts/other": "a\n"})
    (root / ".envrc").symlink_to("scripts/env")
    agent.refused_as("path.never_written", "write_file", path="scripts/env", content="b\n")
    agent.ok("write_file", path="scripts/other", content="b\n")


@every_level
@pytest.mark.parametrize("command", ["git add -A", "git add .."])
def test_git_adds_no_hidden_file_that_a_gitignore_includes_again(
    connect, root, environ, backend, command
):
    write_tree(root, {".gitignore": "!.env\n", ".env": "A=1\n", "a": "", "src/b": ""})
    git(root, environ, "init", "-q")
    reply = connect("--sandbox", backend).ok("run_command", command=command, directory="src")
    assert reply.startswith("exit code 0") and "Left out, as hidden: the new file .env" in reply
    assert git(root, environ, "ls-files").split() == [".gitignore", "a", "src/b"]
