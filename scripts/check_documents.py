"""Compare what `read_file` gives for Word, Excel and PowerPoint files with what LibreOffice shows.

Usage: check_documents.py [--cache FOLDER] FOLDER...  Needs `soffice` and `pdftotext` on PATH.

LibreOffice prints a document or a deck to PDF, and saves each sheet as CSV, as it is shown. A
document agrees if we give every word of the print; a workbook, if we give every cell's text in its
row. We may give more, such as hidden text and notes.
"""

import argparse
import csv
import hashlib
import re
import shutil
import subprocess
import tempfile
import time
import unicodedata
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from coding_kit.base import limits
from coding_kit.structure import media_jobs
from coding_kit.structure.child import Child
from coding_kit.structure.documents import DOCUMENT_NAME

AS_SHOWN = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
# LibreOffice writes these in the form of its own country.
LOCAL_DATE = re.compile(r"\A(\d\d?)/(\d\d?)/(\d{4})")
MARKS = re.compile(r"\[struck out: ([^\]]*)\]|\^")
SECONDS = 60
CHILD = Child()


def ours(path: Path) -> tuple[str, str]:
    """The whole text, or else why there is none. The tool would start a child for each page."""
    given = (path.read_bytes(), limits.MEDIA_MEMORY_BYTES, 1, 0, 10**9, "")
    rows = CHILD.run(media_jobs.__name__, "document", given, limits.MEDIA_SECONDS)
    if rows and len(rows) > 1:
        return "\n".join(rows[2]), ""
    return "", rows[0][0] if rows else "costly"


def converted(path: Path, form: str, cache: Path) -> list[Path]:
    """No file if LibreOffice cannot open it."""
    folder = cache / hashlib.sha256(path.read_bytes()).hexdigest()[:20]
    if not folder.exists():
        folder.mkdir()
        profile = f"-env:UserInstallation={(cache / 'profile').as_uri()}"
        source = shutil.copy(path, cache / f"sample{path.suffix}")
        command = [
            "soffice",
            profile,
            "--headless",
            "--convert-to",
            form,
            "--outdir",
            folder,
            source,
        ]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            process.wait(SECONDS)
        except psutil.TimeoutExpired:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
    return sorted(folder.glob("sample*"))


def squeezed(text: str) -> str:
    return re.sub(r"\s|\\n|\\(?=\|)", "", unicodedata.normalize("NFKC", text)).casefold()


def missing_words(text: str, printed: list[Path]) -> tuple[int, list[str]]:
    """A print breaks and joins words, so each may stand anywhere in our text."""
    theirs = subprocess.run(["pdftotext", "-raw", printed[0], "-"], capture_output=True).stdout
    words = set(re.findall(r"\w+", unicodedata.normalize("NFKC", theirs.decode())))
    whole = squeezed(text)
    unmarked = squeezed(re.sub(r"\[[^\[\]:]*: |[\]^]| <[^<>]*>", "", text))
    return len(words), sorted(
        w for w in words if not (squeezed(w) in whole or squeezed(w) in unmarked)
    )


def missing_cells(text: str, tables: list[Path]) -> tuple[int, list[str]]:
    rows = dict[tuple[str, int], str]()
    for sheet in re.split(r"(?m)^# Sheet \d+: ", text)[1:]:
        name = squeezed(sheet.partition("\n")[0].rpartition(" (")[0])
        rows |= {(name, int(n)): row for n, row in re.findall(r"(?m)^\| (\d+)[^|]*(.*)", sheet)}
    total, missing = 0, []
    for table in tables:
        name = squeezed(table.stem.removeprefix("sample-"))
        # LibreOffice renames a sheet that clashes with its own first one.
        name = "sheet1" if name == "sheet1-1" else name
        with table.open(encoding="utf-8", errors="replace", newline="") as file:
            for number, cells in enumerate(csv.reader(file), 1):
                row = rows.get((name, number), "")
                row = squeezed(row + MARKS.sub(r"\1", row))
                for cell in filter(str.strip, cells):
                    total += 1
                    dated = LOCAL_DATE.sub(lambda d: f"{d[3]}-{d[1]:0>2}-{d[2]:0>2}", cell)
                    forms = (
                        lead + squeezed(c) + end
                        for c in (cell, dated)
                        for lead in "|]"
                        for end in "|["
                    )
                    if not any(form in row for form in forms) and "notcalculated]" not in row:
                        missing.append(f"{name}!{number} {cell[:40]!r}")
    return total, missing


def verdict(path: Path, cache: Path, totals: Counter[str]) -> tuple[str, str]:
    is_sheet = path.suffix.lower().startswith(".xl")
    text, cause = ours(path)
    if cause in ("old", "encrypted"):
        return f"refused: {cause}", ""
    files = converted(path, AS_SHOWN if is_sheet else "pdf", cache)
    if cause:
        return f"refused: {cause}" + ", though LibreOffice opens it" * bool(files), cause * bool(
            files
        )
    if not files:
        return "read, though LibreOffice cannot open it", ""
    total, missing = (missing_cells if is_sheet else missing_words)(text, files)
    unit = "cells" if is_sheet else "words"
    totals.update({f"{unit} compared": total, f"{unit} that differ": len(missing)})
    if missing:
        return "read, and differs", f"{len(missing)} of {total} {unit}: {' '.join(missing[:8])}"
    return "read, and agrees", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps LibreOffice's readings between runs")
    flags = parser.parse_args()
    csv.field_size_limit(10**9)
    counts, totals, began = Counter[str](), Counter[str](), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        cache = (flags.cache or Path(scratch)).resolve()
        cache.mkdir(exist_ok=True)
        for path in sorted(path for folder in flags.folders for path in folder.rglob("*")):
            if DOCUMENT_NAME.search(path.name) and path.is_file():
                outcome, detail = verdict(path, cache, totals)
                counts[outcome] += 1
                if detail:
                    print(f"{path}: {detail}", flush=True)
    print(f"{counts.total()} files in {time.monotonic() - began:.0f} s")
    for name, number in [*sorted(counts.items()), *totals.items()]:
        print(f"{number:>9,} {name}")


if __name__ == "__main__":
    main()
