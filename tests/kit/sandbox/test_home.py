"""How a toolchain finds its packages from the private home."""

import pytest

from coding_kit.sandbox.private_home import PrivateHome
from mcp_coding_agent import LINUX
from tests.harness import linux_only, write_tree

pytestmark = linux_only

INSTALLED = {"sdk/go.env": "# A comment\nGOPROXY=https://usual.test,direct\nGOSUMDB=off\n"}


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({}, {}, "direct"),
        (INSTALLED, {}, "https://usual.test,direct"),
        (INSTALLED, {"GOPROXY": "off"}, "off"),
    ],
)
def test_go_asks_the_hosts_cache_and_then_its_usual_proxy(tmp_path, files, variables, expected):
    real = tmp_path / "real"
    write_tree(real, {"go/pkg/mod/cache/download/a": "", "sdk/bin/go": "", **files})
    (real / "sdk/bin/go").chmod(0o755)
    env = {"PATH": str(real / "sdk/bin"), **variables}
    home, _ = PrivateHome(tmp_path / "private", real, env, {}, LINUX.toolchains).furnish(
        "go", (), True
    )
    assert home.env["GOPROXY"] == f"{(real / 'go/pkg/mod/cache/download').as_uri()},{expected}"
