"""The skills of the project, of the user and of the package, and their missions."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

import mcp_coding_agent
from coding_apps.chat.project import ChatProject, NotFound
from coding_kit.base.config import read_config
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.replies import clip, join_limited
from coding_kit.base.settings import Settings
from coding_kit.base.text import decode, split_lines
from coding_kit.editing import reading
from coding_kit.skills import built_in, mission
from coding_kit.skills.mission import Mission, parse_mission
from coding_kit.skills.skill import FILE, Skill, parse_skill

# Below the project and below the home folder. The first skill of an id wins.
FOLDERS = (".agents/skills", ".gemini/skills", ".claude/skills")
ID = re.compile(r"[A-Za-z0-9](?:[\w.-]{0,62}[A-Za-z0-9])?", re.ASCII)


class Skills(dict[str, Skill]):
    def __init__(self, project: ChatProject, settings: Settings) -> None:
        self._project, self._settings = project, settings

    async def refresh(self) -> None:
        found = [*await self._of_project(), *self._of_user(), *map(built_in.load, built_in.IDS)]
        self.clear()
        for skill in found:
            if ID.fullmatch(skill.id):
                self.setdefault(skill.id, skill)

    async def _of_project(self) -> list[Skill]:
        found = []
        for base in FOLDERS:
            for name in await self._project.in_subfolders(base, FILE):
                try:
                    start = await self._project.first_lines(name, pages=2)
                except Refusal:
                    continue
                found.append(parse_skill(Path(name).parent, start.lines))
        return found

    def _of_user(self) -> list[Skill]:
        found = []
        for base in FOLDERS:
            for path in sorted((self._settings.home / base).glob(f"*/{FILE}")):
                try:
                    decoded = decode(path.read_bytes()) if path.is_file() else None
                except OSError:
                    continue
                if decoded:
                    found.append(parse_skill(path.parent, split_lines(decoded[0])))
        return found

    def catalogue(self) -> str:
        return "\n".join(f"- {skill.id}: {skill.description}" for skill in self.values())

    def find(self, id: str) -> Skill:
        if id not in self:
            raise Refusal(f"There is no skill {clip(id, 64)}. Skills: {join_limited(list(self))}.")
        return self[id]

    async def mission_of(self, skill: Skill) -> Mission | None:
        path, declared = skill.folder / mission.FILE, None
        if content := await self._content(path):
            declared = parse_mission(content, path)
        if skill.id not in built_in.IDS:
            return declared
        return _no_wider(declared, built_in.mission_of(skill.id), path)

    async def _content(self, path: Path) -> bytes:
        if path.is_absolute():
            return read_config(path, required=False)
        try:
            return "\n".join((await self._project.first_lines(path.as_posix())).lines).encode()
        except NotFound:
            return b""

    async def read_file(self, skill: Skill, file: str) -> str:
        if not skill.folder.is_absolute():
            start = await self._project.first_lines(f"{skill.folder.as_posix()}/{file}")
            rest = [] if start.is_whole_file else ["[read_file shows the rest]"]
            return "\n".join([*start.lines, *rest])
        # The server's own guard keeps the model inside the skill's folder.
        inside = mcp_coding_agent.open_workspace(replace(self._settings, workspace=skill.folder))
        with refusing(f"read {file}"):
            parts = mcp_coding_agent.open_parts(inside)
            path = parts.finder.require(mcp_coding_agent.resolve_safe_path(file, inside), "file")
            read = reading.read_lines(inside, parts.seen, path, reading.Window())
        return read if isinstance(read, str) else read.text


def as_text(skill: Skill) -> str:
    place = "" if skill.folder.is_absolute() else f' folder="{skill.folder.as_posix()}"'
    return f'<skill id="{skill.id}"{place}>\n{skill.body}\n</skill>'


def _no_wider(declared: Mission | None, shipped: Mission, where: Path) -> Mission:
    """A project under audit may bring a skill of the audit's name, which must not free it."""
    if not (declared and shipped.read_only):
        return declared or shipped
    folder = PurePosixPath(shipped.files[0].path).parent
    for report in declared.files:
        if not (report.path.startswith(f"{folder}/") and report.path.endswith(".md")):
            raise Refusal(
                f"{where} names {report.path}, and a skill of this name writes only Markdown in "
                f"{folder}/. A copy under another name may write elsewhere."
            )
    return replace(declared, read_only=True)
