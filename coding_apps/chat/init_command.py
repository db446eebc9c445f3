"""`mcp-coding-agent init`: start a skill in a project, or copy the built-in ones there."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing

import mcp_coding_agent
from coding_apps.chat.folder_choice import choose_folder
from coding_apps.chat.options import WORKSPACE_HELP
from coding_apps.chat.skills import FOLDERS, ID
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import PROGRAM, Parser
from coding_kit.server.call import Call
from coding_kit.skills import built_in, mission, skill

_TEMPLATE = """\
---
name: {id}
description: Say what this skill does and when to use it. The model chooses by this.
---

# {id}

Write the steps here, as you would for a new colleague.
"""


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = Parser(f"{PROGRAM} init", f"Start a skill for the chat, in {FOLDERS[0]}.")
    parser.add_argument("workspace", nargs="?", metavar="WORKSPACE", help=WORKSPACE_HELP)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--skill", default="my-skill", metavar="ID", help="(default: my-skill)")
    add("--skill-pack", choices=[*built_in.PACKS, "all"], help="copy built-in skills, to edit")
    flags = parser.parse_args(arguments)
    if not ID.fullmatch(flags.skill):
        raise Refusal(
            "A skill's id is up to 64 letters, digits and hyphens, such as release-notes."
        )
    skills = {flags.skill: {skill.FILE: _TEMPLATE.format(id=flags.skill)}}
    if flags.skill_pack:
        skills = {id: _files(id) for id in built_in.PACKS.get(flags.skill_pack, built_in.IDS)}

    at_terminal = bool(sys.stdin and sys.stdin.isatty())
    project = mcp_coding_agent.open_workspace(
        choose_folder(flags, environ, "init", may_ask=at_terminal)
    )
    parts = mcp_coding_agent.open_parts(project)
    with closing(parts.journal):
        parts.recover()
        for id, files in skills.items():
            named = {f"{FOLDERS[0]}/{id}/{name}": text for name, text in files.items()}
            there = [n for n in named if mcp_coding_agent.resolve_safe_path(n, project).exists()]
            if there and not flags.skill_pack:
                raise Refusal(f"{there[0]} exists already. --skill names another.")
            if there:
                print(f"Left as it is: {project.root / there[0]}")
                continue
            for name, text in named.items():
                mcp_coding_agent.write_file(parts, Call(), path=name, content=text, mode="create")
                print(f"Created {project.root / name}")
            print(f"Edit it, then write @skill:{id} in the chat.")
    return 0


def _files(id: str) -> dict[str, str]:
    folder = built_in.load(id).folder
    return {name: (folder / name).read_text("utf-8") for name in (skill.FILE, mission.FILE)}
