"""Each line with a match is found once, however many matches it has and however empty they are."""

import math
import re

import pytest

from coding_kit.finding.matching import Matcher

LINES = ["a a a", "", "é b", "a(", "ba", ""]
DATA = "".join(line + "\n" for line in LINES).encode()


def found(query, *limit):
    matcher = Matcher(query, regex=True, case_sensitive=True)
    starts, ends = matcher.lines(DATA, 0, len(DATA), math.inf, *limit)
    return [DATA[start:end].decode() for start, end in zip(starts, ends, strict=True)]


@pytest.mark.parametrize("query", ["a", "^", "$", "^$", "x*", "a|b", "a$|é", "(?s)b.*", r"\s"])
def test_the_lines_are_those_that_match_one_by_one(query):
    expected = [line for line in LINES if re.search(query, line)]
    assert found(query) == expected
    assert found(query, 2) == expected[:2]


@pytest.mark.parametrize("query", [r"\Qa(", r"\Qa(\E"])
def test_a_quotation_may_be_left_open(query):
    assert found(query) == ["a("]
