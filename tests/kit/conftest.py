from pathlib import Path

import pytest

from tests.kit.sandbox.probes import Project


@pytest.fixture
def project(connect, root, environ):
    return Project(connect, root, environ)


@pytest.fixture
def home(environ):
    return Path(environ["HOME"])
