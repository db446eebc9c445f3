"""Keep git from recording a secret, which the model sees only as a mask, or not at all."""

from coding_kit import grants
from coding_kit.base import secret_settings, secrets, text
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import TO_TOOLS
from coding_kit.base.masking import Masker
from coding_kit.base.replies import printable
from coding_kit.base.secret_settings import Secret
from coding_kit.git.arguments import GitCommand
from coding_kit.git.forecast import Forecast
from coding_kit.workspace.disk import read_small

_MOST_FILES = 5


def refuse_secrets(command: GitCommand, forecast: Forecast, masker: Masker) -> None:
    """For `add` and `commit`. What the last commit holds already may stay, and move."""
    repository, found = forecast.repository, dict[str, str]()
    folder = repository.git.folder

    def is_news(secret: Secret) -> bool:
        value = secret.value.encode(errors="replace")
        return repository.output("grep", "-qF", "-f", "-", "HEAD", stdin=value) is None

    for path, is_from_index in _recorded(command, forecast).items():
        name = repository.name_in_folder(path)
        if folder.rules.is_hidden(name) or folder.rules.owner_shown.match(name):
            continue
        data = repository.output("cat-file", "blob", f":0:{path}") if is_from_index else None
        decoded = text.decode(data or read_small(repository.top / path))
        held = dict.fromkeys(masker.found_in(decoded[0] if decoded else ""))
        if secret := next(filter(is_news, filter(_opens_something, held)), None):
            found[folder.lead + name] = secret.name
            if len(found) == _MOST_FILES:
                break
    if found:
        places = [f"{printable(name)} ({key})" for name, key in found.items()]
        wanted = grants.for_name(folder.project, "show", next(iter(found)), TO_TOOLS)
        raise Refusal.of("git_run.leak", places=places, wanted=wanted)


def _recorded(command: GitCommand, forecast: Forecast) -> dict[str, bool]:
    """The names, each with whether it is the index's content that counts, not the file's."""
    paths = command.plain
    if command.name == "add":
        new = [] if command.has("-u", "--update") else forecast.untracked(paths)
        return {each.name: False for each in forecast.unstaged(paths) + new}
    if paths and not command.has("-i", "--include"):
        return {each.name: False for each in forecast.uncommitted(paths)}
    unstaged = {each.name for each in forecast.unstaged()}
    taken = forecast.unstaged(paths) if paths or command.has("-a", "--all") else []
    staged = {each.name: each.name in unstaged for each in forecast.staged()}
    return staged | {each.name: False for each in taken}


def _opens_something(secret: Secret) -> bool:
    is_id = secret_settings.name_words(secret.name)[-1:] == ["id"]
    # Google's browser keys are meant to stand in a page.
    is_public = secret.name == secrets.GOOGLE_KEY
    return not (is_id or is_public or secret_settings.is_made_up(secret.value))
