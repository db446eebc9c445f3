"""The settings of every other package manager: given whole if they hold no login."""

import re

from coding_kit.base.messages import Message
from coding_kit.base.toolchain import Registry
from coding_kit.programs.registries import logins, python
from coding_kit.programs.registries.carrier import Carrier

_WITH_LOGIN = Message("registry.with_login")


def carry(carrier: Carrier, row: Registry) -> None:
    files, variables = carrier.files(row.files), carrier.variables(row.variables)
    is_private = carrier.request.has_private_home
    for source in (*files, *carrier.near(row.near)):
        text = re.sub(row.publishing, "", source.text) if row.publishing else source.text
        if not source.is_closed:
            if is_private and source.in_home:
                carrier.carried.home[source.in_home] = source.text
        elif not re.search(row.naming, text, re.IGNORECASE | re.MULTILINE):
            carrier.withhold(row, [source] if logins.may_be_in(text) else [])
        elif logins.may_be_in(text):
            carrier.refuse(row, source, _WITH_LOGIN)
            carrier.deny([source])
        elif source.is_owners and source.in_home:
            carrier.carried.home |= {source.in_home: text} if is_private else {}
        elif source.is_owners and text == source.text:
            carrier.show(source, str(source.path))
        elif is_private or not source.is_owners:
            carrier.refuse(row, source, Message("registry.unreadable"))
    for source in variables:
        if any(logins.values_in(source.text)):
            if source.is_closed:
                carrier.refuse(row, source, _WITH_LOGIN)
        elif not logins.is_named_like_one(source.name) and not source.name.endswith("_USERNAME"):
            carrier.carried.env[source.name] = source.text
    if row.manifests:
        python.check_project(carrier, row, [*files, *variables])
