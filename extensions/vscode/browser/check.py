"""Install the .vsix into code-server, and use it in Chromium with a scripted model.

Run it with the checkout's Python, after `npm run package`. Linux only.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

EXTENSION = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(EXTENSION.parent.parent))

from editor import Editor, code_server, write_settings  # noqa: E402
from steps import PROJECT_FILES, STEPS, Run  # noqa: E402

from tests.apps.chat.stand_in import StandIn  # noqa: E402
from tests.apps.panel.chromium import chromium  # noqa: E402
from tests.harness import free_port, isolated_environ, write_config, write_tree  # noqa: E402

CONFIG = """
port = {mcp_port}
panel.port = {panel_port}
chat.profile = "work"
chat.profiles.work = {{model = "scripted", base_url = "{url}", api_key_env = "GEMINI_API_KEY"}}
"""


@contextmanager
def opened(top: Path, launcher: str, vsix: Path, flags: argparse.Namespace) -> Iterator[Run]:
    environ, root, data = isolated_environ(top), top / "shop", top / "editor"
    write_tree(root, PROJECT_FILES)
    write_settings(data, {"codingAgent.program": str(top / "not installed")})
    with (
        StandIn() as model,
        code_server(launcher, vsix, data, environ) as (url, server),
        chromium() as browser,
    ):
        ports = {"mcp_port": free_port(), "panel_port": free_port()}
        write_config(environ, CONFIG.format(url=model.url, **ports))
        page = browser.new_context(viewport={"width": 1280, "height": 760}).new_page()
        editor = Editor(page)
        page.goto(window := f"{url}/?folder={root}")
        program = Path(sys.executable).with_name("mcp-coding-agent")
        try:
            yield Run(
                editor, window, model, root, data, program, server, flags.screenshot, flags.pictures
            )
        except Exception:
            page.screenshot(path=EXTENSION / "out" / "failure.png")
            print("The window is in out/failure.png.", file=sys.stderr)
            raise
        assert model.faults == [] and model.steps == []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--code-server", default="code-server", help="default: the one on PATH")
    parser.add_argument("--screenshot", type=Path, help="save the picture for the docs here")
    parser.add_argument("--pictures", type=Path, help="a folder for pictures of some steps")
    flags = parser.parse_args()
    launcher = shutil.which(flags.code_server) or sys.exit(f"{flags.code_server} was not found.")
    vsix = EXTENSION / "mcp-coding-agent.vsix"
    if not vsix.exists():
        sys.exit(f"`npm run package` makes {vsix.name}.")
    with (
        tempfile.TemporaryDirectory(prefix="vscode-") as top,
        opened(Path(top).resolve(), launcher, vsix, flags) as run,
    ):
        for step in STEPS:
            began = time.monotonic()
            step(run)
            name = step.__name__.replace("_", " ")
            print(f"ok  {name} ({time.monotonic() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
