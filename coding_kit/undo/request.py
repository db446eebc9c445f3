"""What a model or the owner asks to have taken back."""

from collections.abc import Sequence
from dataclasses import dataclass

from coding_kit.journal.changes import Change
from coding_kit.journal.holding import Approval


@dataclass(frozen=True, kw_only=True)
class UndoRequest:
    """With none of the first three, it is the latest change that is in force."""

    changes: Sequence[Change] = ()
    and_later: bool = False
    # All that the owner has not marked as reviewed.
    unreviewed: bool = False
    # Files or folders, by their names in the project.
    only: Sequence[str] = ()
    # Rows of the preview.
    leave_out: Sequence[str] = ()
    # The owner may restore hidden and never-written files, which a model may not.
    by_owner: bool = False
    # The latest change is never one of another server that still runs.
    own_only: bool = False
    # `changes` were gathered, and not named one by one.
    gathered: bool = False
    # Without it, a bulk undo takes a file back no further than to what a job left in it,
    # unless `only` or `job_files` names its row.
    with_jobs: bool = False
    job_files: Sequence[str] = ()
    approval: Approval = None
    # For replies: what the caller's user does to have those undone too, and calls two options.
    jobs_advice: str = ""
    and_later_option: str = "and_later"
    only_option: str = "only"

    @property
    def is_bulk(self) -> bool:
        return self.unreviewed or self.and_later or self.gathered
