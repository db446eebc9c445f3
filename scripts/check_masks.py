"""Count what replies would mask in public projects, so that false masks can be told.

Usage: check_masks.py FOLDER...

Each folder is a scratch checkout. Its dotenv template is filled in as a developer would: the
defaults stay, and an empty secret gets a random value. Then every text file that the tools can read
is masked. No file holds one of those random values, so each mask is listed, to be judged.
"""

import os
import re
import secrets
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from coding_kit.base import masking, secret_settings, text
from coding_kit.workspace.dotenv_files import DotenvFile
from tests.harness import isolated_environ, open_parts

TEMPLATES = (".env.example", ".env.sample")


def fill_in(root: Path) -> None:
    def filled(empty: re.Match[str]) -> str:
        return empty[0] + (secrets.token_urlsafe() * secret_settings.has_secret_name(empty[1]))

    for name in TEMPLATES:
        if (root / name).exists() and not (root / ".env").exists():
            template = (root / name).read_text(encoding="utf-8")
            (root / ".env").write_text(re.sub(r"(?m)^(\w+)=$", filled, template), encoding="utf-8")


def check(root: Path, environ: dict[str, str]) -> None:
    fill_in(root)
    parts = open_parts(root, environ)
    ws, masks, lines = parts.workspace, Counter[tuple[str, str]](), 0
    parts.secrets.learn()
    names = parts.finder.file_names()
    for name in names:
        if not ws.rules.is_hidden(name) and not os.path.islink(root / name):
            content = (text.decode((root / name).read_bytes()) or ("",))[0]
            lines += text.count_lines(content)
            masks.update(
                (mask, name) for mask in masking.MASK.findall(parts.secrets.masked(content))
            )
    print(f"{root.name}: {masks.total():,} masks in {lines:,} lines")
    for (mask, name), times in masks.items():
        print(f"  {times} x {mask} in {name}: {masking.unmasked(mask, lambda _: True)[:50]}")
    print("  hidden:", *filter(ws.rules.is_hidden, names))
    for name in filter(ws.rules.is_dotenv, sorted(os.listdir(root))):
        file = DotenvFile(ws, name)
        print(f"  {name}: {len(file.plain)} plain; secret:", *file.secret_names)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for folder in sys.argv[1:] or sys.exit(__doc__):
            check(Path(folder).resolve(), isolated_environ(Path(scratch)))
