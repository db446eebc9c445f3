"""What a model may write into a dotenv file, whose values it does not see."""

from collections.abc import Iterable
from pathlib import Path

from coding_kit import grants
from coding_kit.base import dotenv, masking, secret_settings, text
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed
from coding_kit.editing import endings
from coding_kit.editing.drafts import Draft
from coding_kit.workspace.dotenv_files import DotenvFile
from coding_kit.workspace.own_settings import OwnSettings
from coding_kit.workspace.project import Project


def new_text(project: Project, draft: Draft, content: str, mode: str) -> str:
    """It creates the file, adds keys to it, or replaces one that the model alone has written."""
    folder = project.holding(draft.path) or project.main
    name = folder.relative(draft.path)
    file, filled = DotenvFile(folder, name), _with_secrets(project, content)
    try:
        if mode != "append" and not file.is_own:
            keys = listed(file.names, 40) if file.names else Message("dotenv_edit.none")
            raise Refusal.of("dotenv_edit.hidden", name=draft.name, keys=keys)
        new = _appended(draft, file, filled) if mode == "append" else filled
    except Refusal as refusal:
        wanted = grants.hidden_refusal(project, project.relative(draft.path)).wanted
        raise Refusal.of("dotenv_edit.unchanged", why=refusal.message, wanted=wanted) from None
    whole = [text.with_lf(new)] if file.is_own and filled == content else []
    OwnSettings(folder, name).add([*whole, *(each.spelling for each in dotenv.parse(content))])
    return new


def refuse_patch(project: Project, path: Path) -> None:
    """A patch shows lines, so it is only for a dotenv file that the model alone has written."""
    name = project.relative(path)
    if project.rules.is_dotenv(name):
        folder = project.holding(path) or project.main
        if not DotenvFile(folder, folder.relative(path)).is_own:
            raise grants.hidden_refusal(project, name)


def mark_for_undo(project: Project, written: Iterable[Draft]) -> None:
    """A model's undo leaves a hidden file alone, but for these."""
    for draft in written:
        name = project.relative(draft.path)
        if project.rules.is_dotenv(name) and (found := project.split(name)):
            OwnSettings(*found).add([draft.digest])


def _appended(draft: Draft, file: DotenvFile, content: str) -> str:
    old, added = draft.old or "", dotenv.parse(content)
    if taken := [each.name for each in added if each.name in file.names]:
        hint = Message("dotenv_edit.replace" if file.is_own else "dotenv_edit.for_run")
        raise Refusal.of("dotenv_edit.taken", name=draft.name, keys=listed(taken), hint=hint)
    ending = endings.ending_near(old, len(old)) or "\n"
    lead = ending if text.lacks_final_ending(old) else ""
    new = old + lead + text.with_lf(content).replace("\n", ending)
    # The new text could close a quote that the owner left open.
    if dotenv.parse(new) != dotenv.parse(old) + added:
        raise Refusal.of("dotenv_edit.joins_value", name=draft.name)
    return new


def _with_secrets(project: Project, content: str) -> str:
    """A key that was masked in the source can move here, under a name that keeps it secret."""
    filled, given = masking.unmasked(content, lambda _: True), dotenv.parse(content)
    prefixes = project.secrets.public_prefixes
    for each in dotenv.parse(filled):
        if each not in given and secret_settings.is_plain(each.name, each.value, prefixes):
            raise Refusal.of("dotenv_edit.plain_name", key=each.name)
    return filled
