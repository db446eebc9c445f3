"""The secret values of a project's hidden files and of the owner's logins, as replies mask them."""

import json
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from coding_kit.base import secret_settings, secrets
from coding_kit.base.masking import Masker
from coding_kit.base.secret_settings import Secret
from coding_kit.base.tables import SandboxTables
from coding_kit.sandbox.guarded_files import GuardedFiles, GuardedFileScan
from coding_kit.workspace.dotenv_files import DotenvFile, read_text
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.stamps import Stamp, settled_stamp, stamp

# In a larger tree, a new file is looked for this often, and by every command.
_SMALL_TREE_FOLDERS, _LOOK_SECONDS = 20, 2.0
# Past these they are fixtures or data. Dotenv files, and those nearest to the top, come first.
_MOST_FILES, _MOST_VALUES_IN_FILE = 100, 300
_CERTIFICATE = re.compile(r"-----BEGIN (CERTIFICATE|PUBLIC KEY)-----[^-]*")


class KnownSecrets:
    """A value stays masked after its file has changed, since a log may still hold it."""

    def __init__(self, project: Project, tables: SandboxTables) -> None:
        self._project, self._tables = project, tables
        self._scans: dict[str, GuardedFileScan] = {}
        self._lock = threading.RLock()
        self.masker = Masker({})
        project.masked = self.masked
        self._forget()

    def _forget(self) -> None:
        self._settings, self._looked = self._project.settings, -_LOOK_SECONDS
        self._values: dict[str, Secret] = {}
        self._stamps: dict[tuple[str, str], Stamp | None] = {}
        self._files: dict[str, tuple[GuardedFiles, list[str]]] = {}

    def scan_of(self, folder: Folder) -> GuardedFileScan:
        """The sandbox uses the same one, for as long as the owner's policy stays."""
        scan = self._scans.get(folder.lead)
        if scan is None or scan.folder is not folder or scan.settings is not folder.settings:
            scan = self._scans[folder.lead] = GuardedFileScan(folder, self._tables)
        return scan

    def masked(self, reply: str) -> str:
        return self.masker.masked(reply)

    def learn(self) -> None:
        """Look at the files. Never fails."""
        with self._lock:
            # The owner may have shown a file.
            if self._settings is not self._project.settings:
                self._forget()
            is_due = time.monotonic() > self._looked + _LOOK_SECONDS
            found = [each for folder in self._project.folders for each in self._in(folder, is_due)]
            if is_due:
                found += self._of_owner()
                self._looked = time.monotonic()
            self.add(found)

    def add(self, found: Iterable[Secret]) -> None:
        with self._lock:
            values = dict(self._values)
            for secret in found:
                raw = secret.value
                if not secret_settings.is_everyday(raw):
                    # As it is, and as JSON and Python print it.
                    for value in {raw, json.dumps(raw)[1:-1], repr(raw)[1:-1]}:
                        if value not in values or secret.is_telling > values[value].is_telling:
                            values[value] = secret._replace(value=value)
            self._values = values
            if values != self.masker.values:
                self.masker = Masker(values)

    def learn_keys_in(self, path: Path) -> None:
        """Before a part of it is read, in which a key may lack the start that gives it away."""
        content = read_text(path) if self._has_changed(str(path), "keys") else ""
        self.add(
            Secret(content[start:end], kind) for start, end, kind in secrets.well_known(content)
        )

    def _in(self, folder: Folder, is_due: bool) -> Iterator[Secret]:
        scan = self.scan_of(folder)
        with suppress(OSError):
            if is_due or scan.folder_count <= _SMALL_TREE_FOLDERS:
                scan.look()
        files = scan.last or GuardedFiles()
        known, names = self._files.get(folder.lead, (None, []))
        if files != known:
            names = [name for name in (*files.hidden, *files.mixed) if not name.endswith("/")]
            names.sort(key=lambda name: (not folder.rules.is_dotenv(name), name.count("/")))
            self._files[folder.lead] = files, names
        for name in names[:_MOST_FILES]:
            if self._has_changed(os.path.join(folder.root, name)):
                yield from _secrets_of(folder, name)

    def _of_owner(self) -> Iterator[Secret]:
        settings = self._project.settings
        if settings.access_key:
            yield Secret(settings.access_key, "access key")
        for name in settings.environ.keys() & settings.grants.env:
            if not secret_settings.is_plain(name, value := settings.environ[name]):
                yield from secret_settings.secret_parts(name, value)
        paths = [settings.home / name for name in self._project.secrets.logins_in_home]
        for path in (*paths, *(folder.root / ".git/config" for folder in self._project.folders)):
            if self._has_changed(str(path)):
                yield from secret_settings.named_secrets(read_text(path))

    def _has_changed(self, path: str, read_for: str = "values") -> bool:
        began = time.time_ns()
        try:
            status = os.stat(path)
        except OSError:
            return False
        if self._stamps.get((path, read_for)) == stamp(status):
            return False
        self._stamps[path, read_for] = settled_stamp(status, began)
        return True


def _secrets_of(folder: Folder, name: str) -> list[Secret]:
    if folder.rules.is_dotenv(name):
        return list(DotenvFile(folder, name, to_mask=True).secrets())[:_MOST_VALUES_IN_FILE]
    content = _CERTIFICATE.sub("", read_text(folder.path(name)))
    is_source = folder.rules.is_source(name)
    found = list(secret_settings.named_secrets(content, is_source=is_source))
    if folder.rules.is_hidden(name):
        # A key file may hold nothing but the key.
        alone = re.findall(r"\A\s*([^\s=]{8,200}=*)\s*\Z", content)
        found += [Secret(each, "secret") for each in alone]
        found += secret_settings.random_parts(content)
    return found[:_MOST_VALUES_IN_FILE]
