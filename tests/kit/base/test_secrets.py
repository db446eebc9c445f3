"""Fake keys are built from pieces, so that no scanner takes this file for a leak."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base.secrets import Finding, find, redact, without

BODY = "a1B2c3D4e5" * 10
SURE = [
    ("AWS access key", "AKIA" + "Q7R2" * 4),
    ("Google API key", "AIza" + BODY[:35]),
    ("Google OAuth secret", "GOCSPX" + "-" + BODY[:28]),
    ("GitHub token", "ghp" + "_" + BODY[:36]),
    ("GitHub token", "github" + "_pat_" + BODY[:82]),
    ("GitLab token", "glpat" + "-" + BODY[:20]),
    ("Slack token", "xoxb" + "-1234567890-" + BODY[:24]),
    ("Stripe key", "sk" + "_live_" + BODY[:24]),
    ("model API key", "sk" + "-proj-" + BODY[:60]),
    ("model API key", "sk" + "-" + BODY[:48]),
]


@pytest.mark.parametrize(("kind", "key"), SURE)
def test_a_key_shape_is_sure_and_is_reported_once_without_its_value(kind, key):
    text = f'one\r\ntwo\rapi_key = "{key}"  # note\n'
    assert find(text) == [Finding(3, kind, sure=True)]
    assert redact(text) == 'one\r\ntwo\rapi_key = "[redacted]"  # note\n'


@pytest.mark.parametrize("label", ["", "RSA ", "OPENSSH "])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n"])
def test_a_private_key_goes_with_its_body(label, newline):
    first, last = (f"-----{word} {label}PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
    text = "before\n" + newline.join([first, BODY[:64], BODY[:64], "Zm8=", last]) + "\nafter"
    assert find(text) == [Finding(2, "private key", sure=True)]
    assert redact(text) == "before\n[redacted]\nafter"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DB_PASSWORD=correcthorse", "DB_PASSWORD=[redacted]"),
        ('{"client_secret": "two words"}', '{"client_secret": "[redacted]"}'),
        ("the staging password is hunter2!", "the staging password is [redacted]"),
        ("password: swordfish", "password: [redacted]"),
        ("postgres://app:s3cret@db/app", "postgres://app:[redacted]@db/app"),
        ("Authorization: Bearer " + BODY[:30], "Authorization: Bearer [redacted]"),
    ],
)
def test_a_guess_is_redacted_but_not_sure(text, expected):
    assert redact(text) == expected
    assert [finding.sure for finding in find(text)] == [False]


@pytest.mark.parametrize(
    "text",
    [
        'token = os.environ["TOKEN"]',
        "password = form.password",
        "secret: ${SECRET}",
        "the API key is GEMINI_API_KEY",
        "the token is expired.",
        "if token == expected_token:",
        "max_tokens = 100000",
        "task-" + BODY[:40],
        "AKIA" + "IOSFODNN7" + "EXAMPLE",
        "https://example.com:8080/a@b",
        "postgres://postgres:postgres@localhost:5432/app",
        "DB_PASSWORD=changeme",
    ],
)
def test_code_prose_and_placeholders_are_left_alone(text):
    assert find(text) == []
    assert redact(text) == text


@given(st.text(), st.sampled_from(SURE), st.text())
def test_no_surrounding_text_hides_a_key(before, sample, after):
    assert sample[1] not in redact(f"{before} {sample[1]} {after}")


@pytest.mark.parametrize("piece", ["a", "sk-", "token=", "://a:", "eyJ", " ", 'secret="'])
def test_a_megabyte_of_near_misses_is_scanned(piece):
    text = piece * (1_000_000 // len(piece)) + "\n" + SURE[0][1]
    assert find(text)[-1] == Finding(2, "AWS access key", sure=True)


def test_known_values_are_replaced_unless_too_short_to_be_keys():
    assert without("a none b long-enough", ["none", "", "long-enough"]) == "a none b [redacted]"
