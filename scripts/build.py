"""Build the wheel, the Windows ZIP and the .mcpb bundle, from the files allowed below.

Usage: build.py [--into FOLDER] [wheel] [zip] [mcpb]. Needs git and uv; the ZIP, micromamba
and npm too.
"""

import argparse
import io
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Sequence
from pathlib import Path

import fetch_mxc
import windows_python
from windows_python import CHECKOUT

NAME = "mcp-coding-agent"
VERSION = runpy.run_path(str(CHECKOUT / "coding_kit" / "__init__.py"))["VERSION"]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

# Git's patterns. Only tracked files count, so nothing that lies about in a checkout is packed.
IN_WHEEL = "pyproject.toml README.md LICENSE mcp_coding_agent.py coding_kit coding_apps".split()
IN_ZIP = """
    README*.md CHANGELOG.md LICENSE docs start_mcp.cmd run_server.cmd panel.cmd scripts/prepare.cmd
""".split()
IN_MCPB = ["LICENSE"]

MAIN = "import sys\n\nfrom coding_apps.cli import main\n\nsys.exit(main())\n"


def copy_tracked(patterns: Sequence[str], target: Path) -> None:
    command = ["git", "ls-files", "-z", "--error-unmatch", *patterns]
    for name in subprocess.check_output(command, cwd=CHECKOUT, text=True).split("\0")[:-1]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CHECKOUT / name, target / name)


def build_wheel(work: Path) -> Path:
    copy_tracked(IN_WHEEL, work / "source")
    options = ["-q", "--wheel", "--python", sys.executable, "--out-dir", str(work)]
    subprocess.run(["uv", "build", *options, work / "source"], check=True)
    return next(work.glob("*.whl"))


def build_zip(work: Path, wheel: Path) -> Path:
    # A short name, as Explorer unpacks no path of over 260 characters.
    folder = work / "zip" / NAME
    copy_tracked(IN_ZIP, folder)
    windows_python.assemble(folder / "python", windows_python.user_extras())
    windows_python.install(folder / "python", "--no-deps", wheel)
    fetch_mxc.fetch(folder / "python" / fetch_mxc.RELEASE["FOLDER"])
    (folder / f"{NAME}.exe").write_bytes(movable_program(work))
    return pack(folder.parent, work / f"{NAME}-{VERSION}-windows-x64.zip")


def movable_program(work: Path) -> bytes:
    """The .exe that pip makes for a script, except that it finds Python relative to itself."""
    windows_python.install(work / "tools", "distlib")
    launcher = work / "tools/Lib/site-packages/distlib/t64.exe"
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr("__main__.py", MAIN)
    # -I keeps out the variables and packages of any other Python.
    return launcher.read_bytes() + b"#!<launcher_dir>\\python\\python.exe -I\n" + script.getvalue()


def build_mcpb(work: Path, wheel: Path) -> Path:
    """A bundle of type `uv`: the host installs the wheel's dependencies for its own system."""
    folder = work / "mcpb"
    copy_tracked(IN_MCPB, folder)
    shutil.copy(wheel, folder)
    project = f"""\
[project]
name = "{NAME}-bundle"
version = "{VERSION}"
requires-python = "{PROJECT["requires-python"]}"
dependencies = ["{NAME}"]

[tool.uv.sources]
{NAME} = {{ path = "{wheel.name}" }}
"""
    arguments = ["run", "--directory", "${__dirname}", "server.py", "${user_config.project}"]
    manifest = {
        "manifest_version": "0.4",
        "name": NAME,
        "version": VERSION,
        "description": PROJECT["description"],
        "author": {"name": NAME},
        "license": PROJECT["license"],
        "server": {
            "type": "uv",
            "entry_point": "server.py",
            "mcp_config": {"command": "uv", "args": [*arguments, "--no-http"]},
        },
        "tools_generated": True,
        "compatibility": {"platforms": ["darwin", "linux", "win32"]},
        "user_config": {
            "project": {
                "type": "directory",
                "title": "Project folder",
                "description": "The one folder that the model may read, edit and test",
                "required": True,
            }
        },
    }
    (folder / "pyproject.toml").write_text(project, encoding="utf-8")
    (folder / "server.py").write_text(MAIN, encoding="utf-8")
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    return pack(folder, work / f"{NAME}-{VERSION}.mcpb")


def pack(folder: Path, target: Path) -> Path:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(folder))
    return target


def refuse_own_paths(package: Path, folders: Sequence[Path]) -> None:
    marks = [os.fsencode(folder) for folder in folders]
    with zipfile.ZipFile(package) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if any(mark in content for mark in marks):
                sys.exit(f"{name} in {package.name} holds a path of this machine.")


def main() -> None:
    builders = {"wheel": lambda _, wheel: wheel, "zip": build_zip, "mcpb": build_mcpb}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="wheel, zip or mcpb (default: all)")
    parser.add_argument("--into", type=Path, default=CHECKOUT / "dist", help="default: dist")
    flags = parser.parse_args()
    if unknown := set(flags.kinds) - builders.keys():
        parser.error(f"unknown kind {min(unknown)}")
    flags.into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="build-") as name:
        work = Path(name).resolve()
        wheel = build_wheel(work)
        for kind in flags.kinds or builders:
            package = builders[kind](work, wheel)
            refuse_own_paths(package, [work, CHECKOUT])
            print(f"{shutil.copy(package, flags.into)} ({package.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
