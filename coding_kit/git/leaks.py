"""Keep git from recording a secret, which the model sees only as a mask, or not at all."""

from collections.abc import Iterable

from coding_kit import grants
from coding_kit.base import secret_settings, secrets, text
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import TO_TOOLS
from coding_kit.base.masking import Masker
from coding_kit.base.replies import join_limited, printable
from coding_kit.base.secret_settings import Secret
from coding_kit.git.asking import Git
from coding_kit.git.command import GitCommand
from coding_kit.git.forecast import Forecast, Write
from coding_kit.git.hidden_files import workspace_name
from coding_kit.git.repository import Repository
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder

_MOST_FILES = 5


def refuse_secrets(
    ws: Folder,
    git: Git,
    repository: Repository,
    command: GitCommand,
    forecast: Forecast,
    masker: Masker,
) -> None:
    """For `add` and `commit`. What the last commit holds already may stay, and move."""
    top, found = ("-C", str(repository.top)), dict[str, str]()

    def is_committed(secret: Secret) -> bool:
        value = secret.value.encode(errors="replace")
        return git.output(*top, "grep", "-qF", "-f", "-", "HEAD", stdin=value) is not None

    for path, is_from_index in _recorded(command, forecast).items():
        name = workspace_name(ws, repository, path)
        if ws.rules.is_hidden(name) or ws.rules.owner_shown.match(name):
            continue
        data = git.output(*top, "cat-file", "blob", f":0:{path}") if is_from_index else None
        decoded = text.decode(data or read_small(repository.top / path))
        held = filter(
            _opens_something, dict.fromkeys(masker.found_in(decoded[0] if decoded else ""))
        )
        if secret := next((each for each in held if not is_committed(each)), None):
            found[name] = secret.name
            if len(found) == _MOST_FILES:
                break
    if found:
        places = [f"{printable(ws.lead + name)} ({key})" for name, key in found.items()]
        raise Refusal(
            f"Git did not run: it would record a secret in {join_limited(places)}. It works with "
            "the secret moved to a .env file, or without that file.",
            wanted=grants.for_name(ws.project, "show", ws.lead + next(iter(found)), TO_TOOLS),
        )


def _recorded(command: GitCommand, forecast: Forecast) -> dict[str, bool]:
    """The names, each with whether it is the index's content that counts, not the file's."""

    def names(writes: Iterable[Write]) -> list[str]:
        return [write.name for write in writes]

    paths = command.plain
    if command.name == "add":
        only_tracked = command.has("-u", "--update")
        new = [] if only_tracked else forecast.untracked(paths)
        return dict.fromkeys(names(forecast.unstaged(paths) + new), False)
    if paths and not command.has("-i", "--include"):
        return dict.fromkeys(names(forecast.uncommitted(paths)), False)
    unstaged = set(names(forecast.unstaged()))
    taken = names(forecast.unstaged(paths)) if paths or command.has("-a", "--all") else []
    staged = {name: name in unstaged for name in names(forecast.staged())}
    return staged | dict.fromkeys(taken, False)


def _opens_something(secret: Secret) -> bool:
    is_id = secret_settings.name_words(secret.name)[-1:] == ["id"]
    # Google's browser keys are meant to stand in a page.
    is_public = secret.name == secrets.GOOGLE_KEY
    return not (is_id or is_public or secret_settings.is_made_up(secret.value))
