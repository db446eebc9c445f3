"""What differs between two looks at the workspace, as steps that undo can take back and notices."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

from coding_kit.commands.inventory import Inventory, Why
from coding_kit.commands.snapshot_contents import Unkept
from coding_kit.journal import databases
from coding_kit.journal.changes import State, Step, differ, folders_above, unkept_digest
from coding_kit.journal.notices import Notice, why_unkept
from coding_kit.workspace.stamps import Status


@dataclass
class Differences:
    steps: list[Step] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


def is_in_any(name: str, tops: Container[str]) -> bool:
    return name in tops or any(folder in tops for folder in folders_above(name))


def compare(
    before: Mapping[str, State],
    was_unwatched: Mapping[str, str],
    changed: Mapping[str, State | None],
    statuses: Mapping[str, Status],
    inventory: Inventory,
) -> Differences:
    found = Differences()
    for name, reason in was_unwatched.items():
        is_gone = name not in inventory.names and not is_in_any(name, inventory.unwatched)
        if is_gone and reason == Why.REBUILDABLE:
            found.notices.append(Notice("rebuildable", [name + "/"]))
        elif is_gone and reason == Why.CROWDED_OUTPUT:
            found.notices.append(Notice("output_lost", [name + "/"]))
        elif is_gone and reason != Why.CACHE:
            found.notices.append(Notice("lost", [name + "/"], why_unkept(reason)))
    for name, reason in inventory.unwatched.items():
        if reason == Why.UNREADABLE and name in before and name not in was_unwatched:
            found.notices.append(Notice("unseen", [name + "/"]))
    for name, after in changed.items():
        old = before.get(name)
        # What was not watched may have been there all along, so undo must not remove it.
        if not differ(old, after) or (old is None and is_in_any(name, was_unwatched)):
            continue
        if isinstance(old, Unkept):
            is_same = name in statuses and old.digest == unkept_digest(statuses[name])
            if not is_same and old.reason == Why.LARGE_OUTPUT:
                found.notices.append(Notice("output_lost", [name]))
            elif not is_same and old.reason not in (Why.MASKED, Why.SPECIAL, Why.MADE):
                found.notices.append(Notice("lost", [name], why_unkept(old.reason)))
        elif not isinstance(after, Unkept):
            found.steps.append(Step(name, old, after))
        elif old and after.reason != Why.MASKED:
            found.steps.append(Step(name, old, State("file", after.digest, after.mode)))
        elif after.reason in (Why.TOO_BIG, Why.NO_ROOM):
            found.notices.append(Notice("too_big", [name]))
    found.steps = _without_cache_folders(found.steps, inventory.unwatched)
    return found


def _without_cache_folders(steps: list[Step], unwatched: Mapping[str, str]) -> list[Step]:
    """Drop each new folder that holds nothing but what can be rebuilt."""
    made = {step.name for step in steps if step.before is None and step.on_folder}
    if not made:
        return steps
    caches = made.intersection(folder for name in unwatched for folder in folders_above(name))
    for step in steps:
        if step.name not in caches:
            caches.difference_update(folders_above(step.name))
    return [step for step in steps if step.name not in caches]


def safe_to_undo(
    found: Iterable[Step], told: Iterable[Notice], states: Mapping[str, State]
) -> tuple[list[Step], list[Notice]]:
    """For one command: no step whose undoing would tear a database or remove a last copy."""
    steps, notices = {step.name: step for step in found}, list(told)
    lost = {name for notice in notices if notice.kind == "lost" for name in notice.names}
    for main in {databases.main_file(name) for name in steps}:
        members = [n for n in databases.files_of(main) if n in states or n in steps or n in lost]
        if len(members) < 2:
            continue
        unchanged = [name for name in members if name not in steps]
        if any(name in lost or isinstance(states[name], Unkept) for name in unchanged):
            torn = [steps.pop(name).name for name in members if name in steps]
            notices.append(Notice("lost", torn, why_unkept("database")))
        else:
            # By these, undo sees that they still are unchanged.
            steps |= {name: Step(name, states[name], states[name]) for name in unchanged}
    if any(notice.kind == "lost" for notice in notices):
        # What was not kept may have been moved or packed into any new file.
        kept = {step.before.digest for step in steps.values() if step.before}
        new = (step for step in steps.values() if not step.before and not step.on_folder)
        if spared := {step.name for step in new if step.after and step.after.digest not in kept}:
            notices.append(Notice("only_copy", sorted(spared)))
            steps = {name: step for name, step in steps.items() if name not in spared}
    return list(steps.values()), notices
