"""Move something in a small project, and see what changed."""

from tests import trees
from tests.harness import write_tree


def files_of(root):
    return {name: content for name, (_, content) in trees.snapshot(root).items()}


def move(agent, source, destination, **options):
    options = {"update_imports": True} | options
    return agent.ok("move_or_rename_file", source=source, destination=destination, **options)


def changed_by(agent, root, files, source, destination):
    """The new text of each file that differs, by its new name. Undo is checked on the way."""
    write_tree(root, files)
    before = files_of(root)
    move(agent, source, destination)
    changed = {}
    for name, data in files_of(root).items():
        is_moved = f"{name}/".startswith(destination + "/")
        if data is not None and data != before.get(
            source + name[len(destination) :] if is_moved else name
        ):
            changed[name] = data.decode()
    agent.ok("undo_patch")
    assert files_of(root) == before
    return changed
