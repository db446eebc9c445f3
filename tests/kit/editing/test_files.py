"""write_file, move, delete and create_directory, and what every write keeps of a file."""

import codecs
import errno
import os
import re
import stat

import pytest

from coding_kit.base import limits
from coding_kit.editing.placeholder_checks import is_placeholder
from coding_kit.journal import entries, platform_files
from coding_kit.server.call import Call
from coding_kit.workspace.disk import Disk
from tests.harness import linux_only, open_parts, posix_only, write_tree
from tests.trees import snapshot
from tests.wine import wine_cannot_show


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def patch(agent, path="f", search="a", replace="b"):
    return agent.ok("patch_file", path=path, search=search, replace=replace)


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (None, 'p = r"C:\\temp\\new"', b'p = r"C:\\temp\\new"'),
        (None, "a\r\nb\n", b"a\r\nb\n"),
        (None, "", b""),
        (b"a\r\nb\r\n", "x\ny\n", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "x\r\ny\r\n", b"x\r\ny\r\n"),
        (b"a\rb\r", "x\ny", b"x\ry"),
        (b"a\r\nb\nc\r\n", "a\nnew\nb\nc\n", b"a\r\nnew\r\nb\nc\r\n"),
        (b"\xef\xbb\xbfa", "é", b"\xef\xbb\xbf\xc3\xa9"),
        (b"\xef\xbb\xbfa", "\ufeffb", b"\xef\xbb\xbfb"),
        (b"\xff\xfea\0\r\0\n\0", "b\n", b"\xff\xfeb\0\r\0\n\0"),
        (b"caf\xe9\n", "café\nn\n", b"caf\xe9\nn\n"),
        (b"\0\1\2", "text", b"text"),
    ],
)
def test_write_file_gives_these_bytes(agent, root, before, content, after):
    if before is not None:
        write_tree(root, {"f": before})
    agent.ok("write_file", path="f", content=content)
    assert (root / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, b"x\n"),
        (b"a", b"ax\n"),
        (b"a\r\n", b"a\r\nx\r\n"),
        (b"\xe9\n", b"\xe9\nx\n"),
        (codecs.BOM_UTF16_BE + b"\0a\0\n", codecs.BOM_UTF16_BE + b"\0a\0\n\0x\0\n"),
    ],
)
def test_append_continues_in_the_files_own_form(agent, root, before, after):
    if before is not None:
        write_tree(root, {"f": before})
    agent.ok("write_file", path="f", content="x\n", mode="append")
    assert (root / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("before", "arguments", "cause"),
    [
        (b"a", {"content": "b", "mode": "create"}, "already exists"),
        (b"\0", {"content": "b", "mode": "append"}, "binary"),
        (b"caf\xe9", {"content": "→"}, "U+2192"),
        (b"\xef\xbb\xbfa\xff", {"content": "b\ufffd"}, "invalid bytes"),
        (b"a\nb\n", {"content": "1|a\n2|c\n"}, "line-number prefixes"),
        (b"a", {"content": "x" * (limits.CONTENT_BYTES + 1)}, "limit of 10 MB"),
    ],
    ids=range(6),
)
def test_write_file_refuses(agent, root, before, arguments, cause):
    write_tree(root, {"f": before})
    assert cause in agent.refused("write_file", path="f", **arguments)
    assert (root / "f").read_bytes() == before


def test_a_replace_reports_line_counts_and_an_identical_one_records_nothing(agent, root):
    write_tree(root, {"f": "a\nb\nc\n"})
    reply = agent.ok("write_file", path="f", content="a\n")
    assert reply == "Replaced f: 3 lines before, 1 line now (change c1)."
    assert "already has this content" in agent.ok("write_file", path="f", content="a\n")


def test_write_file_reports_a_new_syntax_error(agent):
    assert "syntax error at line 1" in agent.ok("write_file", path="a.json", content='{"a": }')


