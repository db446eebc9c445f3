"""Names and contents that git prints are readable, and clones that lack objects work or say why."""

from tests.command_support import output_of
from tests.harness import write_tree
from tests.kit.git.test_everyday_git import refused_unchanged, start
from tests.wine import wine_cannot_show


def test_status_gives_names_as_the_other_tools_do(project, root):
    start(project, {"a.txt": ""})
    write_tree(root, {"说明.md": "", ".env": "API_KEY=canary-0123456789"})
    shell = project.serve("bubblewrap")
    assert shell.passes("git status --short").splitlines()[1:] == ["?? .env", "?? 说明.md"]
    assert "the new file .env" in shell.passes("git add -A")
    assert shell.passes("git status --short").splitlines()[1:] == ["A  说明.md", "?? .env"]


def test_a_diff_shows_files_as_read_file_does(project, root):
    start(project, {".editorconfig": "[named.txt]\ncharset = gbk\n"})
    for word in ("旧的", "新的"):
        project.git("add", "-A")
        (root / "named.txt").write_bytes(f"{word}\n".encode("gbk"))
        (root / "cr.txt").write_bytes(f"one\r{word}\r".encode())
        (root / "unnamed.txt").write_bytes(f"{word}\n".encode("gbk"))
    shell = project.serve_git()
    rows = output_of(shell.passes("git diff cr.txt named.txt")).splitlines()
    changed = [row for row in rows if row[0] in "+-" and row[:3] not in ("+++", "---")]
    assert changed == ["-one", "-旧的", "+one", "+新的", "-旧的", "+新的"]
    assert "旧的" in shell.passes("git show :named.txt")
    assert "unnamed.txt is not UTF-8" in shell.passes("git diff unnamed.txt")


@wine_cannot_show("git's iconv, which that build lacks")
def test_gbk_that_is_also_utf8_is_read_as_gbk_and_gits_own_words_are_not(project, root):
    attributes = "converted.c working-tree-encoding=GBK\n"
    start(project, {".editorconfig": "[*.txt]\ncharset = gbk\n", ".gitattributes": attributes})
    for name in ("说-明.txt", "converted.c"):
        (root / name).write_bytes("目录\n新的\n".encode("gbk"))
        project.git("add", name)
        project.git("commit", "-qm", "提交", "--author", "作者 <a@example.invalid>")
    shell = project.serve_git()
    for options in ("", "--no-prefix"):
        rows = output_of(shell.passes(f"git log -2 -p --format=%s {options}")).splitlines()
        assert [*map(rows.count, ("提交", "+目录", "+新的"))] == [2, 2, 2]
    assert output_of(shell.passes("git show HEAD:说-明.txt")).split() == ["目录", "新的"]
    found = output_of(shell.passes("git grep -n . HEAD -- *.txt")).split()
    assert found == ["HEAD:说-明.txt:1:目录", "HEAD:说-明.txt:2:新的"]
    blamed = [row.split() for row in output_of(shell.passes("git blame 说-明.txt")).splitlines()]
    assert [(row[1], row[-1]) for row in blamed] == [("(作者", "目录"), ("(作者", "新的")]


def test_a_shared_clone_works(project, root, home):
    start(project, {"a.txt": "one\n"}, at=home / "origin")
    project.git("clone", "-q", "--shared", str(home / "origin"), ".")
    shell = project.serve_git()
    shell.passes("git log -p", then=["git commit --allow-empty -m x"])
    shell.agent.ok("undo_patch")
    assert project.git("log", "--format=%s") == "start\n"


def test_a_command_cannot_borrow_another_repositorys_objects(project, root, home):
    start(project, {"a.txt": "canary\n"}, at=home / "private")
    commit = project.git("rev-parse", "HEAD", at=home / "private").strip()
    shell = project.serve("bubblewrap")
    shell.script(f"""
        import pathlib, subprocess
        subprocess.run(["git", "init", "-q"], check=True)
        pathlib.Path(".git/objects/info/alternates").write_text("{home}/private/.git/objects")
    """)
    assert not (root / ".git/objects/info/alternates").exists()
    assert "canary" not in shell.run(f"git show {commit}")


def test_a_blobless_clone_names_its_setting(project, home):
    start(project, {"a.txt": "one\n"}, at=home / "origin")
    project.commit({"a.txt": "two\n", "b.txt": "new\n"}, at=home / "origin")
    project.git("config", "uploadpack.allowFilter", "true", at=home / "origin")
    project.git("clone", "-q", "--filter=blob:none", (home / "origin").as_uri(), ".")
    shell = project.serve("bubblewrap")
    assert "network = true" in shell.run("git show HEAD~1:a.txt")
    refusal = refused_unchanged(project, shell, "git switch --detach HEAD~1")
    assert "git_run.partial_clone" in refusal.kinds
    shell.agent.ok("write_file", path="a.txt", content="three\n", mode="append")
    shell.passes("git switch -c fix", then=["git commit -am three", "git switch main"])
    # The remote is a folder here, which a command must be allowed to read.
    shell = project.serve("bubblewrap", "--network", config="[grants]\nread = ['~/origin']")
    assert shell.passes("git show HEAD~1:a.txt").splitlines()[-1] == "one"
