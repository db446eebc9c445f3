"""Go's settings, which are all variables, also those of `go env -w`."""

import re
from functools import partial

from coding_kit.base.toolchain import Registry
from coding_kit.programs.registries.carrier import Carrier, Source, host_of, is_among, netrc_logins
from coding_kit.programs.registries.routes import Route


def carry(carrier: Carrier, row: Registry) -> None:
    files = carrier.files(row.files)
    settings = {
        name: (source, value.strip())
        for source in files
        for name, value in re.findall(r"(?m)^(\w+)=(.+)", source.text)
        if is_among(name, row.keys)
    }
    settings |= {each.name: (each, each.text) for each in carrier.variables(row.variables)}
    login_files = carrier.files(row.login_files)
    netrc = dict(netrc_logins(login_files))

    def address(source: Source, found: re.Match[str]) -> str:
        login = netrc.get(host_of(found[0]), {}) if source.is_owners else {}
        return carrier.address(row, source, Route(found[0], login))

    for name, (source, value) in settings.items():
        carrier.carried.env[name] = re.sub(r"\w+://[^,|\s]+", partial(address, source), value)
    carrier.deny([*files, *login_files])
