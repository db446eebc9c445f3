"""The page's own labels. What the server says comes from the kit's catalogues."""

import functools
import json
from pathlib import Path

from coding_kit.base.messages import LANGUAGES

PAGE = Path(__file__).with_name("page")


@functools.cache
def page_words(language: str) -> dict[str, str]:
    name = language if language in LANGUAGES else "en"
    words: dict[str, str] = json.loads((PAGE / f"{name}.json").read_bytes())
    return words
