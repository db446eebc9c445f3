"""Unified diffs, and the two other forms of a patch."""

import random
import re
import subprocess

import pytest
from inline_snapshot import snapshot

from coding_kit import grants
from tests.harness import git, need, open_workspace, write_tree

TWINS = "def a():\n    x = 1\n    return x\n\n\ndef b():\n    x = 1\n    return x\n"
SECOND = TWINS[::-1].replace("1", "2", 1)[::-1]
CHANGE = "-    x = 1\n+    x = 2\n     return x\n"
BLOCK = "<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE\n"


def changed(lot, lines):
    lines = [*lines]
    for _ in range(lot.randint(1, 5)):
        at = lot.randint(0, len(lines))
        lines[at : at + lot.randint(0, 2)] = [
            f"new {lot.random():.6f}" for _ in range(lot.randint(0, 2))
        ]
    return lines


@pytest.mark.parametrize("seed", range(3))
def test_gits_own_diffs_give_gits_new_file(agent, root, tmp_path, environ, seed):
    """The files repeat a few lines, so most hunks match in several places."""
    lot, applied = random.Random(seed), 0
    words = ["a", "a", "b", "  a", "\ta", "", "-- c", "++ d", "@@ e", "ab", "\\ f", "é"]
    for number in range(60):
        lines = [lot.choice(words) for _ in range(lot.randint(1, 40))]
        ending = lot.choice(["\n", "\n", "\r\n"])
        old, new = (
            ending.join(side) + lot.choice([ending] * 4 + [""])
            for side in (lines, changed(lot, lines))
        )
        if old == new or not (old.strip() and new.strip()):
            continue
        name = lot.choice(["f{}.txt", "说明 {}.txt", "a/f{}"]).format(number)
        write_tree(tmp_path, {f"a/{name}": old, f"b/{name}": new})
        options = ["--no-index", "--no-prefix", f"-U{lot.choice([0, 1, 3])}"]
        command = [need("git"), "diff", *options, f"a/{name}", f"b/{name}"]
        diff = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True).stdout
        write_tree(root, {name: old})
        agent.ok("patch_file", patch=diff.decode())
        assert (root / name).read_bytes().decode() == new, diff.decode()
        applied += 1
    assert applied > 40


@pytest.mark.parametrize("seed", range(2))
def test_wrong_numbers_never_move_a_hunk_that_matches_once(agent, root, environ, seed):
    lot = random.Random(seed)
    git(root, environ, "init", "-q")
    old = {f"f{n}": [f"line {n}.{m}." for m in range(60)] for n in range(12)}
    texts = [
        {name: "".join(f"{line}\n" for line in lines) for name, lines in side.items()}
        for side in (old, {name: changed(lot, lines) for name, lines in old.items()})
    ]
    write_tree(root, texts[0])
    git(root, environ, "add", ".")
    write_tree(root, texts[1])
    diff = git(root, environ, "diff")
    write_tree(root, texts[0])
    headers = ["@@", "@@ ... @@", "@@ -1,2 +1,2 @@", "@@ -900,1 +3,77 @@ anything"]
    agent.ok("patch_file", patch=re.sub("(?m)^@@.*", lambda _: lot.choice(headers), diff))
    assert {name: (root / name).read_text() for name in old} == texts[1]


