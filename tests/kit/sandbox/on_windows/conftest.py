"""These need Windows' Python, as scripts/check_windows has it."""

import sys

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]
