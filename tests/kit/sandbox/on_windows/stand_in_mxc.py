"""Stands in for wxc-exec.exe, which cannot confine anything under Wine.

Usage: stand_in_mxc.py FOLDER --config POLICY. It starts the policy's command as Windows would, and
leaves in FOLDER the policy and its own variables. Only the self-test's probe is held to the
policy, by an audit hook, which lets through what the file FOLDER/faults names.
"""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path


def hold_to(config, faults):
    rules = {path: kind for kind, paths in config["filesystem"].items() for path in paths}
    egress = config["network"]["egress"]

    def check(path, *, writes):
        real = Path(os.path.realpath(path))
        kind = next((rules[str(up)] for up in (real, *real.parents) if str(up) in rules), "")
        is_allowed = kind == "readwritePaths" or (kind == "readonlyPaths" and not writes)
        if not (is_allowed or f"{'write' if writes else 'read'}:{real.parent.name}" in faults):
            raise PermissionError(path)

    def hook(event, arguments):
        if event == "open":
            check(arguments[0], writes="r" not in arguments[1])
        elif event == "os.link" and f"link:{Path(arguments[0]).parent.name}" in faults:
            return
        elif event in ("os.rename", "os.link", "os.remove"):
            check(arguments[0], writes=True)
        elif event == "socket.connect":
            host, port = arguments[1]
            if {"port": port} in egress["deny"][0]["ports"] and "port" not in faults:
                raise PermissionError(port)
            if {"cidr": f"{host}/32"} not in egress["allow"][0]["to"] and "host" not in faults:
                raise PermissionError(host)
            if "no_loopback" in faults:
                raise PermissionError(host)

    sys.addaudithook(hook)


def words_of(line):
    split, count = ctypes.windll.shell32.CommandLineToArgvW, ctypes.c_int()
    split.restype = ctypes.POINTER(ctypes.c_wchar_p)
    return split(line, ctypes.byref(count))[: count.value]


def main(folder, policy):
    config = json.loads(Path(policy).read_bytes())
    (folder / "last.json").write_text(json.dumps([config, dict(os.environ), os.getcwd()]))
    faults = (folder / "faults").read_text().split()
    process, argv = config["process"], words_of(config["process"]["commandLine"])
    program = argv[argv.index("--") + 1]
    if f"crash:{Path(program).stem}" in faults:
        sys.exit("NtCreateDirectoryObject: 0xC0000022")
    for at, word in enumerate(argv):
        if word.startswith('"""Try, from inside'):
            start = f"import runpy; runpy.run_path({__file__!r})['hold_to']"
            argv[at] = f"{start}({config | {'process': {}}!r}, {faults!r})\n{word}"
    env = dict(each.split("=", 1) for each in process["env"])
    env |= dict.fromkeys(("TEMP", "TMP", "LOCALAPPDATA"), str(folder / "emptied"))
    code = subprocess.call(argv, cwd=process["cwd"], env=env, stdin=0, stdout=1, stderr=2)
    sys.exit(ctypes.c_int32(code).value)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[3])
