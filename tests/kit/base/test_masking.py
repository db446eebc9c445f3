"""Fake keys are built from pieces, so that no scanner takes this file for a leak."""

import base64
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base.masking import MASK, Masker, unmasked
from coding_kit.base.secret_settings import Secret

KEY = "q7Zr2Lm9Xw4Tb8Kd3Vn6Hs1Jc5Gf0Yp8"
DJANGO_KEY = "django-insecure-k#3!x@v^9t(a+7z%q2=w$8m&f)r*5"
SECRETS = [
    Secret(KEY, "API_KEY"),
    Secret("tulip", "DB_PASSWORD", is_telling=False),
    Secret("abc123x", "PASS"),
    Secret(DJANGO_KEY, "SECRET_KEY"),
]
MASKER = Masker({secret.value: secret for secret in SECRETS})
TEXT = st.text("abc1 \n=:'" + KEY[:4], max_size=30)


def masked(text):
    return MASK.sub("■", MASKER.masked(text))


@given(TEXT, TEXT)
def test_a_value_goes_wherever_it_stands_and_nothing_else_is_lost(before, after):
    text = before + KEY + after
    assert KEY[8:20] not in MASKER.masked(text)
    assert unmasked(MASKER.masked(text), lambda _: True) == text


@given(st.integers(0, 8), st.integers(0, 20), st.integers(12, 32))
def test_what_a_cut_leaves_of_a_value_goes_too(indent, start, length):
    assert masked(" " * indent + KEY[start : start + length] + "…") == " " * indent + "■…"


def test_a_key_of_signs_goes_in_part_too_and_its_wordy_start_stays():
    assert masked(f"'django-insecure-...{DJANGO_KEY[-13:]}'") == "'django-insecure-...■'"


def test_a_word_is_masked_only_as_the_secret():
    text = "a tulip; DB_PASSWORD=tulip {'DB_PASSWORD': 'tulip'} pg://me:tulip@db /tulip:tulip"
    assert masked(text) == "a tulip; DB_PASSWORD=■ {'DB_PASSWORD': '■'} pg://me:■@db /tulip:tulip"
    assert masked("abc123x 0abc123x9 '\\nabc123x'") == "■ 0abc123x9 '\\n■'"


@pytest.mark.parametrize("row", ["{1}\n", "{0}|    {1}\n", "+{1}\r\n", "{1}\\n", '  "{1}\\n" +\n'])
def test_a_private_key_loses_its_body_and_keeps_its_lines(row):
    body = base64.encodebytes(random.Random(1).randbytes(190)).decode().split()
    first, last = (f"-----{word} PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))

    def shown(lines):
        return "".join(row.format(*each) for each in enumerate([first, *lines, last, "next"]))

    assert masked(shown(body)) == shown(["■"] * len(body))
    assert masked(shown([])) == shown([])


def test_two_secrets_never_share_a_mask():
    keys = [f"ghp_{number:036x}".replace("0", "g") for number in range(2_000)]
    assert len(set(MASKER.masked(" ".join(keys)).split("]"))) == len(keys) + 1
