"""Every tool sees a file in the encoding that is named for it."""
# ruff: noqa: E501 (each case of a table reads best on one line)

import codecs
import unicodedata
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coding_kit.base.errors import Refusal
from coding_kit.editing.patching import Edit
from coding_kit.server.call import Call
from coding_kit.workspace.encodings import Encodings
from tests.harness import open_parts, open_workspace, write_tree

JAVA = '// 表示する\nclass A {\n    String s = "ソフト";\n}\n'

# fmt: off
NAMED = {
    "coding line": ("a.py", "#!/bin/python\n# -*- coding: gbk -*-\n", {}, "gbk"),
    "code on line 1 ends the search": ("a.py", "x = 1\n# coding: gbk\n", {}, "utf-8"),
    "xml": ("a.svg", "<?xml version='1.0' encoding='Shift_JIS'?>", {}, "shift_jis"),
    "xml that claims utf-16": ("a.xml", '<?xml version="1.0" encoding="utf-16"?>', {}, "utf-8"),
    "html": ("a.html", '<!-- <meta charset=big5> --><META CHARSET="gb2312">', {}, "gbk"),
    "html 4": ("a.htm", '<meta content="text/html; charset=iso-8859-1">', {}, "cp1252"),
    "css": ("a.css", '@charset "euc-kr";', {}, "cp949"),
    "no such name": ("a.py", "# coding: rot13", {".editorconfig": "[*]\ncharset=latin1"}, "iso8859-1"),
    "mark before declaration": ("a.py", "\ufeff# coding: gbk", {}, "utf-8"),
    "declaration before project": ("a.py", "# coding: big5", {".gitattributes": "* encoding=gbk"}, "big5"),
    "attributes before editorconfig": ("d/a.c", "", {
        ".gitattributes": "*.c text working-tree-encoding=Windows-31J eol=crlf",
        "d/.editorconfig": "[*]\ncharset = latin1"}, "cp932"),
    "attribute unset below": ("d/a.c", "", {
        ".gitattributes": "*.c encoding=gbk", "d/.gitattributes": "a.c -encoding"}, "utf-8"),
    "quoted pattern": ("a b.c", "", {".gitattributes": '"a b.c" encoding=gbk\n#* encoding=big5'}, "gbk"),
    "last section": ("src/d/a.h", "", {
        ".editorconfig": "\ufeff[*]\r\ncharset = utf-8\r\n[src/**.{c,h}]\r\nCharset = Latin1 ; old\r\n"},
        "iso8859-1"),
    "above the workspace": ("a.c", "", {"../.editorconfig": "[project/*.c]\ncharset=gbk"}, "gbk"),
    "root stops it": ("a.c", "", {
        "../.editorconfig": "[*]\ncharset=gbk", ".editorconfig": "root = true"}, "utf-8"),
    "attributes of no repository": ("a.c", "", {"../.gitattributes": "* encoding=gbk"}, "utf-8"),
    "attributes of the repository": ("a.c", "", {
        "../.gitattributes": "* encoding=gbk", "../.git/HEAD": ""}, "gbk"),
}
# fmt: on


@pytest.mark.parametrize("case", NAMED)
def test_where_the_name_comes_from(root, environ, case):
    name, head, files, codec = NAMED[case]
    write_tree(root, files)
    ws = open_workspace(root, environ)
    assert Encodings(ws).of(name, head.encode()).codec == codec
    assert Encodings(ws, "KOI8-R").of(name, head.encode()).codec == "koi8-r"


def test_a_declared_file_is_read_found_outlined_patched_and_restored(agent, root):
    source = "# coding: gbk\ndef 总价():\n    return 1  # 计算总价\n"
    write_tree(root, {"a.py": source.encode("gbk")})
    assert agent.ok("read_file", path="a.py").endswith("# 计算总价\n[gbk, by its own declaration]")
    assert "def 总价()" in agent.ok("read_file", path="a.py", outline=True)
    assert "in 总价:\n3|    return 1  # 计算总价" in agent.ok("search_code", query="计算")
    assert "+3|    return 1  # 求和" in agent.ok(
        "patch_file", path="a.py", search="计算总价", replace="求和"
    )
    assert (root / "a.py").read_bytes() == source.replace("计算总价", "求和").encode("gbk")
    assert "😀 (U+1F600)" in agent.refused("patch_file", path="a.py", search="求和", replace="😀")
    agent.ok("undo_patch")
    assert (root / "a.py").read_bytes() == source.encode("gbk")