def test_a_placeholder_for_the_rest_of_a_file_is_refused(agent, root):
    lines = [f"value_{n} = {n}\n" for n in range(300)]
    write_tree(root, {"f.py": "".join(lines)})
    note = "# ... rest unchanged ...\n"
    assert "placeholder" in agent.refused(
        "write_file", path="f.py", content="".join(lines[:19]) + note
    )
    assert (root / "f.py").read_text() == "".join(lines)
    # Where nothing is lost, and once it is in the file, it is only a comment.
    agent.ok("write_file", path="f.py", content="".join(lines) + note)
    agent.ok("write_file", path="f.py", content=note)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("  // ... existing code ...", True),
        ("/* rest of the file remains the same */", True),
        ("<!-- remaining sections unchanged -->", True),
        ("{/* ... other routes ... */}", True),
        ("# (rest of methods omitted for brevity)", True),
        ("[... rest of the document unchanged ...]", True),
        ("... rest unchanged ...", True),
        ("# Rest of the code", True),
        ("# the rest of the file is parsed later", False),
        ("# Existing code relies on this order.", False),
        ("# Loading...", False),
        ("  ...rest,", False),
        ("  [first, ...rest]", False),
        ("(previous, ...)", False),
        ("    ...", False),
        ('print("... rest unchanged ...")', False),
    ],
)
def test_what_counts_as_a_placeholder(line, expected):
    assert is_placeholder(line) == expected


def test_a_file_changed_outside_is_not_replaced_until_it_is_read_again(agent, root):
    write_tree(root, {"f": "a\n"})
    agent.ok("read_file", path="f")
    write_tree(root, {"f": "a\nsaved\n"})

    def is_refused(path):
        agent.refused_as("edit.stale", "write_file", path=path, content="mine\n")

    is_refused("f")
    # None of these shows the model what was saved.
    patch(agent, search="a\n", replace="b\n")
    is_refused("f")
    agent.ok("write_file", path="f", content="more\n", mode="append")
    is_refused("f")
    agent.ok("move_or_rename_file", source="f", destination="d/g")
    is_refused("d/g")
    agent.ok("delete_file", path="d/g")
    agent.ok("undo_patch")
    is_refused("d/g")
    agent.ok("read_file", path="d/g")
    agent.ok("write_file", path="d/g", content="mine\n")


def test_the_servers_own_changes_and_a_touch_do_not_make_a_file_stale(agent, root):
    agent.ok("write_file", path="d/f", content="a\n")
    patch(agent, "d/f")
    agent.ok("undo_patch")
    agent.ok("write_file", path="d/f", content="c\n", mode="append")
    agent.ok("move_or_rename_file", source="d", destination="e")
    os.utime(root / "e/f", (1, 1))
    agent.ok("write_file", path="e/f", content="d\n")
    (root / "e/f").unlink()
    agent.ok("write_file", path="e/f", content="e\n")
    agent.ok("write_file", path="e/f", content="f\n")
    write_tree(root, {"e/f": "saved\n"})
    agent.refused("write_file", path="e/f", content="g\n")


@posix_only
@pytest.mark.parametrize("mode", [0o755, 0o600, 0o664])
def test_modes_are_kept(agent, root, mode):
    write_tree(root, {"f": "a"})
    (root / "f").chmod(mode)
    patch(agent)
    agent.ok("write_file", path="f", content="c")
    assert mode_of(root / "f") == mode


def test_a_read_only_file_is_refused(agent, root):
    write_tree(root, {"f": "a"})
    (root / "f").chmod(0o444)
    assert "read-only" in agent.refused("patch_file", path="f", search="a", replace="b")
    assert "read-only" in agent.refused("write_file", path="f", content="b")
    assert "read-only" in agent.refused("delete_file", path="f")
    assert (root / "f").read_text() == "a"


@posix_only
def test_new_files_and_folders_follow_the_umask(agent, root):
    before = os.umask(0o027)
    try:
        agent.ok("write_file", path="d/f", content="a")
    finally:
        os.umask(before)
    assert (mode_of(root / "d"), mode_of(root / "d/f")) == (0o750, 0o640)


@linux_only
def test_owner_and_extended_attributes_survive_a_patch_and_an_undone_delete(agent, root):
    file = root / "f"
    file.write_text("a")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    os.setxattr(file, "user.tag", b"\0kept")
    patch(agent)
    agent.ok("delete_file", path="f")
    agent.ok("undo_patch")
    assert (file.stat().st_uid, file.stat().st_gid) == owner
    assert os.getxattr(file, "user.tag") == b"\0kept"


