"""Which project an owner's command is about, and what a typed path means in it."""

import argparse
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import mcp_coding_agent
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.settings import load_settings
from coding_kit.journal.changes import is_under
from coding_kit.server.parts import Parts


@contextmanager
def open_project(
    named: str | None, environ: Mapping[str, str], start: Path | None = None
) -> Iterator[Parts]:
    """By default the nearest folder with a history, from `start` or the current one upwards."""
    with refusing("open the current folder"):
        here = start or Path.cwd()
    parts = _find(named, environ, here)
    with closing(parts.journal):
        parts.recover()
        yield parts


def _find(named: str | None, environ: Mapping[str, str], here: Path) -> Parts:
    def opened(folder: str | None) -> Parts:
        settings = load_settings(argparse.Namespace(workspace=folder), environ, Path.cwd())
        return mcp_coding_agent.open_parts(mcp_coding_agent.open_workspace(settings))

    if named is None and not environ.get("MCP_WORKSPACE_DIR"):
        for folder in (here, here / "my_coding_workspace", *here.parents):
            with suppress(Refusal):
                parts = opened(str(folder))
                if parts.journal.exists():
                    return parts
        configured = opened(None)
        if configured.workspace.settings.workspace_is_default:
            with suppress(Refusal):
                return opened(str(here))
        return configured
    return opened(named)


def name_in(parts: Parts, typed: str) -> str:
    """A path counts from the current folder if that is in the project, else from its top."""
    project, here = parts.workspace, Path.cwd().resolve()
    path = Path(os.path.abspath((here if project.holding(here) else project.root) / typed))
    # The last name may be a link that a change made, or be gone.
    for real in (path.parent.resolve() / path.name, path.resolve()):
        if project.holding(real):
            return project.relative(real)
    # Changes stay in the history after their folder's grant is withdrawn.
    name = project.relative(path.parent.resolve() / path.name)
    recorded = (each for change in parts.journal.recent(2**31) for each in change.names)
    if not project.root.is_relative_to(path) and any(is_under(each, name) for each in recorded):
        return name
    raise Refusal(f"{typed} is not in {project.root}.")
