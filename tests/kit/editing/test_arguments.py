"""The forms in which a model sends arguments."""

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.server.toolbox import Toolbox

TOOLS = Toolbox()


@TOOLS.add("run")
def chain(parts, then: list[str] | None = None):
    """Takes a list of strings."""


def test_a_list_of_strings_has_a_plain_schema():
    properties = TOOLS["chain"].listing["inputSchema"]["properties"]
    assert properties == {"then": {"type": "array", "items": {"type": "string"}}}


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        (["a b", "true", '{"c": 1}'], ["a b", "true", '{"c": 1}']),
        ('["a b", "c"]', ["a b", "c"]),
        ("a b", ["a b"]),
        ("true", ["true"]),
        ("[ -f x ]", ["[ -f x ]"]),
        ("", []),
    ],
)
def test_a_list_of_strings_is_taken_as_it_was_meant(sent, meant):
    assert TOOLS["chain"].bind({"then": sent}) == ({"then": meant}, None)


@pytest.mark.parametrize("sent", [[{"command": "a"}], [["a"]], [None], 3])
def test_other_items_are_refused(sent):
    with pytest.raises(Refusal, match="then must be a list of strings"):
        TOOLS["chain"].bind({"then": sent})
