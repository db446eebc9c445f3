"""Word, Excel and PowerPoint files as lines of text. These modules run in the child process."""

import re

# The group is set for the kinds that can be read, and not for the older, binary ones.
DOCUMENT_NAME = re.compile(r"(?i)\.(?:(?:do[ct]|xl[st]|pp[ts]|pot)([xm])?|xlsb)\Z")
