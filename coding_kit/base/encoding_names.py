"""An encoding by its name, and the name that a file declares for itself."""

import codecs
import re

from coding_kit.base.messages import Message
from coding_kit.base.text import BOM, Encoding

BY_DECLARATION = Message("encoding_note.by_declaration")
# As far as a browser looks.
_DECLARED_WITHIN = 1_024

# Java's and the web's names that Python lacks.
_ALIASES = {"windows-31j": "cp932", "x-sjis": "cp932", "x-gbk": "gbk", "windows-874": "cp874"}
# Python counts these as text encodings, but no file is in one.
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "charmap"}
_WITH_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
# A browser reads each of these names as the wider code page.
_ON_THE_WEB = {"iso8859-1": "cp1252", "gb2312": "gbk", "shift_jis": "cp932", "euc_kr": "cp949"}

_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#.*)?\r?\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
_XML = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([-\w.]+)""")
_CSS = re.compile(rb"""@charset ["']([-\w.]+)""")
_HTML = re.compile(rb"""<meta\s[^>]*?charset\s*=\s*["']?([-\w.]+)""", re.IGNORECASE)
_HTML_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)


def encoding_named(name: str, source: Message | str) -> Encoding | None:
    """None if there is none of that name. It has a mark if a new file in it would get one."""
    plain = name.strip().lower()
    bare = re.sub(r"[-_ ]?(with[-_ ])?bom$", "", plain)
    try:
        codec = codecs.lookup(_ALIASES.get(bare, bare)).name
        "a".encode(codec)
    except (LookupError, ValueError):
        return None
    if codec in _NOT_FOR_FILES:
        return None
    is_marked = codec in _WITH_MARK or (bare != plain and codec.startswith("utf"))
    codec = _WITH_MARK.get(codec, codec)
    return Encoding(codec, BOM.encode(codec) if is_marked else b"", source)


def declared_in(file_name: str, head: bytes) -> Encoding | None:
    """By a Python or Ruby coding line, an XML declaration, HTML's `<meta>` or `@charset`."""
    head, suffix = head[:_DECLARED_WITHIN], file_name.rpartition(".")[2].lower()
    if suffix in ("py", "pyi", "pyw", "pyx", "rb") or head.startswith(b"#!"):
        found = _CODING_LINE.match(head)
    else:
        found = _XML.match(head) or _CSS.match(head)
    if not found and suffix in ("html", "htm", "xhtml", "shtml"):
        found = _HTML.search(_HTML_COMMENT.sub(b"", head))
    encoding = encoding_named(found[1].decode(), BY_DECLARATION) if found else None
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    if not found or not encoding or encoding.unit > 1 or encoding.codec == "ascii":
        return None
    on_the_web = _ON_THE_WEB if found.re in (_HTML, _CSS) else {}
    return Encoding(on_the_web.get(encoding.codec, encoding.codec), b"", BY_DECLARATION)
