"""Have the system vouch for a tree's stamps, where it can do so without delay: on Linux."""

import sys
from collections.abc import Generator, Sequence

from coding_kit.workspace.project import Folder

# Fewer names are checked in a millisecond.
_FEWEST_NAMES = 300
_STEP_NAMES = 1_000


def renew(folder: Folder, files: Sequence[str]) -> Generator[None, None, bool]:
    """Watch these files and all listed folders, in short steps. Gives whether they are watched."""
    tree = folder.tree
    yield
    if sys.platform == "linux":
        from coding_kit.workspace.watch_linux import Watch, most_names

        if tree.watched():
            return True
        # Its watches are given back before more are taken.
        tree.watched, folders = dict, sorted(tree.folders(), key=lambda name: (name != ".", name))
        if len(folders) + len(files) < _FEWEST_NAMES:
            return True
        if len(folders) + len(files) > most_names(folder.root):
            return False
        try:
            watch = Watch(folder.root)
            for names, are_folders in ((folders, True), (files, False)):
                for start in range(0, len(names), _STEP_NAMES):
                    watch.add(names[start : start + _STEP_NAMES], are_folders=are_folders)
                    yield
        except OSError:
            return False
        tree.watched = watch.stamps
        return True
    return False
