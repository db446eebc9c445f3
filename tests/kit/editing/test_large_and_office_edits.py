"""Files that the editing tools treat by their kind."""

import json

from tests.harness import write_tree
from tests.kit.editing.test_documents import OFFICE_FOLDER, p, word


def test_an_office_file_is_not_written_or_patched(agent, root):
    data = word(p("Hello"), **OFFICE_FOLDER)
    write_tree(root, {"a.docx": data, "renamed": data})
    for name in ("a.docx", "renamed", "new.xlsx", "NEW.PPTX"):
        for mode in ("overwrite", "append"):
            agent.refused_as("edit.document", "write_file", path=name, content="a", mode=mode)
    agent.refused_as("edit.document", "patch_file", path="a.docx", search="Hello", replace="a")
    assert {file.name: file.read_bytes() for file in root.iterdir()} == dict.fromkeys(
        ["a.docx", "renamed"], data
    )
    agent.ok("write_file", path="export.xls", content="<table></table>")
    agent.ok("copy_file", source="a.docx", destination="b.docx")


def test_a_notebook_that_is_mostly_outputs_is_read_searched_patched_and_undone(agent, root):
    output = {
        "output_type": "display_data",
        "metadata": {},
        "data": {"image/png": "A" * 24_000_000},
    }
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "outputs": [output]}
    raw = json.dumps({"cells": [cell | {"source": ["plot(1)"]}], "nbformat": 4}).encode()
    write_tree(root, {"a.ipynb": raw})
    assert "2|plot(1)\nout: [image/png]" in agent.ok("read_file", path="a.ipynb", cells=True)
    assert "2|plot(1)" in agent.ok("search_code", query="plot")
    agent.ok("patch_file", path="a.ipynb", search="plot(1)", replace="plot(2)")
    assert (root / "a.ipynb").read_bytes() == raw.replace(b"plot(1)", b"plot(2)")
    agent.ok("undo_patch")
    assert (root / "a.ipynb").read_bytes() == raw
