"""Every package manager's settings for one command, by the server module's table."""

import re
from collections.abc import Mapping

from coding_kit.base.messages import Message
from coding_kit.base.toolchain import Registry
from coding_kit.programs.registries import cargo, go, logins, maven, npm, python
from coding_kit.programs.registries.carrier import Carrier, Reach, Request
from coding_kit.workspace.project import Project

_WITH_LOGIN = Message("registry.with_login")
_READERS = {
    "npm": npm.carry,
    "pip": python.carry_pip,
    "uv": python.carry_uv,
    "Cargo": cargo.carry,
    "Maven": maven.carry,
    "Go": go.carry,
}


def carry(
    project: Project, rows: Mapping[str, Registry], request: Request, reach: Reach
) -> Carrier:
    carrier = Carrier(project, request, reach)
    for name, row in rows.items():
        carrier.row = row
        _READERS.get(name, _carry_unparsed)(carrier)
        variables = carrier.variables()
        holders = [each for each in variables if logins.is_named_like_one(each.name)]
        for each in holders:
            # One grant is enough for a pair.
            user = carrier.variable(each.name.removesuffix("PASSWORD") + "USERNAME")
            if user.text and not each.is_closed:
                carrier.carried.env[user.name] = user.text
        files = carrier.files(row.login_files)
        carrier.withhold([*holders, *files])
        for each in files if request.has_private_home else ():
            if each.in_home and not each.is_closed:
                carrier.carried.home[each.in_home] = each.text
    return carrier


def _carry_unparsed(carrier: Carrier) -> None:
    """Any other package manager's settings are given whole if they hold no login."""
    row, is_private = carrier.row, carrier.request.has_private_home
    files, variables = carrier.files(row.files), carrier.variables()
    for source in (*files, *carrier.near(row.near)):
        text = re.sub(row.publishing, "", source.text) if row.publishing else source.text
        if not source.is_closed:
            if is_private and source.in_home:
                carrier.carried.home[source.in_home] = source.text
        elif not re.search(row.naming, text, re.IGNORECASE | re.MULTILINE):
            carrier.withhold([source] if logins.may_be_in(text) else [])
        elif logins.may_be_in(text):
            carrier.refuse(source, _WITH_LOGIN)
            carrier.deny([source])
        elif source.is_owners and source.in_home:
            carrier.carried.home |= {source.in_home: text} if is_private else {}
        elif source.is_owners and text == source.text:
            carrier.show(source, str(source.path))
        elif is_private or not source.is_owners:
            carrier.refuse(source, Message("registry.unreadable"))
    for source in variables:
        if any(logins.values_in(source.text)):
            if source.is_closed:
                carrier.refuse(source, _WITH_LOGIN)
        elif not logins.is_named_like_one(source.name) and not source.name.endswith("_USERNAME"):
            carrier.carried.env[source.name] = source.text
    if row.manifests:
        python.check_project(carrier, [*files, *variables])
