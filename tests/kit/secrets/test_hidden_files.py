import pytest

from tests.harness import open_workspace, write_tree

HOMES = """
    prod.env .dev.vars .dev.vars.staging api/.env-local .envs/.local/.django .aws/credentials
    .streamlit/secrets.toml config/master.key terraform.tfvars infra/terraform.tfstate auth.json
    android/key.properties .cargo/credentials.toml serviceAccountKey.json credentials.json .pgpass
    .secrets/keys.py
""".split()
SOURCE = """
    src/.env.ts .env.d.ts env.mjs secrets.py src/credentials.ts locales/en/auth.json example.env
    .env.local.example .env.dist org.shop.key/Cart.java org.shop.env/plugin.xml src/.env/index.js
    chart/templates/secrets.yaml id_rsa.pub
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
