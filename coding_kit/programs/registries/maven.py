"""Maven's settings. Mirrors and repositories keep their ids, by which Maven files its downloads."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.base.toolchain import Registry
from coding_kit.programs.registries import logins
from coding_kit.programs.registries.carrier import Carrier, Source
from coding_kit.programs.registries.routes import Connection, Route

SETTINGS = ".m2/settings.xml"
_VARIABLE = r"\$\{env\.(\w+)\}"
_REPOSITORIES = (".//repositories/repository", ".//pluginRepositories/pluginRepository")

# By a server's id: what commands lack of it, and its headers, unless Maven alone can make them.
Servers = dict[str, tuple[Source, dict[str, str] | None]]


def carry(carrier: Carrier, row: Registry) -> None:
    for source in carrier.files(row.files):
        if (settings := _parsed(source)) is None:
            carrier.refuse_malformed(row, source)
        else:
            _carry(carrier, row, source, settings)


def _parsed(source: Source) -> Element | None:
    try:
        top = fromstring(source.text.lstrip())
    except ParseError:
        return None
    for element in top.iter():
        element.tag, element.attrib = element.tag.rpartition("}")[2], {}
    return top


def _carry(carrier: Carrier, row: Registry, source: Source, settings: Element) -> None:
    servers = dict(_servers(carrier, source, settings))
    carrier.withhold(row, (holder for holder, _ in servers.values()))
    connection = Connection(_proxy(settings))
    is_changed = False
    for place in _repositories(settings, "mirrors/mirror"):
        if (url := place.find("url")) is None:
            continue
        before, closed = carrier.expand(source, (url.text or "").strip(), _VARIABLE)
        holder, headers = servers.get(_text(place, "id"), (source, {}))
        if headers and not carrier.request.confined:
            carrier.refuse(row, holder, Message("registry.login_for_repository", file=source.name))
        if headers is None:
            carrier.refuse(row, holder, Message("registry.maven_only"))
        route = Route(before, headers or {}, connection)
        url.text = carrier.address(row, next(iter(closed), source), route)
        is_changed |= bool(closed) or url.text != before
    _check_project(carrier, row, settings, servers)
    if source.is_closed:
        is_changed |= _drop_secrets(row, settings, carrier.request.has_private_home)
    for proxy in settings.findall("proxies/proxy"):
        direct = proxy.find("nonProxyHosts")
        direct = SubElement(proxy, "nonProxyHosts") if direct is None else direct
        direct.text = "|".join(filter(None, (direct.text, "127.0.0.1")))
    if not source.is_closed:
        _pass_plain_variables(carrier, row, source)
    is_moved = is_changed and carrier.request.confined and not _names_other_settings(carrier)
    if carrier.request.has_private_home or is_moved:
        carrier.carried.home[SETTINGS] = tostring(settings, encoding="unicode")
    carrier.deny([source] if is_changed else [])


def _names_other_settings(carrier: Carrier) -> bool:
    stored = (word for each in carrier.near([".mvn/maven.config"]) for word in each.text.split())
    words = (*carrier.request.arguments, *stored)
    return any(re.match(r"--settings|-s($|\W)", word) for word in words)


def _pass_plain_variables(carrier: Carrier, row: Registry, source: Source) -> None:
    """For a file that Maven may read as it is."""
    for tag, text in re.findall(r"<(url|username)>([^<]*)", source.text):
        for variable in carrier.expand(source, text, _VARIABLE)[1] if source.is_owners else ():
            if not logins.may_be_in(f"{variable.name}={variable.text}"):
                carrier.carried.env[variable.name] = variable.text
            elif tag == "url" and not carrier.request.confined:
                carrier.refuse(row, variable, Message("registry.in_address"))


def _text(element: Element, name: str) -> str:
    return (element.findtext(name) or "").strip()


def _repositories(top: Element, *more: str) -> list[Element]:
    return [each for path in (*more, *_REPOSITORIES) for each in top.findall(path)]


def _servers(
    carrier: Carrier, source: Source, settings: Element
) -> Iterator[tuple[str, tuple[Source, dict[str, str] | None]]]:
    for server in settings.findall("servers/server"):
        closed = [source] if source.is_closed else []
        for part in server.iter():
            text, lacking = carrier.expand(source, part.text or "", _VARIABLE)
            closed += lacking
            part.set("value", text.strip())
        values = {part.tag: part.attrib.pop("value") for part in server}
        headers = {
            each.findall("name")[0].attrib["value"]: each.findall("value")[0].attrib["value"]
            for each in server.findall(".//httpHeaders/*[name][value]")
        }
        for part in server.iter():
            part.attrib = {}
        if password := values.get("password"):
            carrier.carried.secrets.add(password)
            headers |= logins.basic(values.get("username", ""), password)
        if re.search(r"(?<!\$)\{.+\}", password or ""):
            # Its key lies in the same folder.
            folder = Grant("read", "~/.m2")
            holder = replace(source, grant=folder)
            if source.is_closed:
                yield _text(server, "id"), (holder, None)
        elif closed and headers:
            yield _text(server, "id"), (closed[0], headers)


def _proxy(settings: Element) -> str:
    for each in settings.findall("proxies/proxy"):
        if _text(each, "active") != "false" and not _text(each, "nonProxyHosts"):
            login = ":".join(filter(None, (_text(each, "username"), _text(each, "password"))))
            return (
                f"http://{login and login + '@'}{_text(each, 'host')}:{_text(each, 'port') or 8080}"
            )
    return ""


def _drop_secrets(row: Registry, settings: Element, has_private_home: bool) -> bool:
    """Gives whether there were any."""
    dropped = [(settings, each) for each in settings.findall("servers")]
    for parent in (*settings.findall("proxies/proxy"), *settings.findall(".//properties")):
        texts = ((each, f"{each.tag}={each.text}") for each in parent)
        dropped += [
            (parent, each)
            for each, text in texts
            if logins.may_be_in(text) or re.search("key|pass|pwd|login", each.tag, re.IGNORECASE)
        ]
    for parent, each in dropped:
        parent.remove(each)
    if has_private_home:
        settings[:] = [each for each in settings if each.tag in row.keys]
    return any(len(each) or (each.text or "").strip() for _, each in dropped)


def _check_project(carrier: Carrier, row: Registry, settings: Element, servers: Servers) -> None:
    """Turned away by a repository of the project's, Maven asks the next. The relay cannot add that
    login, which belongs to an id and so to whichever host a model writes beside it."""
    mirrored = ",".join(_text(each, "mirrorOf") for each in settings.findall("mirrors/mirror"))
    patterns = {each.strip() for each in mirrored.split(",")}
    own = {_text(each, "id") for each in _repositories(settings)}
    for manifest in carrier.near(row.manifests) if servers and carrier.request.online else ():
        project = _parsed(manifest)
        for place in [] if project is None else _repositories(project):
            name = _text(place, "id")
            is_mirrored = patterns & {"*", "external:*", name} and f"!{name}" not in patterns
            if name in servers and name not in own and not is_mirrored:
                what = Message("registry.login_for_named", file=manifest.name)
                carrier.refuse(row, servers[name][0], what)
