"""Go's settings, which are all variables, also those of `go env -w`."""

import re
from functools import partial

from coding_kit.programs.registries.carrier import Carrier, Source, host_of, is_among, netrc_logins
from coding_kit.programs.registries.routes import Route


def carry(carrier: Carrier) -> None:
    files = carrier.files(carrier.row.files)
    settings = {
        name: (source, value.strip())
        for source in files
        for name, value in re.findall(r"(?m)^(\w+)=(.+)", source.text)
        if is_among(name, carrier.row.keys)
    }
    settings |= {each.name: (each, each.text) for each in carrier.variables()}
    login_files = carrier.files(carrier.row.login_files)
    netrc = {host: login for each in login_files for host, login in netrc_logins(each).items()}

    def address(source: Source, found: re.Match[str]) -> str:
        login = netrc.get(host_of(found[0]), {}) if source.is_owners else {}
        return carrier.address(source, Route(found[0], login))

    for name, (source, value) in settings.items():
        carrier.carried.env[name] = re.sub(r"\w+://[^,|\s]+", partial(address, source), value)
    carrier.deny([*files, *login_files])
