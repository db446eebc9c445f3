"""Files that OneDrive, iCloud or Dropbox would download as soon as they were read."""

import os

# FILE_ATTRIBUTE_OFFLINE, RECALL_ON_OPEN and RECALL_ON_DATA_ACCESS.
_WINDOWS_ATTRIBUTES = 0x1000 | 0x40000 | 0x400000
_MACOS_DATALESS = 0x40000000


def is_placeholder(status: os.stat_result) -> bool:
    attributes, flags = getattr(status, "st_file_attributes", 0), getattr(status, "st_flags", 0)
    return bool(attributes & _WINDOWS_ATTRIBUTES or flags & _MACOS_DATALESS)
