"""What is done between calls: all that a first search, edit or command would wait for."""

from collections.abc import Callable, Iterator

from coding_kit.base import priority
from coding_kit.base.errors import Refusal
from coding_kit.server.parts import Parts


def work(parts: Parts, may_run: Callable[[], bool]) -> Iterator[None]:
    """Each step is quick once it has been done. No answer is prepared, and no command is run."""
    from coding_kit.finding import changed_files
    from coding_kit.sandbox.scan import Request
    from coding_kit.structure import parser_process

    def go_on() -> None:
        if parts.idle.is_closed or parts.activity.paused:
            raise Refusal.of("call.paused")

    go_on()
    project = parts.workspace
    finder = parts.finder.of(project.main)
    # Before the priority is lowered, which a process would keep.
    parser_process.start()
    found = finder.survey()
    changed_files.start_for(len(found.files) + len(found.folders))
    runs_commands = may_run() and not parts.sandbox.refusal()
    priority.lower_for_thread()
    yield
    yield from finder.read_ahead()
    if runs_commands and not parts.recorder.has_looked:
        yield
        _ = parts.commands
        scan = parts.sandbox.scan(Request([], project.root, {}))
        # Whatever the sandbox masks, no secret is copied until a command needs that.
        hidden = [
            each.folder.lead + n.rstrip("/") for each in scan.folders for n in each.files.hidden
        ]
        parts.recorder.keep_ahead(hidden, go_on)
