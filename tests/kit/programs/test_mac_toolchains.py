"""What Swift and pnpm are given at the `seatbelt` level. Only a Mac can show that it suffices."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from coding_kit.sandbox import seatbelt
from coding_kit.sandbox.backend_choice import Choice
from coding_kit.sandbox.policy import Prefix
from mcp_coding_agent import MACOS
from tests.command_support import fake_program, output_of, script
from tests.harness import posix_only, write_tree
from tests.kit.sandbox.test_seatbelt import allows

pytestmark = posix_only

XCODE = (
    "xcodebuild -IDEPackageSupportDisableManifestSandbox=YES"
    " -IDEPackageSupportDisablePluginExecutionSandbox=YES ENABLE_USER_SCRIPT_SANDBOXING=NO"
    " OTHER_SWIFT_FLAGS=$(inherited) -disable-sandbox"
)


@pytest.fixture
def profiles(monkeypatch):
    """Commands run as on a Mac, but with their profile put here in place of being applied."""
    made, tables = [], replace(MACOS, temp_folders=["/private/elsewhere"])

    class Unapplied(seatbelt.Seatbelt):
        def prefix(self, policy, resources):
            made.append(seatbelt.profile(policy, tables))
            return Prefix([])

    monkeypatch.setattr("coding_kit.sandbox.sandbox.choose", lambda *_: Choice(Unapplied(tables)))
    return made


def test_swift_and_xcode_start_no_sandbox_inside_ours(profiles, connect, environ):
    for name in ("swift", "swiftc", "xcodebuild", "xcrun"):
        fake_program(Path(environ["HOME"], ".local/bin", name), name)
    agent = connect()
    for command, ran in {
        "swift test --filter A": "swift test --disable-sandbox --filter A",
        "swift build --disable-sandbox": "swift build --disable-sandbox",
        "xcrun --sdk macosx swift build": "xcrun --sdk macosx swift build --disable-sandbox",
        "swift format swiftc": "swift format swiftc",
        "swiftc a.swift": "swiftc -disable-sandbox a.swift",
        "xcodebuild": XCODE,
        "xcrun xcodebuild -scheme App test": f"xcrun {XCODE} -scheme App test",
        "xcodebuild -version": "xcodebuild -version",
    }.items():
        assert output_of(agent.ok("run_command", command=command)) == ran


@pytest.mark.parametrize("moved", [False, True])
def test_pnpm_is_told_its_store_and_writes_nothing_around_it(
    profiles, connect, environ, root, moved
):
    home = Path(environ["HOME"]).resolve()
    pnpm = home / ("elsewhere" if moved else "Library/pnpm")
    environ |= {"PNPM_HOME": str(pnpm)} if moved else {}
    write_tree(root, {"pnpm-lock.yaml": ""})
    command = script(root, "import os; print(os.environ['pnpm_config_store_dir'])")
    agent = connect()
    assert Path(output_of(agent.ok("run_command", command=command))).resolve() == pnpm / "store"
    assert allows(profiles[-1], "file-write-data", pnpm / "store/v11/index.db")
    assert not allows(profiles[-1], "file-write-data", pnpm / "bin/pnpm")

    (noted := home / "chosen/store").mkdir(parents=True)
    notes = json.dumps({"storeDir": f"{noted}/v11"}, indent=2)
    write_tree(root, {"node_modules/.modules.yaml": notes})
    assert output_of(agent.ok("run_command", command=command)) == str(noted)
    assert not allows(profiles[-1], "file-write-data", noted / "v11/index.db")
