"""The one release of Microsoft's MXC that is shipped and trusted. The build reads this too."""

PACKAGE, VERSION = "@microsoft/mxc-sdk", "1.0.1"
PROGRAM = "wxc-exec.exe"
# Of that program, by the name of its folder in the package.
SHA256 = {
    "x64": "090f5d1f7bb93104ab08dcd4e8034ef954aeefcdaf6658dde5f7dff4cfc12f3a",
    "arm64": "91aa4171e8809f33f19622c381116188eab7d8c8cffad231230a31b58146ee77",
}
# Its folder in the Windows ZIP's Python, and in the state folder.
FOLDER = "mxc"
