"""A command's policy and argument list, without starting it."""

from contextlib import ExitStack, contextmanager

from coding_kit.sandbox.scan import Request


@contextmanager
def launch_of(sandbox, argv, cwd, env, **more):
    with ExitStack() as resources:
        yield sandbox.confine(sandbox.scan(Request(argv, cwd, env, **more)), resources)