@pytest.mark.parametrize(
    "patch",
    [
        f"--- a/f.py\n+++ b/f.py\n@@ -7,2 +7,2 @@\n{CHANGE}",
        f"--- f.py.orig\t2020-01-01\n+++ f.py\t2020-01-02\n@@ -9,5 +9,1 @@\n{CHANGE}\n\n",
        f"```diff\n--- f.py\n+++ f.py\n@@ ... @@ def b():\n{CHANGE}```\n",
        f"--- f.py\n+++ f.py\n@@\ndef b():\n{CHANGE}".replace("\n", "\r\n"),
        f"*** Begin Patch\n*** Update File: f.py\n@@ def b\n{CHANGE}*** End Patch\n",
        f"*** Begin Patch\n*** Update File: f.py\n{CHANGE}*** End of File\n*** End Patch",
        f"--- i/f.py\n+++ w/f.py\n@@ -7 +7 @@\n{CHANGE}",
        f"--- f.py\n+++ b/f.py\n@@ -1 +1 @@ def b():\n{CHANGE}",
        "--- f.py\n+++ f.py\n@@\n def b():\n-\tx = 1\n+\tx = 2\n",
        "f.py\n```py\n<<<<<<< SEARCH\ndef b():\n    x = 1\n=======\ndef b():\n    x = 2\n"
        ">>>>>>> REPLACE\n```",
    ],
)
def test_a_patch_as_models_write_it(agent, root, patch):
    write_tree(root, {"f.py": TWINS})
    agent.ok("patch_file", patch=patch)
    assert (root / "f.py").read_bytes().decode() == SECOND


def test_gits_heading_of_a_class_does_not_pick_its_first_method(agent, root):
    methods = [f"    def m{n}(self):\n        return 1\n\n\n\n\n\n\n\n" for n in range(3)]
    write_tree(root, {"f.py": "".join(["class A:\n", *methods])})
    hunk = "@@ -{0} +{0} @@ class A:\n-        return 1\n+        return 2\n"
    agent.refused_as("patch.ambiguous", "patch_file", path="f.py", patch=hunk.format(90))
    agent.ok("patch_file", path="f.py", patch=hunk.format(13))
    methods[1] = methods[1].replace("return 1", "return 2")
    assert (root / "f.py").read_text() == "".join(["class A:\n", *methods])


@pytest.mark.parametrize(
    ("path", "patch"),
    [
        (".", "--- a/a\n+++ b/a\n@@\n-x\n+y\ndiff --git a/b c.py b/b c.py\n@@\n-x\n+z\n"),
        ("b c.py", "--- original\n+++ modified\n@@\n-x\n+z\n"),
        (None, f"a\n{BLOCK.format('x', 'y')}b c.py\n{BLOCK.format('x', 'z')}"),
    ],
)
def test_a_hunk_goes_to_the_file_that_is_named(agent, root, path, patch):
    write_tree(root, {"a": "x\n", "b c.py": "x\n"})
    agent.ok("patch_file", path=path, patch=patch)
    assert (root / "b c.py").read_text() == "z\n" != (root / "a").read_text()


def test_headings_lead_through_a_class_to_its_method(agent, root):
    method = "    def run(self):\n        return 1\n"
    write_tree(root, {"f.py": f"class A:\n{method}class B:\n{method}"})
    hunk = "@@     def run(self):\n-        return 1\n+        return 2\n"
    agent.refused_as("patch.ambiguous", "patch_file", path="f.py", patch=hunk)
    agent.ok("patch_file", path="f.py", patch=f"@@ class B:\n{hunk}")
    assert (root / "f.py").read_text() == f"class A:\n{method}class B:\n{method.replace('1', '2')}"


