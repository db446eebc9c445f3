"""Write stores.tar.gz with the release's own code.

    PYTHONPATH=<a checkout of commit b085f4d>:tests python tests/format_1/write_stores.py

The archive holds a state folder, whose two shares are named after their projects; the projects as
they were left; and `shop-at-start`.
"""

import tempfile
from pathlib import Path

import format_writing as writing
from coding_kit.access_key import AccessKey

import mcp_coding_agent

with tempfile.TemporaryDirectory() as folder:
    top = Path(folder)
    writing.die_halfway_through_a_batch(top, "replace")
    writing.write_shop(top)
    writing.write_other_stores(top, AccessKey(writing.settings_for(top, "shop")))
    mcp_coding_agent.open_workspace(writing.settings_for(top, "killed")).activity.set_paused(True)
    writing.pack(top, ["killed", "shop"], Path(__file__).with_name("stores.tar.gz"))