@posix_only
def test_a_patch_through_a_link_changes_its_target(agent, root):
    write_tree(root, {"real": "a"})
    (root / "f").symlink_to("real")
    patch(agent)
    assert (root / "f").is_symlink() and (root / "real").read_text() == "b"


def test_a_hard_link_is_split_and_the_reply_says_so(agent, root):
    write_tree(root, {"f": "a"})
    os.link(root / "f", root / "other")
    assert "hard link is split" in patch(agent)
    assert ((root / "f").read_text(), (root / "other").read_text()) == ("b", "a")


@linux_only
@pytest.mark.parametrize("name", ["n" * 255, "caf\udce9.txt", "two\nlines"], ids=range(3))
def test_odd_names_can_be_patched_and_restored(agent, root, name):
    write_tree(root, {name: "a"})
    patch(agent, name.replace("\udce9", "\\xe9"))
    assert (root / name).read_text() == "b"
    agent.ok("undo_patch")
    assert (root / name).read_text() == "a"


def test_twenty_patches_of_one_file_at_once_all_land(agent, root):
    write_tree(root, {"f": "".join(f"<{n}>\n" for n in range(20))})
    calls = [
        agent.start("patch_file", path=("f", "./f")[n % 2], search=f"<{n}>", replace=f"[{n}]")
        for n in range(20)
    ]
    assert not any(call.result().is_error for call in calls)
    assert (root / "f").read_text() == "".join(f"[{n}]\n" for n in range(20))


@pytest.fixture
def save_during_write(monkeypatch):
    """Have an editor save a file once, just after the server has prepared its own version."""

    def arrange(path, content):
        stage = entries.stage

        def stage_then_save(*arguments, **options):
            monkeypatch.setattr(entries, "stage", stage)
            stage(*arguments, **options)
            path.write_bytes(content)

        monkeypatch.setattr(entries, "stage", stage_then_save)

    return arrange


def test_a_patch_goes_onto_a_save_that_overtakes_it(agent, root, save_during_write):
    write_tree(root, {"e": "a", "f": "a 1"})
    save_during_write(root / "f", b"a 2")
    agent.ok("patch_file", edits=[{"path": p, "search": "a", "replace": "b"} for p in "ef"])
    assert {path.name: path.read_text() for path in root.iterdir()} == {"e": "b", "f": "b 2"}


@pytest.mark.parametrize("files", [{}, {"f": "old"}])
def test_a_write_gives_way_to_a_save_that_overtakes_it(agent, root, save_during_write, files):
    write_tree(root, files)
    save_during_write(root / "f", b"new")
    agent.refused("write_file", path="f", content="mine")
    assert {path.name: path.read_text() for path in root.iterdir()} == {"f": "new"}


def test_a_file_too_big_to_keep_is_neither_deleted_nor_replaced(agent, root):
    with open(root / "f", "wb") as file:
        file.truncate(limits.JOURNAL_FILE_BYTES + 1)
    assert "200 MB" in agent.refused("delete_file", path="f")
    assert "200 MB" in agent.refused("write_file", path="f", content="a")
    assert "20 MB" in agent.refused("patch_file", path="f", search="a", replace="b")
    agent.ok("move_or_rename_file", source="f", destination="g")
    agent.ok("undo_patch")
    assert (root / "f").stat().st_size == limits.JOURNAL_FILE_BYTES + 1


@posix_only
@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("move_or_rename_file", {"source": "f", "destination": "d/g"}, "already exists"),
        ("move_or_rename_file", {"source": "f", "destination": "dangling"}, "already exists"),
        ("move_or_rename_file", {"source": "d", "destination": "d/x/y"}, "into itself"),
        ("move_or_rename_file", {"source": "f", "destination": "./f"}, "both f"),
        ("move_or_rename_file", {"source": "d", "destination": "f/x"}, "is a file"),
        ("delete_file", {"path": "d"}, "is a folder"),
        ("write_file", {"path": "d", "content": ""}, "folder"),
        ("write_file", {"path": "f/x/y", "content": ""}, "is a file"),
        ("write_file", {"path": "new/" + "n" * 300, "content": ""}, "too long"),
        ("create_directory", {"path": "f"}, "is a file"),
    ],
)
def test_an_impossible_change_leaves_the_tree_alone(agent, root, tool, arguments, cause):
    write_tree(root, {"f": "a", "d/g": "b"})
    (root / "dangling").symlink_to("nowhere")
    before = snapshot(root)
    assert cause in agent.refused(tool, **arguments)
    assert snapshot(root) == before


