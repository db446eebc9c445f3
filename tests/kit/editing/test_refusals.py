"""Refusals and warnings are kinds and fields, and a file's lines are only ever quoted."""

import io
import json

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import LANGUAGES, Message, verbatim
from coding_kit.editing import media, reading
from coding_kit.editing.editor import Editor
from coding_kit.editing.patching import Edit
from coding_kit.server.call import Call
from coding_kit.structure.syntax import new_errors
from tests import harness
from tests.harness import write_tree

SOURCE = "def total():\n    return private_rate * 2\n"
CELL = {"cell_type": "raw", "metadata": {}, "source": SOURCE}


@pytest.fixture
def parts(root, environ):
    write_tree(root, {"a.py": SOURCE, "b.py": SOURCE, "c.ipynb": json.dumps({"cells": [CELL]})})
    return harness.open_parts(root, environ)


def refusal_of(function, *arguments, **options):
    with pytest.raises(Refusal) as raised:
        function(*arguments, **options)
    return raised.value


def is_only_quoted(refusal, text):
    return text in refusal.quote and text not in json.dumps(refusal.message.stored())


@pytest.mark.parametrize("name", ["a.py", "c.ipynb"])
def test_a_miss_quotes_the_nearest_lines(parts, root, name):
    edit = Edit(root / name, "return rate * 3", "return 1")
    refusal = refusal_of(parts.editor(Call()).patch, [edit], dry_run=False)
    assert refusal.reason == Message("patch.not_found", name=name)
    assert is_only_quoted(refusal, "private_rate")


def test_a_batch_has_its_first_problem_as_the_message_and_quotes_the_rest(parts, root):
    edits = [Edit(root / name, "return rate * 3", "return 1") for name in ("a.py", "b.py")]
    refusal = refusal_of(parts.editor(Call()).patch, edits, dry_run=False)
    first = refusal.reason.fields["first"].fields
    assert (first["n"], first["why"]) == (1, Message("patch.not_found", name="a.py"))
    assert is_only_quoted(refusal, "private_rate")
    assert is_only_quoted(refusal, "b.py")


def test_the_nearest_definitions_are_quoted(parts, root):
    given = (parts.workspace, parts.seen, root / "a.py", "totl", "", reading.Window(), print)
    refusal = refusal_of(reading.read_structure, *given)
    assert refusal.reason == Message("reading.nearest", name="a.py", symbol="totl")
    assert is_only_quoted(refusal, "def total()")


def test_the_line_that_has_a_new_name_is_in_the_reply_and_in_no_field(parts, root):
    options = {"line": 0, "dry_run": True, "guard": lambda path: path, "may_run_unconfined": False}
    write_tree(root, {"d.py": "def one(): ...\ndef two(private_rate): ...\n"})
    servers = parts.language_servers
    try:
        refusal = refusal_of(
            servers.rename, root / "d.py", "one", "two", editor=parts.editor(Call()), **options
        )
    finally:
        servers.close()
    assert refusal.reason == Message("rename.taken", new="two", word="one", where="d.py:2")
    assert is_only_quoted(refusal, "private_rate")
    assert "private_rate" in str(refusal)


def test_a_new_editor_knows_an_edit_that_is_sent_again(parts, root):
    def patch():
        editor = Editor(parts.workspace, parts.journal, parts.seen, None)
        editor.patch([Edit(root / "a.py", "* 2", "* 3")], dry_run=False)

    patch()
    assert refusal_of(patch).reason == Message("patch.resent", name="a.py")


def test_a_decoder_gives_its_reason_from_another_process(root):
    (root / "a.pdf").write_bytes(b"%PDF-1.4 and no more")
    with io.FileIO(root / "a.pdf") as file:
        wanted = reading.Window().of_media(print)
        reason = refusal_of(media.show_pdf, "a.pdf", file, wanted, str).reason
    assert (reason.kind, reason.fields["why"]) == ("media.bad_pdf", Message("media.it_damaged"))


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("a.go", "package a\nfunc f() {\n", Message("syntax.fault_unclosed", text="{")),
        ("a.go", "package a\n}\n", Message("syntax.fault_stray", text="}")),
        ("a.c", "#endif\n", Message("syntax.fault_no_if", text="endif")),
        ("a.c", "#if A\n", Message("syntax.fault_no_endif", text="")),
        ("a.c", 'char *a = "b;\n', Message("syntax.fault_string", text="")),
        ("a.py", "a b\n", verbatim("invalid syntax.")),
    ],
)
def test_a_syntax_fault_is_ours_to_word_unless_the_parser_did(name, text, fault):
    warning = new_errors(name, None, text)
    assert warning.fields["fault"] == fault
    assert len({warning.worded(language) for language in LANGUAGES}) == len(LANGUAGES)
