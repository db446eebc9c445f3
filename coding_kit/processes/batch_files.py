"""Windows hands a .cmd or .bat file to its shell, which reads the arguments again."""

import re
from collections.abc import Sequence

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, printable

_IN_ARGUMENT = re.compile(r'["%!^&|<>()\r\n]')
# "Program Files (x86)" is harmless, since a path with a space is quoted.
_IN_PATH = re.compile(r"[%!^&]")


def refuse_shell_characters(argv: Sequence[str]) -> None:
    if not argv[0].lower().rstrip(". ").endswith((".cmd", ".bat")):
        return
    for text, pattern in ((argv[0], _IN_PATH), *((text, _IN_ARGUMENT) for text in argv[1:])):
        if found := pattern.search(text):
            character, shown = printable(found[0]), printable(clip(text, 60))
            raise Refusal.of("batch_file.shell_character", character=character, text=shown)
