"""Cleaning, keeping and paging output, below the protocol."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base.errors import Refusal
from coding_kit.processes.batch_files import refuse_shell_characters
from coding_kit.processes.log import Log
from coding_kit.processes.paging import View
from coding_kit.processes.terminal_output import Cleaner


def cleaned(*pieces):
    cleaner = Cleaner(code_page="")
    return "".join(map(cleaner.feed, pieces)) + cleaner.feed(b"", final=True)


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"ok \xff\n", "ok \ufffd\n"),
        (b"\x1b[1;31mred\x1b[0m\x1b(B\n", "red\n"),
        (b"\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x07\n", "link\n"),
        (b"10%\r50%\r100%\ndone", "100%\ndone"),
        (b"10%\r\x1b[K100%\r", "100%"),
        (b"a\r\nb\r\r\n", "a\nb\n"),
        (b"a\tb\x07\x08\n", "a\tb\n"),
        (b"a.py\0b.py\0", "a.py\nb.py\n"),
        (b"cut \xe4\xb8", "cut \ufffd"),
    ],
)
def test_terminal_output_becomes_plain_text(raw, text):
    assert cleaned(raw) == text


PIECES = [b"a", b"\r", b"\n", b"\x1b", b"[", b"]", b"1m", b"\x07", b"\\", b"\xe4", b"\xb8", b"\xad"]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_the_text_does_not_depend_on_how_the_bytes_arrive(pieces):
    whole = cleaned(b"".join(pieces))
    assert cleaned(*pieces) == whole
    assert not re.search("[\r\x1b\x07]", whole)


def test_a_line_that_was_shown_is_redrawn_on_a_new_one():
    cleaner = Cleaner()
    assert cleaner.feed(b"10%\r") + cleaner.flush() == "10%"
    assert cleaner.feed(b"50%\r100%\n") == "\n100%\n"


def numbered(lines):
    return "".join(f"{number} 行\n" for number in range(lines))


def filled(folder, text, step=50_001, **options):
    log, data = Log(folder, **options), text.encode()
    for start in range(0, len(data), step):
        log.write(data[start : start + step])
    return log


def pages(log):
    offset, stop = 0, log.end()
    while offset < stop:
        text, offset = View(log, "more").page(offset, stop, 15_000)
        assert len(text) <= 15_000
        yield text


def without_marks(text):
    return re.sub(r"\[.*?\]\n?", "", text)


@pytest.mark.parametrize("lines", [1, 7_000, 12_000, 13_500, 60_000])
def test_pages_join_up_to_the_whole_output(tmp_path, lines):
    log = filled(tmp_path, numbered(lines))
    assert "".join(map(without_marks, pages(log))) == numbered(lines)
    log.close()


@pytest.mark.parametrize("step", [997, 65_536, 700_000])
def test_a_log_past_its_limit_keeps_both_ends_and_says_what_went(tmp_path, step):
    data = numbered(150_000).encode()
    log = filled(tmp_path, data.decode(), step, most_bytes=400_000)
    head, tail = re.split(r"\[[0-9.]+ MB of output were not kept\]\n", "".join(pages(log)))
    assert log.disk_bytes == 400_000
    assert without_marks(head).rstrip() == data[:200_000].decode("utf-8", "ignore").rstrip()
    assert without_marks(tail) == data[-200_000:].decode("utf-8", "ignore")
    log.close()


def test_without_a_state_folder_both_ends_are_still_shown(tmp_path):
    (tmp_path / "file").touch()
    log = filled(tmp_path / "file" / "state", numbered(60_000))
    text = View(log, "more").both_ends(0, log.end(), 15_000)
    assert text.startswith("0 行\n")
    assert text.endswith("\n59999 行\n")
    assert "were not kept" in "".join(pages(log))


def test_the_budget_counts_characters_and_any_offset_is_safe(tmp_path):
    log = filled(tmp_path, "行" * 14_000)
    assert View(log, "more").both_ends(0, log.end(), 15_000) == "行" * 14_000
    assert View(log, "more").page(1, log.end(), 15_000) == ("行" * 13_999, 42_000)


@pytest.mark.parametrize("argument", ["a&b", "a|b", "%PATH%", 'a"b', "a\nb", "^", "!x!", "<", ")"])
def test_a_windows_batch_file_refuses_shell_characters(argument):
    refuse_shell_characters([r"C:\node\node.exe", argument])
    refuse_shell_characters([r"C:\Program Files (x86)\npm.cmd", "test", "--", "a b", "--x=1"])
    for program in (r"C:\node\npm.CMD", r"C:\app\gradlew.bat"):
        with pytest.raises(Refusal, match="through its shell"):
            refuse_shell_characters([program, "test", argument])