def test_a_file_with_no_name_says_so_and_works_with_one(agent, root):
    write_tree(root, {"A.java": JAVA.encode("cp932"), "b.txt": "ソフト".encode("utf-16")})
    assert "encoding names" in agent.ok("read_file", path="A.java")
    for query in ("表示", "ソフト"):
        assert ": A.java. encoding names" in agent.ok("search_code", query=query)
    assert "encoding" in agent.refused("patch_file", path="A.java", search="ソフト", replace="本")
    assert "encoding" in agent.refused("patch_file", path="A.java", search="A {", replace="本 {")
    assert "1|// 表示する" in agent.ok("read_file", path="A.java", encoding="cp932")
    assert "2 hits in 2 files" in agent.ok("search_code", query="ソフト", encoding="cp932")
    assert "No hits" in agent.ok("search_code", query="表示")
    agent.ok("patch_file", path="A.java", search="ソフト", replace="能力", encoding="cp932")
    agent.ok("write_file", path="A.java", content="// 終\n", mode="append", encoding="cp932")
    assert (root / "A.java").read_bytes().decode("cp932") == JAVA.replace(
        "ソフト", "能力"
    ) + "// 終\n"
    agent.refused_as("encoding_name.unknown", "read_file", path="A.java", encoding="klingon")
    agent.refused_as(
        "edit.marked", "patch_file", path="b.txt", search="ソ", replace="x", encoding="cp932"
    )


def test_a_search_follows_the_projects_names_as_they_change(connect, root):
    write_tree(root, {"src/A.java": JAVA.encode("cp932")})
    agent = connect()
    for rule, is_found in [
        ("", False),
        ("[*]\ncharset=cp932", True),
        ("[*]\ncharset=utf-8", False),
    ]:
        write_tree(root, {"src/.editorconfig": rule})
        for _ in range(3):
            assert ("1 hit" in agent.ok("search_code", query="表示")) == is_found
    (root / "src/.editorconfig").unlink()
    assert "1 hit" in connect(config='encoding = "cp932"').ok("search_code", query="表示")


def test_one_stray_byte_affects_nothing_else(agent, root):
    write_tree(root, {"f": b"Zo\xc3\xab\nbad \xff byte\n"})
    assert agent.ok("read_file", path="f").startswith("1|Zoë\n2|bad ÿ byte\n[bytes that are not")
    assert "1|Zoë" in agent.ok("search_code", query="Zoë")
    assert "encoding" in agent.ok("patch_file", path="f", search="Zoë", replace="Chloé 日")
    agent.ok("write_file", path="f", content="Chloé\nstill bad ÿ byte\n")
    assert (root / "f").read_bytes() == b"Chlo\xc3\xa9\nstill bad \xff byte\n"


def test_a_new_file_takes_the_name_that_applies_and_a_file_can_be_converted(agent, root):
    write_tree(root, {".gitattributes": "*.rc working-tree-encoding=UTF-16LE-BOM\n"})
    agent.ok("write_file", path="a.rc", content="é")
    assert (root / "a.rc").read_bytes() == codecs.BOM_UTF16_LE + b"\xe9\0"
    assert "Converted" in agent.ok("write_file", path="a.rc", content="é", encoding="utf-8")
    assert (root / "a.rc").read_bytes() == "é".encode()
    agent.ok("write_file", path="a.py", content="# coding: gbk\n# 中\n")
    assert (root / "a.py").read_bytes().endswith(b"\xd6\xd0\n")
    assert "Converted" in agent.ok("patch_file", path="a.py", search="gbk", replace="utf-8")
    assert (root / "a.py").read_bytes() == "# coding: utf-8\n# 中\n".encode()


def test_a_declaration_that_catches_up_with_the_bytes_leaves_them(agent, root):
    write_tree(root, {"a.py": "# a\n# 中文\n".encode("gbk"), "b.py": "# coding: latin1\n# é\n"})
    agent.ok("patch_file", path="a.py", search="# a", replace="# coding: gbk")
    assert (root / "a.py").read_bytes() == "# coding: gbk\n# 中文\n".encode("gbk")
    assert "valid UTF-8 too" in agent.ok("read_file", path="b.py")
    agent.ok("patch_file", path="b.py", search="latin1", replace="utf-8")
    assert (root / "b.py").read_bytes() == "# coding: utf-8\n# é\n".encode()


def test_utf_16_without_a_mark_and_iso_2022_are_text_once_named(agent, root):
    write_tree(root, {"w": "wide\n".encode("utf-16-le"), "m": "メール\n".encode("iso2022_jp")})
    assert "binary" in agent.ok("read_file", path="w")
    assert agent.ok("read_file", path="w", encoding="utf-16le") == "1|wide"
    assert "iso-2022-jp" in agent.ok("read_file", path="m")
    assert "1|メール" in agent.ok("search_code", query="メール", encoding="iso-2022-jp")


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_patch_matches_accents_in_either_form_and_writes_the_files(agent, root, stored, typed):
    write_tree(root, {"f": unicodedata.normalize(stored, "Zoë: café 한글\n")})
    search, replace = (unicodedata.normalize(typed, side) for side in ("café 한글", "thé"))
    assert "accents" in agent.ok("patch_file", path="f", search=search, replace=replace)
    assert (root / "f").read_bytes() == unicodedata.normalize(stored, "Zoë: thé\n").encode()


