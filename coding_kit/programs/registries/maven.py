"""Maven's settings. Mirrors and repositories keep their ids, by which Maven files its downloads."""

import re
from dataclasses import replace
from urllib.parse import quote
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.programs.registries import logins
from coding_kit.programs.registries.carrier import Carrier, Source
from coding_kit.programs.registries.routes import Route

SETTINGS = ".m2/settings.xml"
_VARIABLE = r"\$\{env\.(\w+)\}"
_REPOSITORIES = (".//repositories/repository", ".//pluginRepositories/pluginRepository")

# By a server's id: what commands lack of it, and its headers, unless Maven alone can make them.
Servers = dict[str, tuple[Source, dict[str, str] | None]]


def carry(carrier: Carrier) -> None:
    for source in carrier.files(carrier.row.files):
        if (settings := _parsed(source)) is None:
            carrier.refuse_malformed(source)
        else:
            _carry(carrier, source, settings)


def _parsed(source: Source) -> Element | None:
    try:
        top = fromstring(source.text.lstrip())
    except ParseError:
        return None
    for element in top.iter():
        element.tag, element.attrib = element.tag.rpartition("}")[2], {}
    return top


def _carry(carrier: Carrier, source: Source, settings: Element) -> None:
    servers = _servers(carrier, source, settings)
    carrier.withhold(holder for holder, _ in servers.values())
    carrier.use_proxy(*_proxy(settings), as_variable=False)
    # They would take the place of our own proxy.
    proxies = settings.findall("proxies") if carrier.request.proxied else []
    settings[:] = [each for each in settings if each not in proxies]
    is_changed = bool(proxies)
    for place in _repositories(settings, "mirrors/mirror"):
        if (url := place.find("url")) is None:
            continue
        before, closed = carrier.expand(source, (url.text or "").strip(), _VARIABLE)
        holder, headers = servers.get(_text(place, "id"), (source, {}))
        if headers and not carrier.request.confined:
            carrier.refuse(holder, Message("registry.login_for_repository", file=source.name))
        if headers is None:
            carrier.refuse(holder, Message("registry.maven_only"))
        route = Route(before, headers or {})
        url.text = carrier.address(next(iter(closed), source), route)
        is_changed |= bool(closed) or url.text != before
    if servers and carrier.request.online:
        _check_project(carrier, settings, servers)
    if source.is_closed:
        is_changed |= _drop_secrets(carrier, settings)
    for proxy in settings.findall("proxies/proxy"):
        direct = proxy.find("nonProxyHosts")
        direct = SubElement(proxy, "nonProxyHosts") if direct is None else direct
        direct.text = "|".join(filter(None, (direct.text, "127.0.0.1")))
    if not source.is_closed:
        _pass_plain_variables(carrier, source)
    is_moved = is_changed and carrier.request.confined and not _names_other_settings(carrier)
    if carrier.request.has_private_home or is_moved:
        carrier.carried.home[SETTINGS] = tostring(settings, encoding="unicode")
    carrier.deny([source] if is_changed else [])


def _names_other_settings(carrier: Carrier) -> bool:
    stored = (word for each in carrier.near([".mvn/maven.config"]) for word in each.text.split())
    words = (*carrier.request.arguments, *stored)
    return any(re.match(r"--settings|-s($|\W)", word) for word in words)


def _pass_plain_variables(carrier: Carrier, source: Source) -> None:
    """For a file that Maven may read as it is."""
    for tag, text in re.findall(r"<(url|username)>([^<]*)", source.text):
        for variable in carrier.expand(source, text, _VARIABLE)[1] if source.is_owners else ():
            if not logins.may_be_in(f"{variable.name}={variable.text}"):
                carrier.carried.env[variable.name] = variable.text
            elif tag == "url" and not carrier.request.confined:
                carrier.refuse(variable, Message("registry.in_address"))


def _text(element: Element, name: str) -> str:
    return (element.findtext(name) or "").strip()


def _repositories(top: Element, *more: str) -> list[Element]:
    return [each for path in (*more, *_REPOSITORIES) for each in top.findall(path)]


def _servers(carrier: Carrier, source: Source, settings: Element) -> Servers:
    found: Servers = {}
    for server in settings.findall("servers/server"):
        closed, texts = [source] if source.is_closed else [], {}
        for part in server.iter():
            text, lacking = carrier.expand(source, part.text or "", _VARIABLE)
            closed += lacking
            texts[part] = text.strip()
        values = {part.tag: texts[part] for part in server}
        headers = {
            texts[each.findall("name")[0]]: texts[each.findall("value")[0]]
            for each in server.findall(".//httpHeaders/*[name][value]")
        }
        if password := values.get("password", ""):
            carrier.carried.secrets.add(password)
            headers |= logins.basic(values.get("username", ""), password)
        if re.search(r"(?<!\$)\{.+\}", password):
            if source.is_closed:
                # Its key lies in the same folder.
                found[_text(server, "id")] = replace(source, grant=Grant("read", "~/.m2")), None
        elif closed and headers:
            found[_text(server, "id")] = closed[0], headers
    return found


def _proxy(settings: Element) -> tuple[str, str]:
    """Its address, and the hosts that are reached without it."""
    for each in settings.findall("proxies/proxy"):
        if _text(each, "active") != "false":
            parts = filter(None, (_text(each, "username"), _text(each, "password")))
            login = ":".join(quote(part, safe="") for part in parts)
            host, port = _text(each, "host"), _text(each, "port") or 8080
            return f"http://{login and login + '@'}{host}:{port}", _text(each, "nonProxyHosts")
    return "", ""


def _drop_secrets(carrier: Carrier, settings: Element) -> bool:
    """Gives whether there were any."""
    dropped = [(settings, each) for each in settings.findall("servers")]
    for parent in (*settings.findall("proxies/proxy"), *settings.findall(".//properties")):
        for each in parent:
            is_named_so = re.search("key|pass|pwd|login", each.tag, re.IGNORECASE)
            if is_named_so or logins.may_be_in(f"{each.tag}={each.text}"):
                dropped.append((parent, each))
    for parent, each in dropped:
        parent.remove(each)
    if carrier.request.has_private_home:
        settings[:] = [each for each in settings if each.tag in carrier.row.keys]
    return any(len(each) or (each.text or "").strip() for _, each in dropped)


def _check_project(carrier: Carrier, settings: Element, servers: Servers) -> None:
    """Turned away by a repository of the project's, Maven asks the next. The relay cannot add that
    login, which belongs to an id and so to whichever host a model writes beside it."""
    mirrored = ",".join(_text(each, "mirrorOf") for each in settings.findall("mirrors/mirror"))
    patterns = {each.strip() for each in mirrored.split(",")}
    own = {_text(each, "id") for each in _repositories(settings)}
    for manifest in carrier.near(carrier.row.manifests):
        project = _parsed(manifest)
        for place in [] if project is None else _repositories(project):
            name = _text(place, "id")
            is_mirrored = patterns & {"*", "external:*", name} and f"!{name}" not in patterns
            if name in servers and name not in own and not is_mirrored:
                what = Message("registry.login_for_named", file=manifest.name)
                carrier.refuse(servers[name][0], what)
