"""Put the pinned x64 program of Microsoft's MXC, with its licence, in a folder.

Usage: fetch_mxc.py FOLDER. Needs npm, which asks the registry that it is set up for.
"""

import hashlib
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

RELEASE = runpy.run_path(
    str(Path(__file__).resolve().parent.parent / "coding_kit/sandbox/mxc_release.py")
)


def fetch(folder: Path) -> None:
    npm = shutil.which("npm") or sys.exit("npm is needed, to fetch the Windows sandbox.")
    with tempfile.TemporaryDirectory() as work:
        package = f"{RELEASE['PACKAGE']}@{RELEASE['VERSION']}"
        subprocess.run([npm, "pack", "--loglevel=error", package], cwd=work, check=True)
        unpack(next(Path(work).glob("*.tgz")), folder)


def unpack(package: Path, folder: Path) -> None:
    with tarfile.open(package) as archive:
        licence = archive.extractfile("package/LICENSE.md").read()
        program = archive.extractfile(f"package/bin/x64/{RELEASE['PROGRAM']}").read()
    if (found := hashlib.sha256(program).hexdigest()) != RELEASE["SHA256"]["x64"]:
        sys.exit(f"{RELEASE['PROGRAM']} has the SHA-256 {found}, which is not the pinned one.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "LICENSE.md").write_bytes(licence)
    (folder / RELEASE["PROGRAM"]).write_bytes(program)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
