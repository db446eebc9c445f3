"""Text as both views show it to a person."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from coding_apps.chat.events import Checkpoint, MissionProgress, Result, Retry, SessionEntry
from coding_kit.base.replies import clip, count

# Control characters, and the marks that make a line read in another order than it runs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SUBJECTS = (
    "command",
    "query",
    "url",
    "source",
    "destination",
    "path",
    "symbol",
    "new_name",
    "glob",
    "change",
    "job",
)


def plain(text: str) -> str:
    """Text that cannot act on a terminal: what could is spelled out, as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shown_url(url: str) -> str:
    """Without what may be a secret: a login, a query, and what looks like a token in the path."""
    url = re.sub(r"(?<=://)[^/?#]*@", "[redacted]@", url)
    url = re.sub(r"(?<=/)(?=[\w=~-]*\d)[\w=~-]{20,}(?=[/?#]|$)", "[redacted]", url)
    return re.sub(r"([?#]).+", r"\1[redacted]", url)


def call_subject(arguments: Mapping[str, Any]) -> str:
    """What a call is about, on one short line."""
    words = [str(arguments[name]) for name in _SUBJECTS if arguments.get(name)]
    for name in ("edits", "files"):
        if isinstance(entries := arguments.get(name), list):
            words += [
                str(one["path"]) for one in entries if isinstance(one, dict) and "path" in one
            ]
    if isinstance(paths := arguments.get("paths"), list):
        words += map(str, paths)
    if isinstance(commands := arguments.get("then"), list):
        words += [f"then {command}" for command in commands]
    if isinstance(items := arguments.get("items"), list):
        words.append(count(len(items), "item"))
    subject = " ".join(dict.fromkeys(words)) or " ".join(
        value if isinstance(value, str) else json.dumps(value) for value in arguments.values()
    )
    return clip(plain(" ".join(subject.split())), 100)


def retry_line(retry: Retry) -> str:
    return f"{clip(retry.reason, 200)} Trying again in {retry.seconds:.0f} s."


def mission_line(mission: MissionProgress) -> str:
    steps, files, facts = mission.steps, mission.files, []
    if steps:
        facts.append(f"{sum(step.done for step in steps)} of {count(len(steps), 'step')}")
    if files:
        facts.append(f"{sum(not file.problems for file in files)} of {count(len(files), 'file')}")
    if mission.state == "complete":
        facts = ["complete", *(file.path for file in mission.files)]
    kind = "Read-only mission" if mission.read_only else "Mission"
    return f"{kind} {mission.skill}: {', '.join(facts)}"


def session_line(entry: SessionEntry) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.updated))
    facts = count(entry.prompts, "prompt") + (", this one" if entry.current else "")
    return f"{entry.number:>2}  {when}  {clip(entry.title, 50)} ({facts})"


def checkpoint_line(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.number:>2}  {clip(' '.join(checkpoint.prompt.split()), 70)}"


def error_line(result: Result, switch: str) -> str:
    """A failed result. `switch` is how this view changes the model."""
    said = result.error if result.missing else clip(result.error, 2_000)
    if result.status != "quota":
        return said
    others = f": {', '.join(result.other_models)}" if result.other_models else ""
    return f"{said}\nAnother model may have quota left. {switch} names one{others}."
