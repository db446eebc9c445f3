"""Two fonts draw other signs than the letters that are stored: `5 mg` in Symbol reads `5 μg`."""

import re
import string

from coding_kit.structure.documents.package import Element, attribute, name_of

_GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_SAME = string.digits + " !#%&()*+,-./:;<=>?[]_{|}~°±"
_SIGNS = {
    "Symbol": str.maketrans(
        _SAME + string.ascii_letters + "¢£¥«¬®³´·¸¹»ÖÞ", _SAME + _GREEK + "′≤∞↔←→≥×•÷≠≈√⇒"
    ),
    "Wingdings": str.maketrans(" JLlno§¨ßàèûüýþ", " ☺☹●■☐▪☐←→→✗✓☒☑"),
}
# Word's, Excel's and PowerPoint's. The last applies only to the private block.
_SETTINGS = {"rFonts": "ascii", "rFont": "val", "latin": "typeface", "sym": "typeface"}
_TAGS = [f"{{*}}{name}" for name in _SETTINGS]


def sign(font: str, code: int) -> str:
    """A code counts from 0, or from F000."""
    known = _SIGNS.get(font, {}).get(code & 0xFF)
    return chr(known) if known else f"[symbol: {font} {code:X}]"


def as_drawn(text: str, run: Element) -> str:
    for setting in run.iter(_TAGS):
        name = name_of(setting)
        if (font := attribute(setting, _SETTINGS[name])) in _SIGNS:
            stored = "[\uf020-\uf0ff]" if name == "sym" else "[!-~¡-ÿ\uf020-\uf0ff]"
            return re.sub(stored, lambda found: sign(font, ord(found[0])), text)
    return text
