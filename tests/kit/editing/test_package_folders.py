"""Folders of packages, with their authors' certificates, keys and settings."""

import pytest

from tests.harness import open_parts, write_tree

PACKAGES = {
    "app/.venv/lib/python3.12/site-packages/pip/_vendor/certifi/cacert.pem": "CANARY",
    "app/node_modules/a/test/server.key": "CANARY",
    "app/node_modules/a/.npmrc": "CANARY",
    "app/node_modules/a/.env": "TOKEN=CANARY-a8Kq2LzP0x",
    "app/node_modules/@b/c/.vscode/settings.json": "{}",
    "app/node_modules/.pnpm/d@1/node_modules/d/.idea/d.iml": "",
    "app/vendor/composer/ca-bundle/res/cacert.pem": "CANARY",
}


def files_in(root):
    files = filter(lambda path: path.is_file(), root.rglob("*"))
    return {path.relative_to(root).as_posix(): path.read_text() for path in files}


@pytest.mark.parametrize("folder", ["app/.venv", "app/node_modules", "app/node_modules/a", "app"])
def test_they_are_deleted_unseen_and_come_back(folder, root, environ, agent):
    write_tree(root, PACKAGES)
    agent.ok("delete_directory", path=folder)
    assert not (root / folder).exists()
    journal = open_parts(root, environ).journal
    assert "CANARY" not in repr([*journal.differences()])
    journal.close()
    agent.ok("undo_patch")
    assert files_in(root) == PACKAGES


@pytest.mark.parametrize("tool", ["move_or_rename_file", "copy_file"])
def test_they_go_with_their_folder_and_stay_hidden(tool, root, agent):
    write_tree(root, PACKAGES)
    agent.ok(tool, source="app", destination="web")
    assert files_in(root / "web") == {name[4:]: text for name, text in PACKAGES.items()}
    agent.refused_as("path.hidden", "read_file", path="web/node_modules/a/.npmrc")
    agent.ok("undo_patch")
    assert files_in(root) == PACKAGES


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("app/.venv/prod.pem", ""),
        ("app/.venv/keys/prod.pem", ""),
        ("app/node_modules/.npmrc", ""),
        ("app/vendor/acme/licence.key", ""),
        ("app/node_modules/fork/.git/HEAD", ""),
        ("app/node_modules/a/mine", 'hide = ["mine"]'),
        ("app/node_modules/a/mine", 'protect = ["mine"]'),
    ],
)
def test_what_is_the_owners_still_keeps_its_folder(name, config, root, connect):
    write_tree(root, PACKAGES | {name: "mine"})
    refusal = connect(config=config).refused("delete_directory", path="app")
    assert any(name.startswith(fields.get("name", "?")) for fields in refusal.kinds.values())
    assert files_in(root) == PACKAGES | {name: "mine"}


@pytest.mark.parametrize("tool", ["move_or_rename_file", "copy_file"])
def test_no_file_leaves_its_package_or_the_name_that_hides_it(tool, root, agent):
    files = PACKAGES | {"node_modules/a/.aws/credentials": "CANARY"}
    write_tree(root, files)
    agent.refused(tool, source="app/node_modules/@b/c", destination="c")
    agent.refused(tool, source="node_modules/a/.aws", destination="node_modules/a/open")
    assert files_in(root) == files
