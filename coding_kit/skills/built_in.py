"""The four skills of the package, for the chat and as the server's MCP prompts.

The audits tell the model to write no exploit payload; no code checks that.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from coding_kit.skills import mission, skill

PACKS = {
    "repo-docs": ("repo-tech-docs", "repo-domain-docs"),
    "security": ("crud-owasp-static-audit",),
    "chained-vulns": ("chained-vulnerability-static-audit",),
}
IDS = tuple(id for pack in PACKS.values() for id in pack)

_FOLDER = Path(__file__).resolve().parent / "texts"


@cache
def load(id: str) -> skill.Skill:
    lines = (_FOLDER / id / skill.FILE).read_text(encoding="utf-8").splitlines()
    return skill.parse_skill(_FOLDER / id, lines)


def mission_of(id: str) -> mission.Mission:
    path = _FOLDER / id / mission.FILE
    return mission.parse_mission(path.read_bytes(), path)


def as_prompt(id: str) -> Callable[[str], str]:
    """For a client that keeps no ledger, so the mission is only told."""

    def prompt(focus: str = "") -> str:
        parts = [load(id).body, f"## What finished means\n\n{mission_of(id).brief()}"]
        return "\n\n".join([*parts, f"The user's focus: {focus}"] if focus.strip() else parts)

    return prompt
