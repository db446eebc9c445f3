"""Stands in for cloudflared: it logs as that does, from a script, and opens no socket.

It prints each line that is added to `log` in its folder, and exits with 1 at the line `exit`.
"""

import json
import os
import sys
import time
from pathlib import Path

folder = Path(sys.argv[0]).parent
with open(folder / "log", encoding="utf-8") as log:
    log.seek(0, os.SEEK_END)
    run = {"pid": os.getpid(), "argv": sys.argv[1:], "env": dict(os.environ)}
    with open(folder / "runs", "a", encoding="utf-8") as runs:
        print(json.dumps(run), file=runs)
    while (line := log.readline()) != "exit\n":
        if line:
            print(line, end="", file=sys.stderr, flush=True)
        else:
            time.sleep(0.01)
            # At the end of a file, Wine reads no more until a seek.
            os.lseek(log.fileno(), 0, os.SEEK_CUR)
sys.exit(1)
