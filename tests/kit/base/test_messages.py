"""A message is a kind and fields, worded when it is shown."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import LANGUAGES, Message, listed, sentences, verbatim
from coding_kit.server.activity import Activity


def in_both(message):
    return [message.worded(language) for language in LANGUAGES]


def test_an_inner_message_is_worded_in_the_same_language():
    inner = Message("store.read", path="a.py")
    assert in_both(Message("common.cannot", action=inner, cause=Message("cause.missing"))) == [
        "Cannot read a.py: it does not exist.",
        "无法读取 a.py：它不存在。",
    ]


def test_numbers_and_lists():
    assert in_both(Message("common.bytes", n=1)) == ["1 byte", "1 字节"]
    assert in_both(Message("common.bytes", n=1200)) == ["1,200 bytes", "1,200 字节"]
    assert in_both(listed("abc")) == ["a, b, c", "a、b、c"]
    assert in_both(listed("abc", 1)) == ["a and 2 more", "a 及另外 2 项"]


def test_a_size_never_reads_the_same_as_the_limit_that_it_is_over():
    assert in_both(Message("edit.content_too_big", n=10_000_001, most=10**7)) == [
        "content is 10,000,001 bytes, over the limit of 10 MB.",
        "content 有 10,000,001 字节，超出了 10 MB 的上限。",
    ]
    assert in_both(Message("edit.content_too_big", n=10_100_000, most=10**7))[0] == (
        "content is 10.1 MB, over the limit of 10 MB."
    )
    # Either figure may be in an inner message.
    extent = Message("moving.extent", n=1, length=10**7 + 1)
    for message in (
        Message("moving.too_big", name="a", extent=extent, act="copy", most=10**7),
        Message("media.bad_pdf", name="a", n=10**7 + 1, why=Message("media.too_big", most=10**7)),
    ):
        assert all("10,000,001" in said and "10 MB" in said for said in in_both(message))


def test_a_refusal_ends_in_its_grant_and_only_the_model_gets_its_quote():
    refusal = Refusal.of("argument.missing", name="x", wanted=Grant("port", "1"), quote="2|text")
    assert str(refusal) == (
        "x is missing. The owner can allow it: `mcp-coding-agent allow port 1`\n2|text"
    )
    assert "text" not in json.dumps(refusal.message.stored())


@given(st.text())
def test_the_users_text_stays_text(name):
    assert in_both(Message("change.delete", names=name)) == [f"delete {name}", f"删除 {name}"]


messages = st.recursive(
    st.text().map(verbatim),
    lambda inner: st.lists(inner).map(listed) | st.lists(inner).map(lambda all: sentences(*all)),
    max_leaves=8,
)


@given(messages)
def test_a_stored_message_comes_back_the_same(message):
    loaded = Message.load(json.loads(json.dumps(message.stored())))
    assert loaded == message and in_both(loaded) == in_both(message)


@pytest.mark.parametrize(
    "changed",
    [
        {"kind": "change.gone", "fields": {}},
        {"kind": "gone.gone", "fields": {}},
        {"kind": "change.run", "fields": {"renamed": "x"}},
        {"kind": "common.bytes", "fields": {"n": "no number"}},
        {"kind": "change.undo", "fields": {"what": {"kind": "change.gone", "fields": {}}}},
    ],
)
def test_one_whose_kind_has_gone_or_changed_is_shown_as_it_was_stored(changed):
    assert in_both(Message.load(changed | {"english": "as it was"})) == ["as it was"] * 2


def test_the_activity_log_masks_every_field(tmp_path):
    activity = Activity(tmp_path)
    reason = sentences(listed(["a s3cret", "b"]), verbatim("s3cret\nand a line of a file"))
    activity.record(
        "t", {}, "refused", 0, "stdio", reason, lambda text: text.replace("s3cret", "■")
    )
    assert str(activity.latest()[0].reason) == "a ■, b ■"
    activity.close()
    assert not any(b"s3cret" in file.read_bytes() for file in tmp_path.iterdir())
