"""A helper program on a pair of pipes, as a browser takes them on each system."""

import os
import sys
import time
from contextlib import ExitStack, closing

import pytest

from coding_kit.processes.piped import PipedProcess

ECHO = """
import os, sys
ends = [*map(int, sys.argv[1:])]
if sys.platform == "win32":
    import msvcrt
    ends = [msvcrt.open_osfhandle(handle, os.O_BINARY) for handle in ends]
print("what it prints is no message", flush=True)
os.write(ends[1], os.read(ends[0], 99).upper())
sys.exit("Error: the end")
"""


def test_messages_pass_over_descriptors_3_and_4(tmp_path):
    received, numbers = [], [3, 4]
    with ExitStack() as resources:
        helper = PipedProcess(resources)
        ends = {3: helper.its_input, 4: helper.its_output}
        if sys.platform == "win32":
            import msvcrt

            numbers = [*map(msvcrt.get_osfhandle, ends.values())]
        helper.start([sys.executable, "-c", ECHO, *map(str, numbers)], tmp_path, os.environ, ends)
    with closing(helper):
        helper.read(lambda pipe: pipe.readline(), received.append)
        helper.send(b"a\x1a\r\n")
        assert not helper.wait(lambda: len(received) > 1, time.monotonic() + 60)
    assert (received, helper.last_words) == ([b"A\x1a\r\n"], "Error: the end")


def test_one_that_cannot_start_leaves_no_descriptor(tmp_path):
    with pytest.raises(OSError), ExitStack() as resources:
        helper = PipedProcess(resources)
        helper.start([str(tmp_path / "gone")], tmp_path, {}, {0: helper.its_input})
    for end in (helper.its_input, helper.its_output):
        with pytest.raises(OSError):
            os.fstat(end)
