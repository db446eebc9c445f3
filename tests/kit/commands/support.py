"""A foreground command that waits while the test acts as the owner."""

from contextlib import contextmanager

from tests.harness import until
from tests.kit.journal.support import command_for


@contextmanager
def while_running(agent, root, source):
    """`source` calls `pause()`. Gives the future reply, which is there after the block."""
    command = command_for(root, source.replace("pause()", "pause('on')"), "foreground.py")
    reply = agent.start("run_command", command=command)
    until((root / "__pycache__/waiting-on").exists)
    yield reply
    (root / "__pycache__/on").touch()
    reply.result()
    for name in ("on", "waiting-on"):
        (root / "__pycache__" / name).unlink()
