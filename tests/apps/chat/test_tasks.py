"""Each prompt is a task."""

from inline_snapshot import snapshot

from tests.apps.chat.test_history import LINES, chat, files

__all__ = ["chat"]


def test_a_prompts_task_is_listed_shown_and_taken_back(chat, root):
    assert chat.ok("/tasks") == snapshot("""\
t2 (chat, just now): a.txt, old.txt, made.txt
t1 (chat, just now): a.txt
/diff ID shows one, and /undo ID takes it back.\
""")
    assert chat.ok("/diff t2") == snapshot("""\
t2 (chat, just now)
$ python3 run.py: exit code 0
Change a.txt
@@ -12,7 +12,7 @@
 line 12
 line 13
 line 14
-line 15
+second
 line 16
 line 17
 line 18
Create made.txt
+made
Delete old.txt
-old\
""")
    assert chat.ok("/diff c1").startswith("c1 ")
    chat.ok("/undo t1")
    assert files(root)["a.txt"] == LINES.replace("line 15", "second")
    assert chat.ok("/tasks") == snapshot("""\
t2 (chat, just now): a.txt, old.txt, made.txt
t1 (chat, just now, undone): a.txt
/diff ID shows one, and /undo ID takes it back.\
""")
    assert chat.send("/diff t9").status == "error"
