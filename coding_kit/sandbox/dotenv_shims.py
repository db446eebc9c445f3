"""Have Node and Python read the plain copy of a dotenv file that the container denies.

Vite and python-dotenv would stop at it. This guards nothing: the file itself stays denied.
"""

import json
import os
from pathlib import Path

from coding_kit.base.access import Access

_NODE = """
const fs = require("fs"), { resolve } = require("path");
const shown = (file) => (typeof file === "string" && copies[resolve(file).toLowerCase()]) || file;
const apply = (real, self, [file, ...rest]) => real.call(self, shown(file), ...rest);
for (const name of ["existsSync", "statSync", "readFileSync", "readFile"])
  for (const each of [fs, fs.promises])
    if (each[name]) each[name] = new Proxy(each[name], { apply });
require("module").syncBuiltinESMExports();
"""
_PYTHON = """
import builtins, io, os, sys
class Open:
    def __call__(self, file, mode="r", *more, **named):
        if isinstance(file, (str, os.PathLike)) and mode in ("r", "rt", "rb"):
            file = copies.get(os.path.abspath(file).lower(), file)
        return io.open(file, mode, *more, **named)
builtins.open = Open()
# On to the one that this has taken the place of, if any.
sys.path.remove(os.path.dirname(__file__))
del sys.modules[__name__]
import sitecustomize
"""


def access(so_far: Access, scratch: Path) -> Access:
    if not so_far.replaced:
        return Access()
    (folder := scratch.resolve() / "shims").mkdir()
    copies = {path.lower(): copy for path, copy in so_far.replaced.items()}
    (script := folder / "dotenv.cjs").write_text(f"const copies = {json.dumps(copies)};{_NODE}")
    (folder / "sitecustomize.py").write_text(f"copies = {copies!a}{_PYTHON}")
    options, path = (so_far.env.get(name, "") for name in ("NODE_OPTIONS", "PYTHONPATH"))
    env = {
        "NODE_OPTIONS": f'--require "{script.as_posix()}" {options}'.strip(),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), path))),
    }
    return Access(read=[str(folder), *map(os.path.realpath, so_far.replaced.values())], env=env)