@pytest.mark.parametrize(
    ("patch", "kind"),
    [
        (f"@@\n{CHANGE}", "patch.ambiguous"),
        (f"@@ -1,2 +1,2 @@\n{CHANGE}", "patch.ambiguous"),
        (f"@@ -4,2 +4,2 @@\n{CHANGE}", "patch.ambiguous"),
        ("@@\n-x\n+y\n", "patch.not_found"),
        ("@@\n-def a\n\\ No newline at end of file\n+y\n", "patch.not_found"),
        ("@@\n+import os\n", "patch.empty_search"),
        ("@@ -90,0 +91 @@\n+import os\n", "patch.no_such_line"),
        ("@@\n-def a():\n+def c():\n@@\n-absent\n+y\n", "patch.batch"),
        ("make x 2", "patch_format.unknown"),
        (f"--- a/g.py\n+++ b/g.py\n@@\n{CHANGE}", "patch_format.two_files"),
        (f"--- a/src/f.py\n+++ b/src/f.py\n@@\n{CHANGE}", "patch_format.two_files"),
        (f"--- a/f.py\n+++ b/g.py\n@@\n{CHANGE}", "patch_format.moves"),
        ("--- a/f.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-def a():\n", "patch_format.deletes"),
        ("*** Begin Patch\n*** Delete File: f.py\n*** End Patch", "patch_format.deletes"),
        ("@@\n-def a():\n+c\ndiff --git a/x b/y\nrename from x\n", "patch_format.moves"),
        ("@@\n-def a():\n+c\ndiff --git a/x b/x\nold mode 100644\n", "patch_format.mode"),
        ("@@\n-def a():\n+c\ndiff --git a/x b/x\nBinary files differ\n", "patch_format.binary"),
        (
            "@@\n-def a():\n+c\ndiff --git a/x b/x\nnew file mode 100644\n",
            "patch_format.empty_file",
        ),
        ("@@\n-def a():\n+c\n*** End Patch\n+more\n", "patch_format.stray"),
        ("*** Add File: f.py\n+new\n", "patch.empty_search"),
        ("*** Add File: f.py\nnew\n", "patch_format.new_file"),
        ("<<<<<<< SEARCH\na\n=======\nb\n=======\nc\n>>>>>>> REPLACE", "patch_format.block"),
        ("<<<<<<< SEARCH\ndef a():\n=======\ndef c(", "patch_format.block"),
    ],
)
def test_a_patch_that_is_unclear_or_misses_changes_nothing(agent, root, patch, kind):
    write_tree(root, {"f.py": TWINS})
    agent.refused_as(kind, "patch_file", path="f.py", patch=patch)
    assert (root / "f.py").read_text() == TWINS


def test_a_patch_creates_and_changes_files_as_one_change(agent, root):
    write_tree(root, {"f.py": "x = 1\n"})
    patch = (
        "diff --git a/new/g.py b/new/g.py\nnew file mode 100644\nindex 0000000..1111111\n"
        "--- /dev/null\n+++ b/new/g.py\n@@ -0,0 +1,3 @@\n+a = 1\n\n+b = 2\n"
        "diff --git a/f.py b/f.py\n--- a/f.py\n+++ b/f.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
    )
    assert agent.ok("patch_file", patch=patch) == snapshot("""\
Patched 2 files with 2 edits (change c1).
Created new/g.py: 3 lines
f.py
-1|x = 1
+1|x = 2\
""")
    assert (root / "new/g.py").read_text() == "a = 1\n\nb = 2\n"
    agent.ok("undo_patch")
    assert [path.name for path in root.iterdir()] == ["f.py"]
    assert (root / "f.py").read_text() == "x = 1\n"


def test_a_hidden_file_among_several_leaves_its_request(agent, root, environ):
    write_tree(root, {"f.py": "x\n", ".env": "KEY=sk-live-0123456789\n"})
    edits = [{"path": name, "search": "x", "replace": "y"} for name in ("f.py", ".env")]
    agent.refused_as("patch.batch", "patch_file", edits=edits)
    assert [each.grant.value for each in grants.waiting(open_workspace(root, environ))] == [
        "./.env"
    ]


def test_an_update_of_a_misspelt_file_does_not_create_it(agent):
    agent.refused_as("search.not_found", "patch_file", patch="*** Update File: g.py\n@@\n+x\n")


def test_a_hunk_that_is_sent_twice_is_applied_once(agent, root):
    write_tree(root, {"f.py": "import os\n"})
    patch = "@@ -1 +1,2 @@\n import os\n+import re\n"
    agent.ok("patch_file", path="f.py", patch=patch)
    agent.refused_as("patch.resent", "patch_file", path="f.py", patch=patch)
