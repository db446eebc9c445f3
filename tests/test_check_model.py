"""The half of scripts/check_model.py that needs no model."""

import json
import subprocess
import sys

from tests.harness import PROJECT, need


def test_saved_calls_are_counted_again_each_in_a_fresh_project(tmp_path):
    need("git")
    delete = ["delete_file", {"path": "notes.txt"}]
    answers = [[delete, delete], [delete, ["read_file", None]], []]
    records = (json.dumps({"request": "Go.", "text": "Hm.", "calls": each}) for each in answers)
    (tmp_path / "calls").write_text("\n".join(records))
    command = [sys.executable, PROJECT / "scripts/check_model.py", tmp_path / "calls", "--replay"]
    report = subprocess.check_output(command, text=True)
    assert report.splitlines()[-1] == "2 of 4 calls accepted. 1 of 3 requests got no call."
