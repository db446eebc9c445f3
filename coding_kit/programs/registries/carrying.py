"""Every package manager's settings for one command, by the server module's table."""

from collections.abc import Callable, Mapping

from coding_kit.base.toolchain import Registry
from coding_kit.programs.registries import cargo, go, logins, maven, npm, python, unparsed
from coding_kit.programs.registries.carrier import Carrier, Reach, Request
from coding_kit.workspace.project import Project

_READERS: dict[str, Callable[[Carrier, Registry], None]] = {
    "npm": npm.carry,
    "pip": python.carry_pip,
    "uv": python.carry_uv,
    "Cargo": cargo.carry,
    "Maven": maven.carry,
    "Go": go.carry,
}


def carry(ws: Project, table: Mapping[str, Registry], request: Request, reach: Reach) -> Carrier:
    carrier = Carrier(ws, request, reach)
    for name, row in table.items():
        _READERS.get(name, unparsed.carry)(carrier, row)
        variables = carrier.variables(row.variables)
        holders = [each for each in variables if logins.is_named_like_one(each.name)]
        for each in holders:
            # One grant is enough for a pair.
            user = carrier.variable(each.name.removesuffix("PASSWORD") + "USERNAME")
            if user.text and not each.is_closed:
                carrier.carried.env[user.name] = user.text
        files = carrier.files(row.login_files)
        carrier.withhold(row, [*holders, *files])
        for each in files if request.has_private_home else ():
            if each.in_home and not each.is_closed:
                carrier.carried.home[each.in_home] = each.text
    return carrier
