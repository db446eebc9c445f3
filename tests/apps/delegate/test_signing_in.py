"""What the owner is told when Gemini CLI has no login that works."""

import pytest

from tests import harness


@pytest.mark.parametrize(
    "said",
    [
        "Please set an Auth method in your settings.json",
        "IneligibleTierError: This client is no longer supported for Gemini Code Assist for "
        "individuals.",
    ],
)
def test_the_advice_is_a_key_or_the_other_agent(said, project, serve, tmp_path, environ):
    program = harness.stand_in(tmp_path / "other/gemini", f"import sys; sys.exit({said!r})")
    environ["AGY_BIN"] = str(program)
    reply = serve("--agent", "gemini").refused("agy_ask", prompt="a")
    assert reply.startswith("gemini is not logged in. The owner can set GEMINI_API_KEY")
    assert "only with a Gemini Code Assist licence" in reply and "`--agent agy`" in reply
