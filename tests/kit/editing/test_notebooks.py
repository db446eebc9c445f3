import json
from contextlib import closing

import nbformat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coding_kit.editing.patching import Edit
from coding_kit.server.call import Call
from tests.harness import open_parts, write_tree


def code(source, *outputs):
    return {"cell_type": "code", "execution_count": 1, "outputs": list(outputs), "source": source}


def printed(text):
    return {"name": "stdout", "output_type": "stream", "text": text.splitlines(True)}


def notebook(*cells, as_lines=True, **layout):
    cells = [{"id": f"c{n}", "metadata": {}, **cell} for n, cell in enumerate(cells)]
    for cell in cells if as_lines else ():
        cell["source"] = cell["source"].splitlines(True)
    kernel = {"kernelspec": {"display_name": "Python 3", "name": "python3"}}
    document = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False} | layout) + "\n"


PLOT = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "A" * 5_000_000}}
ERROR = {"output_type": "error", "ename": "KeyError", "evalue": "'x'", "traceback": ["long"]}
TITLE = {"cell_type": "markdown", "source": "# Prices"}
SUM = code('rate = 1\nprint("sum")', printed("only printed\n" + "row\n" * 50))


@pytest.fixture
def shop(root):
    write_tree(root, {"a.ipynb": notebook(TITLE, SUM, code("plot(rate)", PLOT, ERROR))})
    return root / "a.ipynb"


def test_cells_are_shown_with_short_outputs(agent, shop):
    assert "cells=true" in agent.ok("read_file", path="a.ipynb", end_line=3)
    assert agent.ok("read_file", path="a.ipynb", cells=True).split("\n") == [
        *["[cell 1 (markdown)]", "2|# Prices", "[cell 2 (code)]", "4|rate = 1", '5|print("sum")'],
        *["out: only printed", *["out: row"] * 3, "out: [43 more lines]", *["out: row"] * 4],
        *["[cell 3 (code)]", "7|plot(rate)", "out: [image/png]", "out: KeyError: 'x'"],
    ]
    part = agent.ok("read_file", path="a.ipynb", cells=True, start_line=4, end_line=4)
    assert part == "[in cell 2 (code)]\n4|rate = 1\n[lines 4 to 4 of 7]"


def test_a_search_sees_the_sources(agent, shop):
    reply = agent.ok("search_code", query='print("sum")', context=1)
    assert reply.endswith('in cell 2 (code):\n4-rate = 1\n5|print("sum")\n[cell 3 (code)]')
    assert "No hits" in agent.ok("search_code", query="cell")


def test_a_patch_changes_one_cells_source(agent, shop):
    reply = agent.ok("patch_file", path="a.ipynb", search="rate = 1", replace='rate = 2\nc = "€"')
    assert 'in cell 2 (code):\n-4|rate = 1\n+4|rate = 2\n+5|c = "€"' in reply
    changed = SUM | {"source": 'rate = 2\nc = "€"\nprint("sum")'}
    assert shop.read_bytes() == notebook(TITLE, changed, code("plot(rate)", PLOT, ERROR)).encode()
    nbformat.validate(nbformat.read(shop, 4))


def test_what_a_patch_refuses_and_what_it_does_to_the_json(agent, root):
    write_tree(root, {"a.ipynb": notebook(TITLE, SUM, code("plot(rate)"))})

    def refused(search, replace="x"):
        return agent.refused("patch_file", path="a.ipynb", search=search, replace=replace)

    assert "2 places in a.ipynb (lines 4, 7)" in refused("rate")
    assert "patch.not_found" in refused("only printed").kinds
    assert "[cell 3 (code)]" in refused('print("sum")\nplot(rate)')
    assert "notebook.bad_json" in refused('"name": "python3"').kinds
    assert "notebook.across_cells" in refused("plot", "\ufdd0").kinds
    reply = agent.ok("patch_file", path="a.ipynb", search='"python3"', replace='"pypy"')
    assert "Matched in the JSON" in reply and '"pypy"' in (root / "a.ipynb").read_text()


def test_a_damaged_notebook_is_named_and_can_be_mended(agent, root):
    assert "JSON is invalid" in agent.ok("write_file", path="a.ipynb", content='{"cells": [}')
    assert "line 1" in agent.refused("read_file", path="a.ipynb", cells=True)
    agent.ok("patch_file", path="a.ipynb", search="[}", replace="[]}")
    assert agent.ok("read_file", path="a.ipynb", cells=True) == "[no cells]"


SOURCES = st.text('ab é😀"\\\t\n', max_size=12)


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(SOURCES, min_size=5, max_size=5),
    st.sampled_from([1, 2, "\t"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["\n", "\r\n"]),
)
def test_only_that_source_changes_in_any_layout(
    root, environ, texts, indent, escaped, as_lines, ending
):
    other, head, tail, old, new = texts
    old, new = f"<{old}0>", f"<{new}1>"

    def saved(middle):
        cells = code(other + "é"), code(f"{head}.{middle}{tail}", printed(old)), TITLE
        text = notebook(*cells, as_lines=as_lines, indent=indent, ensure_ascii=escaped)
        return text.replace("\n", ending).encode()

    file = root / "a.ipynb"
    file.write_bytes(saved(old))
    parts = open_parts(root, environ)
    with closing(parts.journal):
        parts.editor(Call()).patch([Edit(file, old, new)], dry_run=False)
        assert file.read_bytes() == saved(new)
        nbformat.validate(nbformat.read(file, 4))
        # The owner's later edit of another cell stays.
        file.write_bytes(saved(new).replace(b"# Prices", b"# Costs"))
        parts.history.undo()
    assert file.read_bytes() == saved(old).replace(b"# Prices", b"# Costs")


def test_a_cell_whose_keys_no_longer_fit_its_type_is_named(agent, root):
    write_tree(root, {"a.ipynb": notebook(TITLE, code("x"))})
    reply = agent.ok("patch_file", path="a.ipynb", search='"code"', replace='"markdown"')
    assert 'a markdown cell has "outputs"' in reply
    with pytest.raises(nbformat.ValidationError):
        nbformat.validate(nbformat.read(root / "a.ipynb", 4))
    edits = [{"search": row, "replace": ""} for row in ('"outputs": [],', '"execution_count": 1,')]
    assert "invalid" not in agent.ok("patch_file", path="a.ipynb", edits=edits)
    nbformat.validate(nbformat.read(root / "a.ipynb", 4))