# Each has pieces as other programs write them: second spellings, stray bytes, older escapes.
LEGACY = {
    "cp1252": ("é“€", [b"\x81"]),
    "koi8-r": ("яжй", []),
    "cp932": ("表ソ日ｱ", [b"\xed\x40", b"\xfa\x5c", b"\x87\x90", b"\x81 "]),
    "gbk": ("丂中文", [b"\xff "]),
    "gb18030": ("中😀À", [b"\xff "]),
    "big5": ("功能許", [b"\xa2\xcc", b"\xa4\x51"]),
    "euc-kr": ("한글", [b"\xff "]),
    "iso2022_jp": ("あ表示", [b'\x1b$@$"\x1b(B', b"\x1b(B"]),
    "utf-8": ("é日😀", [b"\xff", b"\xe9 ", b"\xe6\x97 "]),
    "utf-16-le": ("é日😀", [b"\x00\xd8 \0"]),
}


def test_stray_bytes_shortly_before_an_edit_are_kept(agent, root):
    head = "😀".encode() + b"\xe6\x97 a"
    (root / "f").write_bytes(head + "<é0>".encode())
    agent.ok("patch_file", path="f", search="<é0>", replace="<1>", encoding="utf-8")
    assert (root / "f").read_bytes() == head + b"<1>"


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(LEGACY)), st.data())
def test_only_the_matched_bytes_change_and_undo_restores_them(root, environ, codec, data):
    letters, foreign = LEGACY[codec]
    plain = [piece.encode(codec) for piece in (*letters, "a", "\\", " ", "\n", "\r\n")]
    around = st.lists(st.sampled_from(plain + foreign), max_size=8).map(b"".join)
    head, tail = data.draw(around), data.draw(around)
    old, new = (f"<{data.draw(st.text(letters + 'xy', max_size=4))}{end}>" for end in "01")
    is_stateful = codec == "iso2022_jp"
    # There the unit that can be encoded alone is the line.
    edge = b"\n" * is_stateful
    before, after = (head + edge + side.encode(codec) + edge + tail for side in (old, new))
    file = root / "f"
    file.write_bytes(before)
    parts = open_parts(root, environ)
    with closing(parts.journal):
        parts.editor(Call()).patch([Edit(file, old, new)], dry_run=False, encoding=codec)
        assert file.read_bytes() == after
        parts.history.undo()
    assert file.read_bytes() == before


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["cp932", "gbk", "gb18030", "big5", "iso2022_jp"]), st.data())
def test_with_no_name_an_ascii_edit_never_splits_a_character(root, environ, codec, data):
    source = data.draw(st.text(LEGACY[codec][0] + "\\@0$ \n", min_size=1, max_size=12))
    search = data.draw(st.sampled_from("\\@0$"))
    file = root / "f"
    file.write_bytes(source.encode(codec))
    parts = open_parts(root, environ)
    with closing(parts.journal), suppress(Refusal):
        parts.editor(Call()).patch([Edit(file, search, "/", True)], dry_run=False)
    pairs = zip(source, file.read_bytes().decode(codec), strict=True)
    assert all(now == was or (was, now) == (search, "/") for was, now in pairs)


STATEFUL = {"iso2022_jp": "あ表¥", "iso2022_jp_2": "あ한é", "hz": "中文~"}
LETTERS = STATEFUL | {"euc_jp": "あｱ丂", "cp932": "表ソ", "gb18030": "中😀", "big5": "功能"}


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(LETTERS)), st.data())
def test_an_edit_amid_native_text_is_undone_past_a_later_one(root, environ, codec, data):
    letters = LETTERS[codec]
    top, head, old, new, tail, low = (
        data.draw(st.text(letters + "a ", max_size=3)) for _ in range(6)
    )
    old, new = f"{letters[0]}0{old}{letters[1]}", f"{letters[1]}{new}1"
    above, below = f"top{top}\n".encode(codec), f"\r\n{low}\n".encode(codec)
    line = f"{head}{old}{tail}.".encode(codec)
    file = root / "f"
    file.write_bytes(above + line + below)
    parts = open_parts(root, environ)
    with closing(parts.journal):
        parts.editor(Call()).patch([Edit(file, old, new)], dry_run=False, encoding=codec)
        after = file.read_bytes()
        assert after.startswith(above) and after.endswith(below)
        patched, expected = after[len(above) : -len(below)], f"{head}{new}{tail}."
        assert patched.decode(codec) == expected
        # An escape sequence may be repeated where the edit begins or ends.
        assert codec in STATEFUL or patched == expected.encode(codec)
        file.write_bytes(b"TOP" + after[3:])
        parts.history.undo()
    assert file.read_bytes() == b"TOP" + above[3:] + line + below
