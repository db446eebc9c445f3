"""Excel's number formats."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coding_kit.structure.documents.number_formats import formatted

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
SHOWN = [
    (0.1 + 0.2, "General", "0.3"),
    (1.005, "0.00", "1.01"),
    (-0.001, "0.00", "0.00"),
    (0.5, "#.##", ".5"),
    (-1234567.891, "#,##0.0", "-1,234,567.9"),
    (1234567, '0.0,,"M"', "1.2M"),
    (0.07, "0%", "7%"),
    (42, "00000", "00042"),
    (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
    (-5, ACCOUNTING, "$(5.00)"),
    (0, ACCOUNTING, "$-"),
    (-5, "0;[Red]0", "5"),
    (9.5, "#,##0.00\\ [$€-407]", "9.50 €"),
    (3, 'General" days"', "3 days"),
    (99999, "0.00E+00", "1.00E+05"),
    (0.012345, "##0.0E+0", "12.3E-3"),
    (2.75, "# ?/?", "2 3/4"),
    (0.3, "?/8", "2/8"),
    (7, ";;;", "[hidden: 7]"),
    (46112, "dddd, d mmmm yyyy", "Tuesday, 31 March 2026"),
    (46112.5451, "m/d/yy h:mm AM/PM", "3/31/26 1:04 PM"),
    (46112, 'yyyy"年"m"月"d"日"', "2026年3月31日"),
    (46112.99999999, "yyyy-mm-dd hh:mm:ss", "2026-04-01 00:00:00"),
    (44197, '[$-411]ggge"年"m"月"d"日"', "令和3年1月1日"),
    (0.00001, "General", "0.00001"),
    (59, "yyyy-mm-dd", "1900-02-28"),
    (0, "yyyy-mm-dd", "1900-01-00"),
    (1.25, "[h]:mm", "30:00"),
    (0.00071, "mm:ss.0", "01:01.3"),
    (1e12, "yyyy", "1000000000000"),
]


@pytest.mark.parametrize(("number", "code", "shown"), SHOWN)
def test_a_number_is_shown_in_its_format(number, code, shown):
    assert formatted(number, code) == shown


def test_a_workbook_can_count_days_from_1904():
    assert formatted(1, "yyyy-mm-dd", from_1904=True) == "1904-01-02"


@settings(derandomize=True)
@given(st.floats(), st.text('0#?.,%/ ;"\\[]<=$-Eymdhs@_*1', max_size=12))
def test_any_code_gives_a_text(number, code):
    assert isinstance(formatted(number, code), str)


@settings(derandomize=True)
@given(st.integers(-(10**14), 10**14))
def test_money_is_exact(cents):
    assert formatted(cents / 100, "#,##0.00") == f"{Decimal(cents) / 100:,.2f}"
