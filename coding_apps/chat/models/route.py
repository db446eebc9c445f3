"""How requests reach a model: straight to a local address, else through the owner's proxy."""

import re
from collections.abc import Mapping

import httpx2

from coding_apps.chat.options import Profile
from coding_apps.installation import install_line
from coding_kit.base.errors import Refusal
from coding_kit.sandbox import owners_proxy

# How long a stream may stay silent. A reasoning model can think for minutes before its first word,
# and a processor can take far longer to read a full window.
_SILENCE_SECONDS = 600
_LOCAL_SILENCE_SECONDS = 3_600
_CONNECT_SECONDS = 15
# A server answers a question about itself at once, unless it has to load a model for that.
QUICK_SECONDS = 10


def silence_seconds(profile: Profile) -> int:
    return _LOCAL_SILENCE_SECONDS if profile.is_local else _SILENCE_SECONDS


def proxy_for(profile: Profile, environ: Mapping[str, str]) -> str:
    if profile.is_local:
        return ""
    url = httpx2.URL(profile.url)
    other, port = ("http_proxy", 443) if url.scheme == "https" else ("https_proxy", 80)
    named = {name: value for name, value in environ.items() if name.lower() != other}
    proxy = owners_proxy.chosen(named, url.host, url.port or port)
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    # GNOME writes SOCKS 5 without its number.
    return re.sub("^socks://", "socks5://", proxy)


def http_client(profile: Profile, proxy: str) -> httpx2.AsyncClient:
    try:
        transport = httpx2.AsyncHTTPTransport(proxy=proxy or None)
    except ImportError:
        raise Refusal(
            f"A SOCKS proxy needs socksio. This installs it: {install_line('chat')}"
        ) from None
    except (ValueError, httpx2.InvalidURL):
        raise Refusal(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http://, https:// or "
            "socks5:// address."
        ) from None
    timeout = httpx2.Timeout(silence_seconds(profile), connect=_CONNECT_SECONDS)
    return httpx2.AsyncClient(transport=transport, timeout=timeout, follow_redirects=True)