@posix_only
def test_move_and_delete_act_on_a_link_itself(agent, root):
    write_tree(root, {"real": "a"})
    (root / "link").symlink_to("real")
    before = snapshot(root)
    agent.ok("move_or_rename_file", source="link", destination="other")
    assert "only the link" in agent.ok("delete_file", path="other")
    assert os.listdir(root) == ["real"]
    agent.ok("undo_patch", change="c1", and_later=True)
    assert snapshot(root) == before


def test_create_directory_is_idempotent(agent, root):
    assert "change c1" in agent.ok("create_directory", path="a/b")
    assert "already exists" in agent.ok("create_directory", path="a/b")
    assert (root / "a/b").is_dir()


@wine_cannot_show("a rename of case alone")
def test_a_rename_can_change_only_the_case(agent, root):
    write_tree(root, {"util.py": "a"})
    agent.ok("move_or_rename_file", source="util.py", destination="Util.py")
    assert os.listdir(root) == ["Util.py"] and (root / "Util.py").read_text() == "a"
    agent.ok("undo_patch")
    assert os.listdir(root) == ["util.py"]


@posix_only
def test_a_case_only_rename_works_where_the_disk_finds_both_spellings(root, environ, monkeypatch):
    lstat = Disk.lstat

    def folding_lstat(disk, path):
        twins = (p for p in path.parent.iterdir() if p.name.lower() == path.name.lower())
        return lstat(disk, next(twins, path))

    monkeypatch.setattr(Disk, "lstat", folding_lstat)
    write_tree(root, {"util.py": "a"})
    parts = open_parts(root, environ)
    parts.editor(Call()).move(root / "util.py", root / "Util.py")
    assert os.listdir(root) == ["Util.py"] and (root / "Util.py").read_text() == "a"
    parts.history.undo()
    assert os.listdir(root) == ["util.py"]


@posix_only
def test_a_move_to_another_disk_copies_and_can_be_undone(agent, root, monkeypatch):
    rename = platform_files.rename_to_free_name

    def within_one_folder(source, target):
        if not os.path.samestat(os.fstat(source[0]), os.fstat(target[0])):
            raise OSError(errno.EXDEV, "cross-device link")
        rename(source, target)

    monkeypatch.setattr(platform_files, "rename_to_free_name", within_one_folder)
    write_tree(root, {"src/a": "a", "src/deep/b": b"\0b"})
    (root / "src/a").chmod(0o755)
    (root / "src/link").symlink_to("a")
    before, inside = snapshot(root), snapshot(root / "src")
    agent.ok("move_or_rename_file", source="src", destination="mount/src")
    assert os.listdir(root) == ["mount"] and snapshot(root / "mount/src") == inside
    agent.ok("undo_patch")
    assert snapshot(root) == before


def test_what_a_read_cut_is_not_written_back(agent, root):
    write_tree(root, {"wide": "x" * 6000 + "\nend\n", "long": "a line of text\n" * 5000})
    for name in ("wide", "long"):
        shown = re.sub(r"(?m)^\d+\|", "", agent.ok("read_file", path=name))
        assert "would be lost" in agent.refused("write_file", path=name, content=shown)
    agent.refused_as("edit.cut_line", "write_file", path="wide", content="x" * 2000 + "\nend")


def test_escaped_line_breaks_are_written_with_a_warning(agent, root):
    assert "2 escapes \\n" in agent.ok("write_file", path="a.py", content="# tool\\nimport os\\n")
    assert (root / "a.py").read_text() == "# tool\\nimport os\\n"
    assert "escape" not in agent.ok("write_file", path="b.py", content='print("a\\nb\\n")\n')
    assert "NUL" in agent.refused("write_file", path="a.c", content="char c = '\0';")
