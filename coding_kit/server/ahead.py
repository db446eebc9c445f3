"""What is done between calls: all that a first search, edit or command would wait for."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from coding_kit.base import priority
from coding_kit.base.errors import Refusal
from coding_kit.server.parts import Parts


def work(parts: Parts, may_read: Callable[[], bool], may_run: Callable[[], bool]) -> Iterator[None]:
    """Each step is quick once it has been done. No answer is prepared, and no command is run."""
    from coding_kit.finding import changed_files
    from coding_kit.sandbox.scan import Request
    from coding_kit.structure import parser_process

    project, settings = parts.workspace, parts.workspace.settings

    def go_on() -> None:
        is_stopped = parts.idle.is_closed or parts.activity.paused or not may_read()
        # A new policy may hide what is about to be read.
        if is_stopped or project.settings is not settings:
            raise Refusal.of("call.paused")

    go_on()
    finder = parts.finder.of(project.main)
    # Processes are started before this thread's priority is lowered, which they would keep.
    parser_process.start()
    if reads := finder.may_read_ahead:
        with ThreadPoolExecutor(1, initializer=priority.lower_for_thread) as lowered:
            found = lowered.submit(finder.survey).result()
        changed_files.start_for(len(found.files) + len(found.folders))
    runs_commands = may_run() and not parts.sandbox.refusal()
    priority.lower_for_thread()
    yield
    for _ in finder.read_ahead() if reads else ():
        yield
        go_on()
    if runs_commands and not parts.recorder.has_looked:
        yield
        _ = parts.commands
        scan = parts.sandbox.scan(Request([], project.root, {}))
        # Whatever the sandbox masks, no secret is copied until a command needs that.
        hidden = [
            each.folder.lead + n.rstrip("/") for each in scan.folders for n in each.files.hidden
        ]
        parts.recorder.keep_ahead(hidden, go_on)
