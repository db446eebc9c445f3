"""What the owner allows one project, and the refusals that wait for that. This is the way in."""

from coding_kit.grants.allowing import covers, dismiss, grant, granted, meaning, waiting, withdraw
from coding_kit.grants.checks import PATH_KINDS, checked, for_name, grantable, spelled
from coding_kit.grants.path_refusals import (
    command_refusal,
    folder_grant,
    hidden_refusal,
    never_written_refusal,
    outside_refusal,
    read_only_refusal,
    refuse_git_across_folders,
)
from coding_kit.grants.requests import (
    Request,
    add_request,
    offer,
    projects_with_requests,
    remove_request,
    requests_path,
    stored_requests,
)
from coding_kit.grants.set_aside import SetAside, TakenBack

__all__ = [
    "PATH_KINDS",
    "Request",
    "SetAside",
    "TakenBack",
    "add_request",
    "checked",
    "command_refusal",
    "covers",
    "dismiss",
    "folder_grant",
    "for_name",
    "grant",
    "grantable",
    "granted",
    "hidden_refusal",
    "meaning",
    "never_written_refusal",
    "offer",
    "outside_refusal",
    "projects_with_requests",
    "read_only_refusal",
    "refuse_git_across_folders",
    "remove_request",
    "requests_path",
    "spelled",
    "stored_requests",
    "waiting",
    "withdraw",
]
