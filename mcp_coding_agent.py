"""mcp-coding-agent: an MCP server that lets a chat client work in one project folder.

All that a model may do is in this file, in order: the path guard, the command whitelist, what a
command is given, the tools, and the two transports. The mechanisms are in `coding_kit`, which is
handed these tables.
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("mcp-coding-agent: this Python is older than 3.11. start_mcp.sh finds a newer one.")

import argparse
import asyncio
import base64
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from coding_kit import VERSION, grants
from coding_kit.base import hosts, limits, masking, tables
from coding_kit.base.errors import Refusal, explained, refusing
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.base.replies import WithImage, printable
from coding_kit.base.settings import (
    PROGRAM,
    SUBCOMMANDS,
    Parser,
    Settings,
    add_http_flags,
    add_policy_flags,
    add_workspace_argument,
    load_settings,
)
from coding_kit.base.toolchain import (
    LanguageServer,
    PackageCache,
    Registry,
    Rule,
    Suggestion,
    Toolchain,
    by_folder,
    combined,
)
from coding_kit.editing import reading, several_files
from coding_kit.editing.places import Place
from coding_kit.finding.missing_paths import PathKind
from coding_kit.git import parse_arguments
from coding_kit.programs import toolchains, uv_projects
from coding_kit.sandbox import lasting_tmp
from coding_kit.server import asking, running_panel, startup
from coding_kit.server.call import UNLISTED, Call
from coding_kit.server.gate import Gate, Service
from coding_kit.server.parts import Parts
from coding_kit.server.toolbox import Toolbox, between
from coding_kit.whitelist import command_line, expanding, plan, rules, whitelist
from coding_kit.workspace import dotenv_files, locating
from coding_kit.workspace.exclusions import Exclusions
from coding_kit.workspace.project import Project

if TYPE_CHECKING:
    from mcp.server.mcpserver import Context, MCPServer

    from coding_kit.editing.patching import Edit
    from coding_kit.server.http_guard import HttpGuard

__all__ = ["ALLOWED_COMMANDS", "Refusal", "main", "resolve_safe_path", "validate_command"]


def _words(text: str) -> set[str]:
    return set(text.split())


# ── The path guard ──────────────────────────────────────────────────────────────────────────────
# A pattern matches at any depth, in any letter case, and covers all that lies below a match.

# Dotenv files are hidden too, but commands get their plain settings, and a model can add to them.
DOTENV = _words("""
    .env .env.* .env-* .env_* .env~ .env?copy* #.env*# *.env *.env~ *.env.bak *.env.local .envs
    .dev.vars .dev.vars.* .secret.local
""")

# Not read, searched, written or moved. A listing shows the name. A pattern that starts with `*`
# hides only files.
HIDDEN = DOTENV | _words("""
    .npmrc .netrc _netrc .pypirc .git-credentials .pgpass .my.cnf .htpasswd .s3cfg .vault-token
    .ssh .gnupg .aws/credentials .kube/config .docker/config.json .secrets .secrets.* .sentryclirc
    id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_* id_rsa_* .keystore
    *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.pubxml.user *.publishsettings
    *.tfstate *.tfstate.backup terraform.tfvars *.auto.tfvars .terraformrc
    credentials.json client_secret*.json service-account.json service_account.json token.pickle
    serviceAccountKey.json *-firebase-adminsdk-*.json application_default_credentials.json
    .streamlit/secrets.toml .cargo/credentials .cargo/credentials.toml .gem/credentials /auth.json
    .kamal/secrets .kamal/secrets.* pypoetry/auth.toml key.properties keystore.properties
    .git/config .git/**/config.worktree .git/modules/**/config
""")

SECRETS = tables.SecretTables(
    hidden=HIDDEN,
    # These three kinds are not hidden, whatever else their names say.
    templates=_words("""
        *.example *-example *_example *.sample *-sample *_sample *.template *-template *.tpl *.dist
        *.example.* *.sample.* example.env sample.env template.env *.pub
    """),
    source=_words("""
        *.py *.pyi *.js *.mjs *.cjs *.jsx *.ts *.mts *.cts *.tsx *.vue *.svelte *.go *.rs *.java
        *.kt *.kts *.cs *.rb *.php *.swift *.dart *.ex *.exs *.c *.h *.cpp
    """),
    translations=_words("locale/**/*.json locales/**/*.json i18n/**/*.json translations/**/*.json"),
    dotenv=DOTENV,
    # Settings and source that builds need and models edit, and that often hold a login. They are
    # not hidden, but a value in them that is named like a secret is masked in every reply.
    mixed=_words("""
        .env.* .envrc .flaskenv mise.local.toml .mise.local.toml .mcp.json mcp.json secrets.*
        *.secret.exs *.secrets.* auth.json token.json local_settings.py pip.conf pip.ini uv.toml
        .yarnrc .yarnrc.yml bunfig.toml gradle.properties local.properties settings.xml
        sentry.properties application-*.properties application-*.yml application-*.yaml
        nuget.config appsettings*.json local.settings.json .bundle/config database.yml
        wp-config.php parameters.yml *.xcconfig *.tfvars
    """),
    # Likewise. With no sandbox a command can read them.
    logins_in_home="""
        .npmrc .yarnrc.yml .netrc _netrc .pypirc .git-credentials .aws/credentials
        .config/gh/hosts.yml .docker/config.json .cargo/credentials.toml .gem/credentials
        .gradle/gradle.properties .m2/settings.xml .config/pip/pip.conf .composer/auth.json
    """.split(),
    # A framework builds a variable with such a prefix into the page or the app.
    public_prefixes=_words("""
        VITE_ NEXT_PUBLIC_ REACT_APP_ PUBLIC_ NUXT_PUBLIC_ EXPO_PUBLIC_ GATSBY_ VUE_APP_ NG_APP_
        STORYBOOK_ BUN_PUBLIC_ MIX_PUSHER_
    """),
)

# Git's own files, and settings that other programs run without asking.
NEVER_WRITTEN = _words("""
    .git .husky .githooks .pre-commit-config.yaml lefthook.yml .envrc mise.toml .mise.toml
    .vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json
    *.code-workspace .devcontainer .devcontainer.json .idea .zed
    .mcp.json .gemini .claude .cursor .codex .windsurf .agents/mcp_config.json .aiexclude
""")

# Packages bring their authors' certificates, test keys and settings. Those stay hidden and never
# written, but do not keep their folder from being deleted, moved, copied or brought back.
INSTALLED = _words("""
    site-packages/*/* node_modules/*/* bower_components/*/* vendor/*/*/* deps/*/priv/* Pods/*/*
    .pixi/envs/*/* .pub-cache/*/*
""")

# What a project lists in such a file is withheld from the tools, utilities and inline code.
WITHHOLDING_LIST = ".aiexclude"


def open_workspace(settings: Settings) -> Project:
    return Project(
        settings,
        secrets=SECRETS,
        protected=NEVER_WRITTEN,
        installed=INSTALLED,
        withholding_list=WITHHOLDING_LIST,
    )


def _as_workspace(workspace: Project | str | os.PathLike[str] | None) -> Project:
    if isinstance(workspace, Project):
        return workspace
    flags = argparse.Namespace(workspace=workspace and os.fspath(workspace))
    return open_workspace(load_settings(flags, os.environ))


def resolve_safe_path(
    path: str | os.PathLike[str],
    workspace: Project | str | os.PathLike[str] | None = None,
    *,
    write: bool = False,
    follow_link: bool = True,
) -> Path:
    """The real, absolute path that `path` names, which need not exist yet.

    Raises Refusal unless it is inside the workspace or a folder that the owner has allowed, neither
    hidden nor withheld, and no device, pipe or socket; with `write`, also if it is never written or
    its folder is read-only. Without `follow_link`, a path that ends in a symbolic link names the
    link itself. `workspace` defaults as it does for the server.
    """
    project = _as_workspace(workspace)
    withheld = project.withheld()
    return _guarded(path, project, write=write, follow_link=follow_link, withheld=withheld)


def _guarded(
    path: str | os.PathLike[str],
    project: Project,
    *,
    write: bool = False,
    follow_link: bool = True,
    withheld: Exclusions | None = None,
    to_run_in: bool = False,
    or_dotenv: bool = False,
) -> Path:
    """Without `withheld`, for a path that a command is given.

    With `or_dotenv`, for the editor to write, which changes no value in a dotenv file.
    """
    try:
        asked, target = locating.locate(os.fspath(path), project, follow_link=follow_link)
    except locating.Outside as refusal:
        raise grants.outside_refusal(project, refusal, write=write or to_run_in) from None
    # Both names count: a link called .env is hidden, and so is a link to .env.
    or_dotenv = or_dotenv and project.rules.is_dotenv(project.relative(target))
    for name in dict.fromkeys((asked, project.relative(target))):
        may_be_hidden = or_dotenv and project.rules.is_dotenv(name)
        _check_name(project, name, write=write, may_be_hidden=may_be_hidden)
        if withheld:
            withheld.refuse(name)
    locating.refuse_special_file(project, target, link_allowed=not follow_link)
    if write:
        if not (project.holding(target) or project.main).is_writable:
            raise grants.read_only_refusal(project, project.relative(target))
        locating.refuse_garbled_name(project, target)
    return target


def _check_name(project: Project, name: str, *, write: bool, may_be_hidden: bool = False) -> None:
    if write and not project.rules.tools_may_write(name):
        raise grants.never_written_refusal(project, name)
    if project.rules.is_hidden(name) and not may_be_hidden:
        raise grants.hidden_refusal(project, name)


def _check_contents(
    project: Project, source: Path, destination: Path | None, *, stays: bool
) -> None:
    """A move, copy or deletion touches every path below it, under the old name and the new."""
    withheld = project.withheld()
    if not stays and any(source == other.root for other in project.others.values()):
        raise Refusal.of("tool.allowed_folder", name=project.name(source))
    for inner, is_link in locating.entries_from(project, source):
        old = project.relative(source / inner)
        new = project.relative(destination / inner) if destination else ""
        withheld.refuse(old, holder=project.name(source) if inner.name else "")
        # A package must go whole and stay one, or a file in it could lose the name that guards it.
        names = (old, inner.as_posix(), new) if new else (old,)
        if not all(map(project.rules.is_installed, names)):
            # As in a build's output.
            is_plain = not (stays or new) and dotenv_files.holds_no_secret(project, old)
            _check_name(project, old, write=not stays, may_be_hidden=is_plain)
            if new:
                _check_name(project, new, write=True)
        if new:
            withheld.refuse(new)
            if is_link and project.rules.leads_to_protected(new):
                raise Refusal.of("tool.link_to_protected", name=printable(new))


# ── The command whitelist ───────────────────────────────────────────────────────────────────────
# ALLOWED_COMMANDS holds everywhere. Where the operating system confines a command, so does
# TOOLCHAINS: a model that can write a test can run any code in the sandbox anyway, so there
# the list only names programs, and its rules stop accidents. The project's own scripts, and the
# programs in its virtualenv, node_modules/.bin and vendor/bin, then need no entry. Utilities
# and inline code run only where the sandbox can also hide files from them.

_PYTHON_MODULES = _words("pytest unittest doctest ruff flake8 black mypy compileall py_compile")
_PACKAGE_SCRIPTS = _words("test run build check lint format typecheck list why")
_GRADLE_TASKS = _words("""
    build check clean classes jar javadoc tasks projects dependencies help spotlessApply
    test* *Test assemble* compile* lint* *Check ktlintFormat detekt
""")

# Program → its subcommands, where `*` stands for any text; None allows any arguments. To allow
# more, add a line here, or run `mcp-coding-agent allow command`. If a program that imports this
# module takes something out of an entry, what is left of it is all that runs, even in a sandbox.
ALLOWED_COMMANDS: dict[str, set[str] | None] = {
    "flutter": _words("analyze test build clean gen-l10n"),
    "dart": _words("analyze test format fix compile doc"),
    "git": _words("""
        status diff log show blame grep shortlog describe ls-files ls-tree rev-parse rev-list
        merge-base check-ignore branch tag add commit
    """),
    "pytest": None,
    "ruff": _words("check format rule linter config version"),
    "flake8": None,
    "black": None,
    "mypy": None,
    # Python and Node also run any script in the workspace. For Python these are `-m` modules.
    "python3": set(_PYTHON_MODULES),
    "python": set(_PYTHON_MODULES),
    "node": _words("--test --check"),
    "npm": _words("test t run run-script ls list explain"),
    "pnpm": set(_PACKAGE_SCRIPTS),
    "yarn": set(_PACKAGE_SCRIPTS),
    "cargo": _words("build check test bench clippy fmt doc tree metadata clean"),
    "go": _words("build test vet fmt list doc version") | {"mod verify"},
    # These take several goals in one command, and each must be listed.
    "gradle": set(_GRADLE_TASKS),
    "./gradlew": set(_GRADLE_TASKS),
    "make": _words("all build* test* check* lint* format* fmt typecheck clean help"),
    "mvn": _words("""
        clean validate compile test-compile test package verify dependency:tree
        spotless:check spotless:apply checkstyle:check
    """),
}

# Names that say that something publishes, deploys or uses containers, unless it starts as a check.
_INWARD = "!test*|!lint*|!check*|!typecheck*|!format*|!build*|!gen*|!django-admin|!manage.py"
_OUTWARD = "*publish*|*deploy*|*docker*|podman*|kubectl|helm|terraform|twine|vercel|vercel@*"
_OUTWARD += f"|semantic-release|!*publisher*|!prepublish*|{_INWARD}"
_TAKE_A_PACKAGE = "!show|!info|!why|!search|!help|!new|!init|!create|!remove|!uninstall"
_LOOPBACK = "!localhost[:/]*|!127.0.0.1[:/]*|!http*://localhost|!http*://localhost[:/]*"
_LOOPBACK += "|!http*://127.0.0.1|!http*://127.0.0.1[:/]*|!http://0.0.0.0[:/]*"
_NPM_OPTIONS = _words("""
    -w= -C= -s -q --workspace= --workspaces --include-workspace-root --prefix= --silent --quiet
    --if-present --loglevel= --legacy-peer-deps --no-audit --no-fund
""")
_GRADLE_OPTIONS = _words("""
    -x= --exclude-task= -p= --project-dir= --tests= --console= --warning-mode= --max-workers=
    --configuration= -D= -P=
""")
_GREP_OPTIONS = _words("""
    -e= -f= -A= -B= -C= -m= --regexp= --include= --exclude= --exclude-dir= --max-count= --context=
""")
_PYTHON_OPTIONS = _words("-B -b -E -I -O -P -q -s -u -v -W= -X= -m=")

_PYTHON = "pyproject.toml setup.py setup.cfg tox.ini noxfile.py"
_GRADLE = "build.gradle build.gradle.kts settings.gradle settings.gradle.kts"
_APP_DATA = "Library/Application Support"
_CONFIG = "${XDG_CONFIG_HOME:.config}"
_PROXY = "http://127.0.0.1:{port}"
_NETRC = ["${NETRC:.netrc}", "_netrc"]
_PYTHON_MANIFESTS = _words("pyproject.toml uv.toml requirements*.txt requirements*.in")


def _in_app_folders(name: str) -> list[str]:
    """A file where Linux, macOS and Windows keep a program's settings."""
    return [f"{_CONFIG}/{name}", f"{_APP_DATA}/{name}", f"${{APPDATA}}/{name}"]


# One record for each toolchain: its commands, and then what they are given.
# coding_kit/base/toolchain.py says what each field is for, and how a rule's patterns read.
# For Python, a pattern's first argument is the module after -m.
TOOLCHAINS = {
    "Python": Toolchain(
        programs=_words("""
            pytest ruff flake8 black mypy tox nox coverage isort pylint pyright basedpyright ty
            pyrefly bandit yapf autopep8 codespell sphinx-build django-admin flask fastapi uvicorn
            gunicorn streamlit alembic
        """),
        runners=_words("""
            python3 python pip uv poetry pdm pipenv hatch pixi pre-commit prek mkdocs maturin
        """),
        other_names={"python3.[0-9]*": "python3", "pip3": "pip", "pip3.[0-9]*": "pip"}
        | {"py.test": "pytest"},
        options={
            **dict.fromkeys(("python3", "python"), _PYTHON_OPTIONS),
            "pip": _words("-q -v --quiet --no-cache-dir --no-input --disable-pip-version-check"),
            "uv": _words("""
                -q -v --quiet --verbose --offline --no-cache --directory= --project= --color= -p=
                --python= --group= --only-group= --no-group= --extra= --package= --env-file=
                --no-extra= --index= --index-url= --default-index= --config-file= --cache-dir=
                --no-progress
            """),
            "poetry": _words(
                "-C= -P= -q -n --directory= --project= --quiet --no-interaction --no-ansi"
            ),
            "pixi": _words("-e= --environment="),
        },
        launchers=Rule(
            "uv|poetry|pdm|pipenv|hatch|pixi run, hatch env run", "uv -q run pytest", "uv help run"
        ),
        downloads=Rule("uv run ... -w*|--with*", "uv run --with rich a.py", "uv run pytest -w"),
        installs=Rule(
            """python3|python pip install, pip install, uv sync|add|remove|lock|venv,
            uv pip install|sync|compile, poetry|pdm install|sync|add|remove|lock|update,
            pipenv install|sync|lock|update, pixi install|add|update, pre-commit install-hooks,
            python3|python playwright install, python3|python spacy download""",
            matches="python3 -m pip install six, pip -q install six, uv --project api sync",
            passes="python3 pip install, uv --project sync tree, uv pip list, poetry env use 3.12",
        ),
        offline=Rule("uv venv|lock|remove, poetry|pdm remove", "uv lock", "uv sync"),
        refused=Rule(
            """python3|python code|pdb|timeit|webbrowser, uv tool run|uvx|install|upgrade,
            uv|poetry|pdm|hatch|pixi self-update|global|auth, uv|poetry|pdm|hatch self *|!version,
            pixi exec, maturin|pixi upload, poetry config pypi-token*|http-basic*""",
            matches="python3 -m timeit 1, uv tool run ruff, uv auth token, maturin upload",
            passes="python3 -m http.server, uv tool list, uv tree --outdated, uv self version",
        ),
        inline_code=Rule("python3|python -c", "python3 -Bc1", "python3 a.py -c 1"),
        refused_options=Rule(
            """pip ... --user|-t|--target|--prefix|--root|--python, mypy ... --install-types,
            pip|uv ... --system|--break-system-packages""",
            matches="pip install --user six, python3 -m mypy --install-types",
            passes="pip list --user",
        ),
        posix_folders="$PYENV_ROOT/shims ~/.pyenv/shims ~/.pixi/bin".split(),
        late_folders="""
            ~/.pyenv/versions/*/bin ~/Library/Python/*/bin
            /Library/Frameworks/Python.framework/Versions/*/bin ~/miniforge3/bin ~/miniconda3/bin
            ~/anaconda3/bin
        """.split(),
        windows_folders="""
            ~/.pyenv/pyenv-win/shims $LOCALAPPDATA/Programs/Python/*
            $LOCALAPPDATA/Programs/Python/*/Scripts
        """.split(),
        variables=_words("PYENV_VERSION CONDA_PREFIX"),
        path_variables=_words("PYENV_ROOT PIP_CERT REQUESTS_CA_BUNDLE"),
        settings={
            # What a script printed before a timeout would otherwise die in its buffer.
            "PYTHONUNBUFFERED": "1",
            "PYTHONIOENCODING": "utf-8",
            "PIP_NO_INPUT": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        },
        offline_settings={"UV_OFFLINE": "1", "UV_NO_SYNC": "1"},
        mocks=[f"lib/*/site-packages/{name}" for name in ("httpretty", "mocket", "vcr")],
        readable_in_home=_words("""
            .local/share/uv/tools .local/share/pipx .local/pipx .virtualenvs
            .local/share/virtualenvs .cache/pypoetry/virtualenvs .conda/envs miniconda3 anaconda3
            miniforge3 mambaforge micromamba .local/share/pypoetry/venv .pixi/bin
        """),
        linked_into_home=_words(".pyenv .local/share/uv/python"),
        version_files=[".python-version"],
        # A virtualenv in the private home would be found by no other command, nor by the owner.
        private_home_settings={
            "POETRY_VIRTUALENVS_IN_PROJECT": "true",
            "PIPENV_VENV_IN_PROJECT": "1",
        }
        # uv cannot link from one mount to another, and says so at length.
        | {"UV_LINK_MODE": "copy"},
        read_only_caches={"PRE_COMMIT_HOME": ".cache/pre-commit"},
        mac_secrets=[".pypirc"],
        packages=_words("""
            __pycache__ .venv .tox .nox .eggs .mypy_cache .pytest_cache .ruff_cache .hypothesis
        """),
        ignored=_words("venv .ipynb_checkpoints htmlcov"),
        dependencies={".tox .nox .eggs": _PYTHON, ".pixi": "pixi.toml pyproject.toml"},
        caches={
            "__pycache__": "*.py",
            ".mypy_cache .pytest_cache .ruff_cache .hypothesis": _PYTHON,
            "htmlcov": ".coverage",
        },
        build_output={"build dist": _PYTHON},
        manifests=_words("pyproject.toml setup.py setup.cfg requirements.txt manage.py"),
        registries={
            "pip": Registry(
                programs=["pip", "pip3"],
                files=[
                    *"/etc/xdg/pip/pip.conf /etc/pip.conf ${PROGRAMDATA}/pip/pip.ini".split(),
                    f"/{_APP_DATA}/pip/pip.conf",
                    *".pip/pip.conf pip/pip.ini ${APPDATA}/pip/pip.ini".split(),
                    *_in_app_folders("pip/pip.conf"),
                    "${PIP_CONFIG_FILE}",
                ],
                login_files=_NETRC,
                variables=_words("""
                    PIP_*INDEX* PIP_FIND_LINKS PIP_TRUSTED_HOST PIP_PROXY PIP_*CERT
                    PIP_KEYRING_PROVIDER PIP_*_BINARY PIP_REQUIRE_HASHES
                """),
                keys=_words("""
                    *index* find-links trusted-host cert *-binary require-hashes uploaded-prior-to
                    timeout retries
                """),
                manifests=_PYTHON_MANIFESTS - {"pyproject.toml", "uv.toml"},
                locks=_words("requirements*.txt"),
            ),
            "uv": Registry(
                programs=["uv"],
                files=[
                    *"/etc/uv/uv.toml /etc/xdg/uv/uv.toml ${PROGRAMDATA}/uv/uv.toml".split(),
                    *(f"{_CONFIG}/uv/uv.toml", "${APPDATA}/uv/uv.toml", "${UV_CONFIG_FILE}"),
                ],
                near=["pyproject.toml", "uv.toml"],
                login_files=[
                    *_NETRC,
                    "${XDG_DATA_HOME:.local/share}/uv/credentials/credentials.toml",
                ],
                variables=_words("""
                    UV_*INDEX* UV_FIND_LINKS UV_INSECURE_HOST UV_NATIVE_TLS UV_SYSTEM_CERTS
                    UV_EXCLUDE_NEWER
                """),
                keys=_words("""
                    index *-index *index-url index-strategy find-links *insecure-host native-tls
                    system-certs exclude-newer* no-build* *-binary
                """),
                manifests=_PYTHON_MANIFESTS,
                locks=_PYTHON_MANIFESTS | _words("uv.lock pylock*.toml"),
            ),
            "Poetry": Registry(
                programs=["poetry"],
                login_files=[*_NETRC, *_in_app_folders("pypoetry/auth.toml")],
                variables=_words("POETRY_HTTP_BASIC_* POETRY_PYPI_MIRROR_URL"),
                manifests=["pyproject.toml"],
            ),
            "PDM": Registry(
                programs=["pdm"],
                files=[*_in_app_folders("pdm/config.toml"), "${LOCALAPPDATA}/pdm/pdm/config.toml"],
                near=["pdm.toml"],
                login_files=_NETRC,
                variables=["PDM_PYPI_*"],
                publishing=r"(?m)^\[repository\..*\n(?:(?!\[).*\n?)*",
                manifests=["pyproject.toml"],
            ),
            "Pipenv": Registry(
                programs=["pipenv"],
                login_files=_NETRC,
                variables=["PIPENV_PYPI_MIRROR"],
                manifests=_words("Pipfile Pipfile.lock"),
            ),
            "pixi": Registry(
                programs=["pixi"],
                files=[*_in_app_folders("pixi/config.toml"), "${PIXI_HOME:.pixi}/config.toml"],
                login_files=[".rattler/credentials.json"],
            ),
        },
        language_server=LanguageServer(
            language="Python",
            suffixes=(".py", ".pyi"),
            commands=["ty server"],
            manifests=("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"),
            setup_files=("ty.toml", ".gitignore"),
            # With this it starts no other program, and it is our own copy.
            options={"untrustedWorkspace": True},
            runs_project_code=False,
        ),
    ),
    "Node": Toolchain(
        programs=_words("node npx bunx tsc tsx eslint prettier biome jest vitest mocha vite")
        | _words("playwright cypress puppeteer"),
        runners=_words("npm pnpm yarn bun deno"),
        options={
            "node": _words("""
                --import= --require= -r= --enable-source-maps --no-warnings --trace-warnings
                --trace-uncaught --experimental-strip-types --experimental-vm-modules --watch
                --experimental-test-coverage --max-old-space-size= --test-only --test-name-pattern=
                --test-skip-pattern= --test-reporter= --test-concurrency= --test-timeout=
                --test-force-exit --test-update-snapshots --expose-gc --conditions= --loader=
                --experimental-transform-types --experimental-test-module-mocks --env-file=
                --experimental-sqlite --experimental-loader= --env-file-if-exists= --stack-size=
                --no-deprecation --trace-deprecation --unhandled-rejections= --watch-path=
                --test-reporter-destination= --test-coverage-include= --test-coverage-exclude=
            """),
            **dict.fromkeys(("npm", "npx"), _NPM_OPTIONS),
            "pnpm": _words("""
                -F= -C= -r -w -s --filter= --filter-prod= --dir= --recursive --workspace-root
                --silent --parallel --stream --if-present --no-bail --reporter=
                --workspace-concurrency=
            """),
            "yarn": _words("""
                -s -A -p -t --silent --cwd= --all --parallel --topological --frozen-lockfile
                --immutable
            """),
            "bun": _words("-F= --filter= --cwd= --bun --watch --hot --silent -e= --eval= --print="),
        },
        selectors=Rule(
            "yarn workspace *, yarn workspaces foreach", "yarn workspace a add b", "yarn"
        ),
        launchers=Rule("npx|bunx, npm|pnpm|yarn exec, npm|bun x, npm exe", "npm x tsc", "pnpm x"),
        downloads=Rule(
            "npx|bunx|npm|pnpm|bun ... -p|--package|-c|--call|--shell-mode",
            matches="npx -p frob frob, pnpm exec -c frob",
            passes="npx tsc -p web, npm ls -p",
        ),
        # Packages of those two names are not these tools.
        fetchers=Rule(
            "npx|bunx *|!tsc|!biome, npm|bun x|exec|exe *|!tsc|!biome", "npx knip", "npx tsc"
        ),
        # Only their own subcommands: any other word is a script of the project's.
        installs=Rule(
            """npm install|i|ci|add|update|uninstall|remove|dedupe|create|outdated|audit|view|info,
            pnpm install|i|add|update|remove|dedupe|fetch|create|outdated|audit, yarn $,
            yarn install|add|remove|create, bun install|i|add|update|remove|create|outdated,
            deno install|add|cache, npm up|upgrade|clean-install, playwright|cypress install,
            pnpm|yarn playwright|cypress install, puppeteer browsers install""",
            matches="npm ci, pnpm --filter web add ms, yarn, yarn --immutable, npm up",
            passes="npm run install, pnpm --reporter install run x, pnpm Install, yarn -v",
        ),
        offline=Rule(
            """npm uninstall|remove, npx|bunx ... --no|--no-install|-w|--workspace*|--prefix,
            npm exec|x ... --no|-w|--workspace*|--prefix""",
            matches="npm remove ms, npx --no knip",
            passes="npm add ms",
        ),
        outward=Rule(
            f"""npm|pnpm|yarn|bun run|run-script {_OUTWARD}|!*.*s, node --run {_OUTWARD},
            npm pub|publi|publis""",
            matches="npm run deploy, pnpm run --any-flag deploy, node --run=deploy, npm pub",
            passes="npm test -- deploy, npm run build:docker, bun run deploy.ts",
        ),
        refused=Rule(
            """npm|pnpm|yarn|bun adduser|owner|access|token|team|org|dist-tag|deprecate|set,
            npm|pnpm|yarn|bun global|link|unlink|dlx, pnpm env|setup|self-update|server,
            npm explore|add-user, yarn npm|plugin|policies, bun|deno upgrade|repl, deno x,
            npm|pnpm|yarn config *|!get""",
            matches="npm token list, pnpm dlx frob",
            passes="npm root, npm pkg set a=b, npm config get registry",
        ),
        inline_code=Rule(
            "node|bun|tsx -e*|--eval|-p|-pe|--print", "node -pe 1, bun -e1", "node a.js -e 1"
        ),
        refused_options=Rule(
            "npm|pnpm|yarn|bun|deno ... -g|--global|--location|--script-shell|--node-options",
            matches="npm install -g ms, npm test --script-shell=x",
            passes="npm test -- -g login",
        ),
        posix_folders="""
            $NVM_DIR/versions/node/*/bin ~/.nvm/versions/node/*/bin ~/.volta/bin
            ~/.local/share/fnm/aliases/default/bin ~/.local/share/pnpm ~/Library/pnpm ~/.yarn/bin
            ~/.npm-global/bin ~/.bun/bin ~/.deno/bin
        """.split(),
        windows_folders="$PROGRAMFILES/nodejs $APPDATA/npm $LOCALAPPDATA/pnpm".split(),
        path_variables=_words("""
            NVM_DIR VOLTA_HOME PNPM_HOME COREPACK_HOME PLAYWRIGHT_BROWSERS_PATH NODE_EXTRA_CA_CERTS
        """),
        settings={"npm_config_update_notifier": "false", "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0"},
        offline_settings={"npm_config_offline": "true", "npm_config_yes": "false"}
        | {"NEXT_TELEMETRY_DISABLED": "1", "CHECKPOINT_DISABLE": "1", "DO_NOT_TRACK": "1"},
        proxy_settings=dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), _PROXY)
        | dict.fromkeys(("npm_config_proxy", "npm_config_https_proxy"), _PROXY)
        | {"NODE_USE_ENV_PROXY": "1"},
        mocks=_words("node_modules/nock node_modules/msw node_modules/.pnpm/@mswjs+interceptors@*"),
        readable_in_home=_words("""
            .config/nvm .fnm .local/share/fnm .bun/bin .local/share/pnpm .deno/bin .yarn/berry/cache
        """),
        linked_into_home=_words("""
            .nvm .volta .nodenv .cache/node/corepack .cache/ms-playwright .cache/Cypress
        """),
        downloads_in_home=_words(".cache/ms-playwright .cache/Cypress"),
        version_files=[".node-version"],
        read_only_caches={"DENO_DIR": ".cache/deno"},
        mac_secrets=[".npmrc"],
        mac_caches=_words("""
            .npm .yarn/berry Library/pnpm/store Library/pnpm/package-manager-store
            .bun/install/cache
        """),
        packages=_words("node_modules bower_components .turbo .parcel-cache .angular"),
        ignored=_words(".next .nuxt .svelte-kit"),
        dependencies={"node_modules": "package.json", "bower_components": "bower.json"},
        caches={
            ".next .nuxt .svelte-kit .turbo .parcel-cache .angular": "package.json",
            ".nyc_output .vite node_modules": "package.json",
        },
        build_output={"build dist coverage": "package.json"},
        manifests=["package.json"],
        registries={
            "npm": Registry(
                programs=_words("npm pnpm yarn bun deno"),
                files="""
                    ${NPM_CONFIG_PREFIX}/etc/npmrc ${NPM_CONFIG_GLOBALCONFIG}
                    ${NPM_CONFIG_USERCONFIG:.npmrc}
                """.split(),
                near=[".npmrc"],
                variables=_words("""
                    NPM_CONFIG_REGISTRY NPM_CONFIG_@* NPM_CONFIG_//* NPM_CONFIG__* NPM_CONFIG_CAFILE
                    NPM_CONFIG_STRICT_SSL NPM_CONFIG_*PROXY NPM_CONFIG_IGNORE_SCRIPTS
                """),
                keys=_words("""
                    ca cafile strict-ssl noproxy replace-registry-host *lockfile* package-lock
                    ignore-scripts before min*-release-age* allow-* audit* fund save-* *peer*
                    engine-strict install-* fetch-* *hoist* node-linker *workspace* resolution-mode
                """),
                locks=_words("""
                    package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock
                    deno.lock node_modules/.package-lock.json node_modules/.modules.yaml
                    node_modules/.pnpm/lock.yaml node_modules/.yarn-integrity
                """),
            ),
            "Browsers": Registry(
                programs=_words("playwright cypress puppeteer"),
                variables=_words("""
                    PLAYWRIGHT_*DOWNLOAD_HOST CYPRESS_DOWNLOAD_MIRROR PUPPETEER_*DOWNLOAD_BASE_URL
                """),
            ),
            "Corepack": Registry(programs=["pnpm", "yarn"], variables=["COREPACK_NPM_*"]),
            "pnpm": Registry(
                programs=["pnpm"],
                files=[
                    f"{folder}/{name}"
                    for folder in (f"{_CONFIG}/pnpm", "Library/Preferences/pnpm")
                    for name in ("rc", "config.yaml", "auth.ini")
                ],
                variables=["PNPM_CONFIG_*REGISTRY"],
                naming="registr(y|ies) *[=:]",
                # From version 12, no variable outranks a scope in this file.
                locks=[".npmrc"],
            ),
            "Yarn": Registry(
                programs=["yarn"],
                files=[".yarnrc", ".yarnrc.yml"],
                near=[".yarnrc", ".yarnrc.yml"],
                variables=_words("YARN_REGISTRY YARN_NPM_REGISTRY_SERVER YARN_NPM_AUTH_*"),
                naming=r"""registry"? +["h]|npmRegistryServer""",
            ),
            "Bun": Registry(
                programs=["bun"],
                files=[".bunfig.toml", f"{_CONFIG}/.bunfig.toml"],
                near=["bunfig.toml"],
                variables=_words("BUN_CONFIG_REGISTRY BUN_CONFIG_TOKEN"),
            ),
            "Deno": Registry(programs=["deno"], variables=_words("JSR_URL DENO_AUTH_TOKENS")),
        },
        language_server=LanguageServer(
            language="TypeScript",
            suffixes=(".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"),
            commands=[
                "tsserver --disableAutomaticTypingAcquisition --useInferredProjectPerProjectRoot",
                "tsc --lsp --stdio",
            ],
            installed_by=Message("program.added_by", line="npm install --save-dev typescript"),
            manifests=("package.json", "tsconfig.json", "jsconfig.json"),
            setup_files=("tsconfig.base.json", "tsconfig.app.json", "tsconfig.node.json"),
            options={
                "providePrefixAndSuffixTextForRename": True,
                "disableAutomaticTypeAcquisition": True,
            },
            loads_only_open_files=True,
        ),
    ),
    "Go": Toolchain(
        programs=_words("""
            gofmt gofumpt goimports golangci-lint staticcheck revive gotestsum mockgen mockery
            stringer wire sqlc templ air
        """),
        runners=["go"],
        options={"go": ["-C="]},
        installs=Rule("go get, go mod download|tidy|vendor", "go -C api get x", "go help get"),
        offline=Rule("go mod tidy|vendor", "go mod tidy", "go mod download"),
        refused_options=Rule(
            "go ... -exec|--exec|-toolexec|--toolexec|-vettool|--vettool",
            "go test -exec=x",
            "go vet",
        ),
        posix_folders="$GOROOT/bin /usr/local/go/bin ~/go/bin".split(),
        windows_folders=["$PROGRAMFILES/Go/bin"],
        variables=_words("GOPATH GOMODCACHE GOFLAGS GOTOOLCHAIN CGO_ENABLED"),
        path_variables=["GOROOT"],
        readable_in_home=_words("go/bin sdk"),
        mac_caches=["go/pkg", f"{_APP_DATA}/go"],
        mac_cache_variables=_words("GOMODCACHE GOCACHE"),
        build_output={"vendor": "go.mod"},
        manifests=["go.mod"],
        suggestions=[Suggestion("go.mod", "go test ./...; go vet ./...")],
        registries={
            "Go": Registry(
                programs=["go"],
                files=[*_in_app_folders("go/env"), "${GOENV}"],
                login_files=_NETRC,
                variables=_words("GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOINSECURE GOVCS"),
                keys=_words("GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOINSECURE GOVCS"),
            ),
        },
        language_server=LanguageServer(
            language="Go",
            suffixes=(".go",),
            commands=["gopls serve"],
            installed_by=Message(
                "program.added_by", line="go install golang.org/x/tools/gopls@latest"
            ),
            manifests=("go.work", "go.mod"),
            setup_files=("go.sum",),
            options={"pullDiagnostics": True},
            variables={"GOPROXY": "off"},
        ),
    ),
    "Rust": Toolchain(
        programs=_words("rustc rustfmt rustdoc mdbook"),
        runners=["cargo"],
        proxy_settings={"CARGO_HTTP_PROXY": _PROXY},
        options={"cargo": _words("-q -v --quiet --verbose --offline --locked --frozen --color=")},
        selectors=Rule("cargo +*", "cargo +nightly fetch", "cargo test +1"),
        installs=Rule("cargo fetch|add|update|generate-lockfile|vendor", "cargo add a", "cargo -V"),
        refused=Rule("cargo owner|yank|install|uninstall|release", "cargo yank", "cargo test yank"),
        refused_options=Rule(
            "cargo ... --config", "cargo test --config x", "cargo run -- --config"
        ),
        posix_folders="$CARGO_HOME/bin ~/.cargo/bin".split(),
        windows_folders=["~/.cargo/bin"],
        variables=_words("CARGO_HOME RUSTUP_TOOLCHAIN RUSTFLAGS CARGO_HTTP_CAINFO"),
        path_variables=["RUSTUP_HOME"],
        readable_in_home=[".cargo/bin"],
        linked_into_home=[".rustup"],
        version_files=_words("rust-toolchain rust-toolchain.toml"),
        package_caches=[
            PackageCache(
                folder=".cargo",
                variable="CARGO_HOME",
                programs="cargo",
                manifests="Cargo.toml",
                parts={
                    "registry/index": 5,
                    "registry/cache": 2,
                    "registry/src": 2,
                    "git/db": 1,
                    "git/checkouts": 2,
                },
            )
        ],
        mac_secrets=_words(".cargo/credentials .cargo/credentials.toml"),
        mac_caches=_words("""
            .cargo/registry .cargo/git .cargo/.package-cache .cargo/.package-cache-mutate
            .cargo/.global-cache .cargo/.global-cache-journal
        """),
        dependencies={"debug release": ".rustc_info.json"},
        build_output={"target": "Cargo.toml"},
        manifests=["Cargo.toml"],
        suggestions=[Suggestion("Cargo.toml", "cargo test; cargo clippy", covers_modules=True)],
        registries={
            "Cargo": Registry(
                programs=["cargo"],
                files=["${CARGO_HOME:.cargo}/config.toml", "${CARGO_HOME:.cargo}/config"],
                near=[".cargo/config.toml", ".cargo/config"],
                login_files=[
                    "${CARGO_HOME:.cargo}/credentials.toml",
                    "${CARGO_HOME:.cargo}/credentials",
                ],
                variables=_words("""
                    CARGO_REGISTRIES_*_INDEX CARGO_REGISTRIES_*_TOKEN CARGO_REGISTRIES_*_PROTOCOL
                    CARGO_REGISTRY_DEFAULT CARGO_NET_GIT_FETCH_WITH_CLI
                """),
                keys=_words("""
                    source.* registries.*.index registries.*.protocol registry.default http.*
                    net.retry net.git-fetch-with-cli
                """),
                downloads_as_it_builds=True,
            ),
        },
        language_server=LanguageServer(
            language="Rust",
            suffixes=(".rs",),
            commands=["rust-analyzer"],
            installed_by=Message(
                "program.added_by", line="rustup component add rust-analyzer rust-src"
            ),
            manifests=("Cargo.toml",),
            setup_files=("Cargo.lock", "build.rs"),
            # Without the experimental ones, it does not report a name that is unknown.
            options={"checkOnSave": False, "diagnostics": {"experimental": {"enable": True}}},
            variables={
                "CARGO_NET_OFFLINE": "true",
                "RUSTUP_AUTO_INSTALL": "0",
                # Offline, cargo gives it the standard library without the links between its crates.
                # If cargo cannot read that library's manifest at all, it uses links of its own.
                "CARGO_UNSTABLE_ALLOW_FEATURES": "unstable-options lockfile-path",
                "CARGO_TARGET_DIR": "~/.cache/rust-analyzer-target",
            },
            reports_status=True,
            reads_changes_late=True,
        ),
    ),
    "Java and Kotlin": Toolchain(
        programs=_words("java javac jar kotlinc kotlin ktlint detekt google-java-format"),
        runners=_words("gradle ./gradlew mvn sbt"),
        with_goals=_words("gradle ./gradlew mvn sbt"),
        other_names={"gradlew": "gradle", "mvnw": "mvn"},
        options={
            **dict.fromkeys(("gradle", "./gradlew"), _GRADLE_OPTIONS),
            "mvn": _words("-pl= --projects= -P= -D= --define= -T= --threads= -rf= --resume-from=")
            | {"--file="},
        },
        installs=Rule(
            """gradle|./gradlew dependencies,
            mvn dependency:resolve|dependency:resolve-plugins|dependency:go-offline""",
            matches="gradle :app:dependencies, mvn -q dependency:resolve",
            passes="gradle dependencies test, mvn install",
        ),
        refused=Rule(
            """gradle|./gradlew release|upload*|jib|bootBuildImage, sbt release,
            mvn release:*|jib:*|spring-boot:build-image""",
            matches="gradle test :app:jib, mvn release:prepare",
            passes="gradle assembleRelease, mvn -P release test",
        ),
        posix_folders="$JAVA_HOME/bin ~/.sdkman/candidates/*/current/bin".split(),
        windows_folders=["$JAVA_HOME/bin"],
        variables=["GRADLE_USER_HOME"],
        path_variables=_words("JAVA_HOME MAVEN_HOME ANDROID_HOME ANDROID_SDK_ROOT"),
        proxy_settings={
            "JAVA_TOOL_OPTIONS": "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} "
            "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} "
            "-Dhttp.nonProxyHosts=localhost|127.0.0.1|[::1]|0.0.0.0 "
            "-Daether.connector.http.useSystemProperties=true"
        },
        calls_itself=_words("gradle ./gradlew"),
        readable_in_home=_words(".gradle/jdks Android/Sdk"),
        linked_into_home=_words(".sdkman/candidates .jdks"),
        package_caches=[
            PackageCache(
                folder=".gradle",
                variable="GRADLE_USER_HOME",
                programs="gradle gradlew mvn",
                manifests="gradlew build.gradle build.gradle.kts pom.xml",
                parts={"wrapper/dists": 3, "jdks": 1},
            )
        ],
        mac_caches=[
            *".gradle .m2/repository .m2/wrapper .android .konan".split(),
            f"{_APP_DATA}/kotlin",
        ],
        mac_cache_variables=["GRADLE_USER_HOME"],
        mac_startup_files=_words("""
            .gradle/init.d .gradle/init.gradle .gradle/init.gradle.kts .gradle/gradle.properties
        """),
        packages=[".gradle"],
        dependencies={".gradle": _GRADLE},
        caches={".kotlin": _GRADLE},
        build_output={"build": _GRADLE, "target": "pom.xml build.sbt"},
        manifests=_words(f"pom.xml {_GRADLE}"),
        suggestions=[
            Suggestion(
                _GRADLE, "./gradlew test; ./gradlew check", beside="gradlew", covers_modules=True
            ),
            Suggestion(_GRADLE, "gradle test; gradle check", covers_modules=True),
            Suggestion("pom.xml", "mvn test", covers_modules=True),
        ],
        registries={
            "Maven": Registry(
                programs=["mvn"],
                files=[".m2/settings.xml"],
                login_files=[".m2/settings-security.xml"],
                keys=_words("mirrors profiles activeProfiles pluginGroups proxies"),
                manifests=["pom.xml"],
                downloads_as_it_builds=True,
            ),
            "Gradle": Registry(
                programs=_words("gradle ./gradlew"),
                files=[
                    f"${{GRADLE_USER_HOME:.gradle}}/{name}"
                    for name in ("init.gradle", "init.gradle.kts", "init.d/*")
                ],
                login_files=["${GRADLE_USER_HOME:.gradle}/gradle.properties"],
                naming="repositories",
                downloads_as_it_builds=True,
            ),
            "sbt": Registry(
                programs=["sbt"], files=[".sbt/repositories"], downloads_as_it_builds=True
            ),
        },
    ),
    ".NET": Toolchain(
        runners=["dotnet"],
        installs=Rule(
            "dotnet restore|add, dotnet package add, dotnet tool restore",
            "dotnet restore",
            "dotnet --info",
        ),
        refused=Rule(
            "dotnet workload|dev-certs|user-secrets, dotnet tool install, dotnet nuget *|!list",
            matches="dotnet user-secrets list",
            passes="dotnet tool list",
        ),
        posix_folders="$DOTNET_ROOT ~/.dotnet /usr/local/share/dotnet".split(),
        variables=["NUGET_PACKAGES"],
        path_variables=["DOTNET_ROOT"],
        settings={
            "DOTNET_NOLOGO": "1",
            "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
            # The owner's build server is not confined, and one that a command starts ends with it.
            "MSBUILDDISABLENODEREUSE": "1",
            "UseSharedCompilation": "false",
        },
        offline_settings={"NuGetAudit": "false"},
        readable_in_home=[".dotnet"],
        mac_caches=_words(".nuget/packages .local/share/NuGet"),
        build_output={"bin obj": "*.csproj *.fsproj *.vbproj"},
        suggestions=[Suggestion("*.sln *.slnx *.csproj *.fsproj", "dotnet test")],
        registries={
            "NuGet": Registry(
                programs=["dotnet"],
                files=[".nuget/NuGet/NuGet.Config", ".nuget/NuGet/config/*.[Cc]onfig"],
                near=["nuget.config", "NuGet.config", "NuGet.Config"],
                naming="<add |<clear",
                publishing=r"(?is)<apikeys>.*?</apikeys>",
                downloads_as_it_builds=True,
            ),
        },
    ),
    "Ruby": Toolchain(
        programs=_words("ruby rails rspec rubocop standardrb brakeman srb steep yard jekyll"),
        runners=_words("bundle rake"),
        with_goals=["rake"],
        options={"rake": _words("-C= --rakefile="), "bundle": _words("-j= --jobs=")},
        launchers=Rule("bundle exec", "bundle exec rspec", "bundle list"),
        installs=Rule("bundle install|add|update|lock|outdated, bundle $", "bundle", "bundle -v"),
        refused=Rule("rake release|release:*", "rake test release", "rake test"),
        inline_code=Rule(
            "ruby -e*|-[aclnpswW]e*|-[alnpw][alnpw]e*|-[alnpw][alnpw][alnpw]e*",
            matches="ruby -e 1, ruby -e1, ruby -ne 1, ruby -I lib -lane 1",
            passes="ruby -Itest a.rb, ruby -rtime a.rb, ruby a.rb -e 1",
        ),
        posix_folders=["~/.rbenv/shims"],
        variables=_words("RBENV_VERSION GEM_HOME GEM_PATH"),
        path_variables=["RBENV_ROOT"],
        readable_in_home=_words(".rvm .rubies"),
        linked_into_home=_words(".rbenv .gem/ruby .local/share/gem/ruby"),
        mac_secrets=[".gem/credentials"],
        mac_caches=[".bundle/cache"],
        build_output={"coverage": "Gemfile"},
        manifests=["Gemfile"],
        suggestions=[
            Suggestion("bin/rails", "bin/rails test"),
            Suggestion(".rspec", "bundle exec rspec", beside="Gemfile"),
            Suggestion("Rakefile", "bundle exec rake test", beside="Gemfile"),
        ],
        registries={
            "Bundler": Registry(
                programs=["bundle"],
                files=["${BUNDLE_USER_CONFIG:.bundle/config}"],
                near=[".bundle/config"],
                variables=["BUNDLE_MIRROR__*"],
                naming="BUNDLE_MIRROR__",
            ),
        },
    ),
    "PHP": Toolchain(
        programs=_words("php phpunit pest phpstan psalm phpcs phpcbf php-cs-fixer pint"),
        runners=["composer"],
        options={"composer": _words("-d= -n -q --working-dir= --no-interaction --quiet")},
        launchers=Rule("composer exec", "composer exec phpunit", "composer test"),
        installs=Rule(
            "composer install|require|update|remove|outdated|audit|create-project",
            matches="composer -n install",
            passes="composer -d install test",
        ),
        refused=Rule(
            "composer global|self-update|selfupdate|config", "composer global", "composer"
        ),
        inline_code=Rule(
            "php -[rBRE]*|-[nq][rBRE]*|--run|--process-begin|--process-code|--process-end",
            matches="php -r 1, php -rx, php -d a=1 -nr 1",
            passes="php artisan test, php artisan route:list -r",
        ),
        mac_caches=[".composer/cache"],
        caches={".phpunit.cache": "composer.json"},
        build_output={"vendor": "composer.json"},
        manifests=["composer.json"],
        suggestions=[
            Suggestion("composer.json", "composer test", holding=r'"test"\s*:'),
            Suggestion("phpunit.xml phpunit.xml.dist", "phpunit"),
        ],
        registries={
            "Composer": Registry(
                programs=["composer"],
                files=["${COMPOSER_HOME:.composer}/config.json", f"{_CONFIG}/composer/config.json"],
                login_files=[
                    "${COMPOSER_HOME:.composer}/auth.json",
                    f"{_CONFIG}/composer/auth.json",
                ],
                variables=["COMPOSER_AUTH"],
                naming='"repositories"',
            ),
        },
    ),
    "Swift": Toolchain(
        programs=_words("xcrun swiftc xcodebuild xcodegen swiftlint swiftformat swift-format"),
        runners=_words("swift tuist pod"),
        options={"xcrun": ["--sdk="], "swift": ["-e="]},
        launchers=Rule("xcrun", "xcrun --sdk macosx swift test", "swift test"),
        installs=Rule("swift package resolve|update, pod install|update", "pod install", "pod env"),
        refused=Rule("pod trunk, tuist auth|share", "pod trunk me", "pod lib lint"),
        inline_code=Rule("swift -e*", "swift -e 1", "swift run app -e"),
        # Manifests, plugins, macros and script phases each start a sandbox, and those cannot nest.
        added_in_seatbelt={
            **{f"swift {each}": ["--disable-sandbox"] for each in "build test run package".split()},
            "swiftc": ["-disable-sandbox"],
            "xcodebuild": [
                "-IDEPackageSupportDisableManifestSandbox=YES",
                "-IDEPackageSupportDisablePluginExecutionSandbox=YES",
                "ENABLE_USER_SCRIPT_SANDBOXING=NO",
                "OTHER_SWIFT_FLAGS=$(inherited) -disable-sandbox",
            ],
            **{f"xcodebuild -{each}": [] for each in "version help create-xcframework".split()},
        },
        posix_folders="~/.swiftly/bin ~/.local/share/swiftly/bin".split(),
        variables=_words("DEVELOPER_DIR SDKROOT"),
        readable_in_home=_words(".swiftly .local/share/swiftly"),
        mac_caches=_words("""
            Library/Developer/Xcode/DerivedData Library/org.swift.swiftpm .swiftpm .cocoapods
        """),
        packages=_words("Pods DerivedData .build"),
        dependencies={"Pods": "Podfile", ".build": "Package.swift"},
        caches={"DerivedData": "*.xcodeproj *.xcworkspace"},
        manifests=["Package.swift"],
        suggestions=[Suggestion("Package.swift", "swift test")],
        registries={
            "SwiftPM": Registry(
                programs=["swift"],
                files=[
                    ".swiftpm/configuration/mirrors.json",
                    ".swiftpm/configuration/registries.json",
                ],
                login_files=_NETRC,
                downloads_as_it_builds=True,
            ),
        },
    ),
    "Elixir": Toolchain(
        programs=_words("elixir elixirc"),
        runners=_words("mix rebar3"),
        installs=Rule("mix deps.get|deps.update|local.hex|local.rebar", "mix deps.get", "mix deps"),
        refused=Rule(
            "mix hex.*|archive.install|escript.install, rebar3 hex", "mix hex.user", "mix"
        ),
        inline_code=Rule("elixir ... -e|--eval", "elixir -e 1", "elixir a.exs"),
        linked_into_home=_words(".mix/archives .mix/elixir"),
        mac_caches=[".hex/packages"],
        build_output={"_build deps": "mix.exs"},
        manifests=["mix.exs"],
        suggestions=[Suggestion("mix.exs", "mix test")],
        registries={
            "Hex": Registry(
                programs=["mix"],
                files=["${HEX_HOME:.hex}/hex.config"],
                variables=_words("HEX_MIRROR HEX_MIRROR_URL"),
                naming="mirror_url",
                publishing=r"(?m)^\{'?\$?(api_key|write_key|read_key|encrypted_key|oauth_token)[^.]*\.$",
            ),
        },
    ),
    "C and C++": Toolchain(
        programs=_words("""
            cmake ctest meson ninja cc c++ gcc g++ clang clang++ nvcc clang-format clang-tidy
            cppcheck gcov gcovr valgrind compute-sanitizer autoreconf pkg-config
        """),
        variables=_words("""
            LD_LIBRARY_PATH PKG_CONFIG_PATH CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS INCLUDE LIB
            LIBPATH
        """),
        build_output={"build": "CMakeLists.txt meson.build Makefile"},
        suggestions=[
            Suggestion("Makefile", ""),
            Suggestion(
                "CMakeLists.txt", "cmake -B build; cmake --build build; ctest --test-dir build"
            ),
        ],
    ),
    "Dart and Flutter": Toolchain(
        programs=["fvm"],
        runners=_words("dart flutter melos"),
        launchers=Rule("fvm", "fvm flutter test", "flutter test"),
        installs=Rule(
            "flutter|dart pub get|add|upgrade|downgrade|outdated|remove, flutter packages get",
            matches="dart pub get",
            passes="dart pub",
        ),
        outward=Rule("flutter|dart pub|packages publish", "dart pub -C a publish", "dart pub deps"),
        offline=Rule("flutter|dart pub remove", "dart pub remove a", "dart pub add a"),
        refused=Rule(
            """flutter run|attach|drive|install|upgrade,
            flutter|dart pub|packages login|logout|token|global|lish|pub""",
            matches="flutter run, flutter -d chrome run, fvm flutter run, dart pub login",
            passes="flutter pub run build_runner, dart run",
        ),
        # They would first run `pub get`.
        added_offline={"flutter analyze": "--no-pub", "flutter test": "--no-pub"},
        posix_folders="""
            $FLUTTER_ROOT/bin ~/fvm/default/bin ~/flutter/bin ~/develop/flutter/bin
            ~/development/flutter/bin ~/snap/flutter/common/flutter/bin /opt/flutter/bin
            /usr/lib/dart/bin
        """.split(),
        windows_folders="$FLUTTER_ROOT/bin ~/flutter/bin ~/develop/flutter/bin".split(),
        variables=["PUB_CACHE"],
        path_variables=["FLUTTER_ROOT"],
        readable_in_home=_words("fvm/versions snap/flutter/common/flutter"),
        package_caches=[
            PackageCache(
                folder=".pub-cache",
                variable="PUB_CACHE",
                programs="dart flutter",
                manifests="pubspec.yaml",
                parts={"hosted": 2, "hosted-hashes": 2, "git": 1},
                named_in=".dart_tool/package_config.json",
            )
        ],
        mac_secrets=[".pub-cache/credentials.json", f"{_APP_DATA}/dart/pub-credentials.json"],
        mac_caches=_words("""
            .pub-cache .dart-tool .dartServer .dart .flutter .flutter_tool_state .config/flutter
        """),
        mac_cache_variables=["PUB_CACHE"],
        mac_startup_files=[".pub-cache/bin"],
        packages=_words(".dart_tool .pub-cache"),
        dependencies={".dart_tool": "pubspec.yaml"},
        build_output={"build coverage": "pubspec.yaml"},
        manifests=["pubspec.yaml"],
        suggestions=[
            Suggestion("pubspec.yaml", "flutter test; flutter analyze", holding=r"sdk:\s*flutter"),
            Suggestion("pubspec.yaml", "dart test; dart analyze"),
        ],
        registries={
            "pub": Registry(
                programs=_words("dart flutter"),
                login_files=_in_app_folders("dart/pub-tokens.json"),
                variables=_words("PUB_HOSTED_URL FLUTTER_STORAGE_BASE_URL"),
                downloads_as_it_builds=True,
            ),
        },
        language_server=LanguageServer(
            language="Dart",
            suffixes=(".dart",),
            commands=["dart --suppress-analytics language-server"],
            installed_by=Message("program.in_dart_sdk"),
            manifests=("pubspec.yaml",),
            setup_files=("analysis_options.yaml",),
        ),
    ),
    "Utilities": Toolchain(
        are_utilities=True,
        programs=_words("""
            ls tree find du df stat file wc pwd which realpath readlink basename dirname
            cat head tail nl grep egrep fgrep rg sed awk gawk perl cut sort uniq tr paste join comm
            column diff cmp patch iconv od xxd hexdump strings base64 split
            mkdir rmdir touch cp mv ln tar zip unzip zipinfo gzip gunzip zcat bzip2 bunzip2 xz unxz
            zstd jq yq xmllint sqlite3 duckdb md5 md5sum shasum sha1sum sha256sum sha512sum
            echo printf seq date sleep uname whoami nproc
        """),
        # Those whose value is text, or that take one before the first operand.
        options={
            **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP_OPTIONS),
            "rg": _GREP_OPTIONS | _words("-g= -t= -T= -r= -M= --glob= --type= --replace="),
            "find": _words("""
                -name= -iname= -path= -ipath= -wholename= -regex= -iregex= -type= -maxdepth=
                -mindepth= -size= -mtime= -mmin= -perm= -printf=
            """),
            **dict.fromkeys(("awk", "gawk"), _words("-F= -v= -f=")),
            **dict.fromkeys(("head", "tail"), _words("-n= -c= --lines=")),
            **dict.fromkeys(("cut", "paste"), _words("-d= -f= -c=")),
            **dict.fromkeys(("sort", "join"), _words("-t= -k=")),
            **dict.fromkeys(("zip", "diff"), _words("-x= --exclude=")),
            "sed": _words("-e= -f= --expression="),
            "perl": _words("-e= -E= -ne= -pe= -lne= -ane= -lane="),
            "tar": _words("-f= --exclude="),
            "tree": _words("-I= -P= -L="),
            "jq": _words("-f= --arg= --argjson= --indent="),
            "stat": _words("-f= -c="),
            "iconv": _words("-f= -t="),
            "column": ["-s="],
            "sqlite3": _words("-separator= -nullvalue="),
        },
        text_first=_words("grep egrep fgrep rg sed awk gawk jq yq"),
        text_later=_words("sqlite3 duckdb"),
        text_only=_words("echo printf seq date sleep tr which basename dirname"),
        starts_programs=Rule(
            """find ... -exec|-execdir|-ok|-okdir, rg ... --pre|--hostname-bin, split ... --filter,
            tar ... --to-command|--use-compress-program|--checkpoint-action|--*-script|-I|-F,
            sort ... --compress-program, zip ... -TT|--unzip-command, awk|gawk *system(*,
            sqlite3|duckdb ... .shell*|.system*, sed e|e[!a-z0-9_./-]*|s/*/*/e""",
            matches="find . -exec cat {} +, tar xf a.tar --to-command=sh, sqlite3 a.db '.shell ls'",
            passes="find . -name a.py, tar xf a.tar, sqlite3 a.db .schema, sed s/a/e/ a.py",
        ),
        walkers=dict.fromkeys(("grep", "egrep", "fgrep", "rg"), (0, 1))
        | dict.fromkeys(("ls", "find", "du", "tar", "cp"), (0, 0))
        | {"diff": (1, 0)},
    ),
    "Any project": Toolchain(
        programs=_words("git curl protoc shellcheck shfmt actionlint yamllint markdownlint typos")
        | {"chmod"},
        runners=_words("make just task mise bazel buf"),
        with_goals=_words("make just task"),
        other_names={"gmake": "make", "bazelisk": "bazel"},
        options={
            "make": _words("-C= --directory= -I="),
            "just": _words("-d= --working-directory= --justfile="),
            "task": _words("-d= --dir= -t= --taskfile="),
            "curl": _words("""
                -H= -d= -F= -o= -w= -m= -b= -c= -u= --header= --data= --data-raw= --json= --output=
                --write-out= --max-time= --data-binary= --data-urlencode= --form= --cookie= -T= -D=
                -s -S -i -I -L -v -k -sS -X= -A= --silent --include --location --fail
            """),
        },
        launchers=Rule("mise exec|x", "mise exec -- pytest", "mise run lint"),
        downloads=Rule("mise ... -c|--command", "mise x -c ls", "mise x -- pytest -c a.ini"),
        # Curl is for a dev server's pages, and for a granted host.
        refused=Rule(
            f"curl ... http*://*|{_LOOPBACK}, curl *|!localhost|{_LOOPBACK} $, curl ... --url",
            matches="curl example.test, curl -s localhost:80 https://example.test",
            passes="curl -so a.json http://127.0.0.1:8000/a, curl -s localhost:80 -sd 1.5",
        ),
        starts_programs=Rule(
            "make ... -E*|-[!-CI]*E*|--ev*, just -c", "make -sE x", "make -CEngine"
        ),
        variables=_words("""
            GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
            GIT_CONFIG_GLOBAL
        """),
        path_variables=_words("""
            ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE
            GIT_SSL_CAINFO GIT_SSL_CAPATH
        """),
        settings={"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat"}
        | {"GIT_EDITOR": ":", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"},
        proxy_settings=dict.fromkeys(
            "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy".split(), _PROXY
        )
        | dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,.localhost,127.0.0.1,::1,0.0.0.0"),
        readable_in_home=_words(".local/bin .local/lib"),
        linked_into_home=_words("""
            .asdf .tool-versions .local/share/mise .config/mise/config.toml
        """),
        version_files=[".tool-versions"],
        mac_caches=_words(".cache Library/Caches"),
        packages=_words(".hg .svn .jj .terraform"),
        ignored=_words("build dist target .cache"),
    ),
}
_ALL = combined(TOOLCHAINS.values())

# Refused as whole arguments of any program, in any position, but for a launcher's own `exec`.
REFUSED_ARGUMENTS = _words("--force -f push reset rm sudo eval exec")

# The owner is not asked in place for such a command, which is as good as a grant of secrets, of
# ports, or of every other program. Its request waits in the panel.
NEVER_ASKED = grants.NeverAsked(
    words=_words("""
        sh bash zsh dash fish cmd powershell pwsh wsl env xargs osascript open xdg-open
        printenv security secret-tool cmdkey pass op gpg login token auth credential config
        cat-file fast-export
        ssh scp sftp rsync nc ncat socat telnet curl wget psql mysql redis-cli docker podman kubectl
    """),
    programs=ALLOWED_COMMANDS,
)

# The only options that git takes: `-n=` takes a value; `--color=?` may have one attached.
_GIT_DIFF = """
    -p -u -s -w -b -z -R -a -U=? -M=? -C=? -S= -G= --patch --no-patch --stat=? --numstat --raw
    --shortstat --summary --compact-summary --name-only --name-status --unified=? --word-diff=?
    --color=? --no-color --check --diff-filter= --ignore-all-space --ignore-space-change
    --ignore-blank-lines --ignore-cr-at-eol --find-renames=? --no-renames --minimal --patience
    --histogram --relative=? --function-context -W --no-ext-diff --no-textconv --no-prefix
    --color-words=?
"""
_GIT_HISTORY = """
    -NUMBER -n= -i -E --max-count= --skip= --since= --until= --after= --before= --author= --grep=
    --committer= --all --branches=? --tags=? --remotes=? --merges --no-merges --first-parent
    --reverse --oneline --graph --decorate=? --no-decorate --pretty=? --format= --date=
    --abbrev-commit --abbrev=? --follow --left-right --topo-order --date-order
"""
_GIT_REFS = "-l --list --contains= --merged=? --no-merged=? --points-at= --sort= --format="
GIT_OPTIONS: dict[str, set[str]] = {
    "status": _words(
        "-s -b -v -z -u=? --short --branch --long --porcelain=? --untracked-files=? --ignored=?"
    ),
    "diff": _words(_GIT_DIFF + "--cached --staged --merge-base --exit-code --quiet"),
    "log": _words(_GIT_DIFF + _GIT_HISTORY + "-L="),
    "show": _words(_GIT_DIFF + _GIT_HISTORY + "--quiet"),
    "blame": _words("-L= -w -s -e -l -M=? -C=? --date= --porcelain --line-porcelain"),
    "grep": _words("""
        -n -i -w -l -L -c -v -h -I -E -F -P -e= -A= -B= -C= --cached --count --line-number
        --ignore-case --name-only --files-with-matches
    """),
    "shortlog": _words("-s -n -e --summary --numbered --email --all --no-merges --since= --until="),
    "describe": _words("--tags --always --long --all --dirty=? --abbrev=?"),
    "ls-files": _words(
        "-c -d -m -o -s -u -z --cached --deleted --modified --others --stage --exclude-standard"
    ),
    "ls-tree": _words("-r -d -t -l -z --name-only --long"),
    "rev-parse": _words(
        "-q --abbrev-ref=? --short=? --verify --show-toplevel --show-prefix --is-inside-work-tree"
    ),
    "rev-list": _words(_GIT_HISTORY + "--count"),
    "merge-base": _words("--all --is-ancestor --fork-point"),
    "check-ignore": _words("-v -q --verbose"),
    "branch": _words(_GIT_REFS + " -a -r -v --all --remotes --verbose --show-current --no-color"),
    "tag": _words(_GIT_REFS + " -n=?"),
    "add": _words("-A -u -N -n -v --all --update --intent-to-add --dry-run --verbose"),
    "commit": _words("""
        -m= -F= -a -q -s -n --message= --file= --all --quiet --signoff --no-verify --allow-empty
        --dry-run --amend
    """),
}
# What a sandbox adds. None of it asks a question, starts another program or drops a commit.
_GIT_NEW_BRANCH = "-q -t --quiet --detach --track --no-track"
_GIT_RESUME = "--continue --abort --quit -X= --strategy-option= --signoff "
_GIT_PICK = _GIT_RESUME + "--skip -n -m= -s --no-commit --no-edit --mainline= "
_GIT_STASH = "-q -u -k -S --quiet --include-untracked --keep-index --no-keep-index --staged"
_GIT_MERGE = """
    -q -n -m= -F= --quiet --message= --file= --no-edit --commit --no-commit --ff --no-ff --ff-only
    --squash --stat --no-stat --log=? --no-verify --autostash --no-autostash
    --allow-unrelated-histories
"""
CONFINED_GIT_OPTIONS: dict[str, set[str]] = {
    "init": _words("-q -b= --quiet --initial-branch="),
    "branch": _words(
        "-d -m -q -t -u= --delete --move --quiet --track --no-track --set-upstream-to="
    ),
    "tag": _words("-a -m= -F= --annotate --message= --file="),
    "commit": _words("-i -o --include --only --no-edit --author= --date= --fixup= --trailer="),
    "switch": _words(_GIT_NEW_BRANCH + " -c= -d --create="),
    "checkout": _words(_GIT_NEW_BRANCH + " -b= --ours --theirs"),
    "restore": _words("-q -S -W -s= --quiet --staged --worktree --source= --ours --theirs"),
    "stash": _words(_GIT_STASH + " -m= --message="),
    "stash save": _words(_GIT_STASH),
    "stash pop": _words("-q --quiet --index"),
    "stash apply": _words("-q --quiet --index"),
    "stash list": _words("-NUMBER -n= --oneline --format= --pretty=? --date= --stat=?"),
    "stash show": _words(_GIT_DIFF + "--include-untracked"),
    "merge": _words(_GIT_RESUME + _GIT_MERGE),
    "rebase": _words(_GIT_RESUME + "--skip -q --quiet --onto= --autostash --no-autostash"),
    "cherry-pick": _words(_GIT_PICK + "-x --ff --allow-empty"),
    "revert": _words(_GIT_PICK),
    "mv": _words("-k -v --verbose"),
    "fetch": _words("""
        -q -v -p -t -n --quiet --verbose --all --prune --tags --no-tags --dry-run --unshallow
        --deepen=
    """),
    "bisect start": _words("--first-parent"),
    # `bisect end` is run as `bisect reset`.
    **{f"bisect {action}": set() for action in "good bad old new skip log end".split()},
    "reflog": _words(_GIT_HISTORY),
    "reflog show": _words(_GIT_HISTORY),
}
GIT_RULES = tables.GitRules(
    options=GIT_OPTIONS,
    confined_options=CONFINED_GIT_OPTIONS,
    # These run with the workspace read-only, and are all that inspect_git takes.
    inspecting=GIT_OPTIONS.keys() - {"add", "commit"}
    | {"stash list", "stash show", "reflog", "reflog show", "bisect log"},
    # These too, if they only list. With one of the options, git reads every other word as a
    # pattern or a commit.
    listing=_words("branch tag"),
    listing_options=_words("-l --list --contains --merged --no-merged --points-at"),
)

WHITELIST = tables.WhitelistTables(
    everywhere=ALLOWED_COMMANDS,
    as_written=deepcopy(ALLOWED_COMMANDS),
    toolchains=TOOLCHAINS.values(),
    git=GIT_RULES,
    # The name of a runner's subcommand, script or target, or of a program that is not listed.
    outward=Rule(
        f"* {_OUTWARD}|!*.dart",
        matches="npm --prefix x publish, make test docker-up, uv run twine upload, docker ps",
        passes="pytest -k deploy, cargo test publish, make test-deploy, git log --grep deploy",
    ),
    # The word right after such a name, unless it is a file or a package.
    outward_argument=Rule(
        f"* *|{_INWARD}|{_TAKE_A_PACKAGE} {_OUTWARD}|!*[./\\]*",
        matches="npx cdk deploy, pnpm cdk deploy, mise run deploy",
        passes="npx knip ./deploy, pip show docker, cargo run -- publish, pnpm dev --mode deploy",
    ),
    logins=Rule(
        "* login|logout, * *registry login|logout",
        matches="npm login, cargo -q login, buf registry login",
        passes="npm test login",
    ),
    # In the sandbox an `allow` line could grant nothing anyway.
    owners_only=Rule(
        f"{PROGRAM}|coding_apps.cli ... allow",
        matches="python3 -m coding_apps.cli allow installs",
        passes="python3 -m coding_apps.cli log",
    ),
    offline=Rule("* ... --offline|--no-index|--local", matches="npm ci --offline", passes="npm ci"),
    refused_arguments=REFUSED_ARGUMENTS,
    # Options whose value is a pattern or a name, which may look like a path and is none. The guard
    # checks every other argument as a path.
    text_options=_words("""
        -k -m -run -bench -skip --grep --name --plain-name --tests --testNamePattern
        --test-name-pattern --test-skip-pattern --exclude --extend-exclude --filter
    """),
)

# What `NAME=value` may not set, in any letter case. Some would reach the loader of the program
# that starts the sandbox.
VARIABLES = tables.VariableTables(
    refused=_words("""
        LD_* DYLD_* GCONV_PATH LOCPATH NLSPATH GLIBC_TUNABLES MALLOC_* GIT_* PATH PATHEXT COMSPEC
        SYSTEMROOT
    """),
    refused_unconfined=_words("""
        NODE_OPTIONS NPM_CONFIG_* YARN_* PNPM_* MAKEFLAGS MAKEFILES GOFLAGS RUSTC* RUSTDOC*
        CARGO_BUILD_* CARGO_TARGET_*_RUNNER CARGO_TARGET_*_LINKER *JAVA*OPT* GRADLE_OPTS MAVEN_*
        PIP_* BASH_ENV ENV SHELL CC CXX
    """),
    # Git can write its own folder, so it takes no others.
    for_git=_words("GIT_AUTHOR_* GIT_COMMITTER_* TZ LANG LC_ALL"),
    # No command has an editor or a pager anyway.
    ignored=_words("GIT_EDITOR GIT_PAGER GIT_TERMINAL_PROMPT PAGER EDITOR"),
)


def whitelist_tables() -> tables.WhitelistTables:
    """Made for each command, so that a change to ALLOWED_COMMANDS holds at once."""
    return replace(WHITELIST, everywhere=ALLOWED_COMMANDS)


def validate_command(
    command: str,
    workspace: Project | str | os.PathLike[str] | None = None,
    *,
    directory: str | os.PathLike[str] = ".",
) -> list[str]:
    """Split a command once and give the argument list to run, or raise Refusal.

    It is judged as the server would judge it here: with the wide list if the sandbox works.
    """
    parts = open_parts(_as_workspace(workspace))
    return _check_command(parts, command, _guarded(directory, parts.workspace)).argv


def _check_command(
    parts: Parts, command: str, folder: Path, *, ahead: bool = False
) -> whitelist.Verdict:
    """With `ahead`, a script or program that is not there yet passes."""
    project = parts.workspace

    def judged(words: Sequence[str]) -> whitelist.Verdict:
        return whitelist.Whitelist(
            tables=whitelist_tables(),
            project=project,
            programs=parts.programs,
            confined=parts.sandbox.level != "none",
            hides_files=parts.sandbox.choice.locks_files,
            opens_hosts=parts.sandbox.level in hosts.LEVELS,
            runs_utilities=parts.sandbox.choice.runs_utilities,
            cwd=folder,
            ahead=ahead,
        ).check(words)

    verdict = judged(words := command_line.split(command))
    is_git, withheld = verdict.argv[0] == "git", project.withheld() if verdict.sight else None

    def locate(name: str) -> Path | None:
        try:
            _check_path_argument(parts, folder, name, withheld=withheld)
        except Refusal:
            return None
        return _in_tmp(parts, name) or folder / name

    # Git reads wildcards itself.
    if verdict.task != ["git"]:
        packages = SANDBOX.unguarded_folders
        expansion = expanding.Expansion(locate, REFUSED_ARGUMENTS, packages, verdict.patterns)
        if (arguments := expansion.words(command_line.tokens(command)[1:])) != words[1:]:
            verdict = judged([words[0], *arguments])
        verdict.notes += expansion.notes()
    if withheld:
        withheld.refuse(project.relative(folder))
    for name in verdict.stored:
        _check_name(project, (project.holding(folder) or project.main).lead + name, write=False)
    for program in verdict.programs:
        # A virtualenv's python is a link out of the workspace, and a worktree's virtualenv may be.
        linked = toolchains.linked_packages(project.holding(folder) or project.main, folder)
        if linked.keys().isdisjoint(Path(os.path.normpath(folder / program)).parents):
            _guarded(folder / program, project, follow_link=False)
    for script in (script for script in verdict.scripts if not _in_tmp(parts, script)):
        file = _guarded(folder / script, project)
        if not ahead:
            parts.finder.require(file)
    for path in verdict.paths:
        with _telling_of_tmp(parts, path):
            _check_path_argument(parts, folder, path, is_git=is_git, withheld=withheld)
        if is_git:
            grants.refuse_git_across_folders(project, folder, path)
    return verdict


def _in_tmp(parts: Parts, path: str) -> Path | None:
    return (
        lasting_tmp.on_host(parts.workspace, parts.sandbox.level, path) if "tmp" in path else None
    )


def _check_path_argument(
    parts: Parts,
    folder: Path,
    argument: str,
    *,
    is_git: bool = False,
    withheld: Exclusions | None = None,
) -> None:
    """With `withheld`, for a command that sees only what the file tools see."""
    project, confined = parts.workspace, parts.sandbox.level != "none"
    # Any word may be a path. One that names nothing and leads nowhere is only a word. In a
    # sandbox, so is /api/users where there is no /api.
    is_route = argument.startswith("/") and not os.path.lexists(Path(*Path(argument).parts[:2]))
    if not locating.may_name_a_path(folder, argument) or (confined and is_route):
        return
    if not is_git and _in_tmp(parts, argument):
        return
    whole = argument.lower().startswith(("~", "file://"))
    path = locating.path_of_argument(folder, argument)
    try:
        _guarded(argument if whole else path, project, withheld=withheld)
    except Refusal as refusal:
        # Their output shows files, so no grant for commands applies to them.
        if whole or is_git or withheld:
            raise
        if left := grants.command_refusal(project, path, refusal):
            raise left from None


def _approve(parts: Parts, typed: plan.Typed, *, only_looks: bool = False) -> plan.Command:
    """All that is checked before a command runs."""
    project, confined = parts.workspace, parts.sandbox.level != "none"
    if mask := masking.MASK.search(" ".join([typed.command, *typed.variables.values()])):
        raise Refusal.of("whitelist.mask", mask=mask[0])
    with _telling_of_tmp(parts, typed.directory):
        folder = _guarded(typed.directory, project, to_run_in=not only_looks)
    if not typed.ahead:
        parts.finder.require(folder, "folder")
    verdict = _check_command(parts, typed.command, folder, ahead=typed.ahead)
    if verdict.obstacle:
        raise Refusal(verdict.obstacle)
    is_git = verdict.argv[0] == "git"
    variables = plan.checked_variables(typed.variables, VARIABLES, is_git=is_git, confined=confined)
    if not confined:
        for value in variables.values():
            _check_path_argument(parts, folder, value)
    git = parse_arguments(verdict.argv[1:], GIT_RULES) if is_git else None
    may_write = git.writes if git else not confined
    if may_write and not (project.holding(folder) or project.main).is_writable:
        why = Message("whitelist.git_writes" if git else "whitelist.unconfined")
        raise grants.read_only_refusal(project, project.relative(folder), why)
    command = plan.Command(
        argv=verdict.argv,
        cwd=folder,
        variables=variables,
        git=git,
        task=verdict.task,
        installs=verdict.installs,
        launches=bool(verdict.launches),
        sight=verdict.sight,
        notes=verdict.notes,
    )
    return command if typed.ahead else _with_sync(parts, command, verdict.launches)


def _with_sync(parts: Parts, command: plan.Command, launched: int) -> plan.Command:
    """What `uv run` would install by itself is installed first, as a command of its own."""
    project, settings = parts.workspace, parts.workspace.settings
    folder = project.holding(command.cwd) or project.main
    if not (sync := uv_projects.sync_before(command.argv, launched, folder, command.cwd)):
        return command
    if settings.network or settings.grants.installs:
        typed = plan.Typed(sync.command, str(command.cwd), {})
        return replace(command, first=plan.Step(sync.command, partial(_approve, parts, typed)))
    lack = Refusal.of("running.never_synced", command=sync.command, wanted=Grant("installs"))
    if sync.is_needed:
        raise lack
    return replace(command, lacks=lack)


# ── What a command is given ─────────────────────────────────────────────────────────────────────

# Left out of listings and searches unless git tracks them or the call asks for them.
IGNORED = tables.IgnoreTables(
    folders={*_ALL.packages, *_ALL.ignored},
    files=_words(".DS_Store Thumbs.db"),
    # A folder that holds one of these is a virtualenv or a cache, whatever it is called.
    folder_markers=_words("pyvenv.cfg conda-meta CACHEDIR.TAG"),
    # What a project lists in such a file is left out even if git tracks it.
    list_name=".geminiignore",
)

PROGRAMS = tables.ProgramTables(
    # Where programs are looked for after the server's PATH, which a desktop app leaves bare.
    posix_folders=[
        *"~/.local/bin ~/bin ~/.asdf/shims ~/.local/share/mise/shims".split(),
        *_ALL.posix_folders,
        *"$HOMEBREW_PREFIX/bin /opt/homebrew/bin /home/linuxbrew/.linuxbrew/bin".split(),
        *("~/.linuxbrew/bin", "/opt/local/bin", *_ALL.late_folders),
        *"~/.nix-profile/bin /usr/local/bin /snap/bin /usr/bin /bin".split(),
    ],
    windows_folders=[
        *("~/.local/bin", "~/scoop/shims", *_ALL.windows_folders),
        *("$PROGRAMFILES/Git/cmd", "$PROGRAMDATA/chocolatey/bin"),
    ],
    # The only variables of the server's that a command gets.
    passed_variables={*_ALL.variables, *_ALL.path_variables}
    | _words("""
        HOME USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES TZ TMPDIR TEMP TMP
        XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME NIX_SSL_CERT_FILE
        SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT OS USERNAME USERPROFILE HOMEDRIVE HOMEPATH
        APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432
        NUMBER_OF_PROCESSORS PROCESSOR_ARCHITECTURE ALLUSERSPROFILE COMMONPROGRAMFILES
        COMMONPROGRAMFILES(X86) COMMONPROGRAMW6432
    """),
    # Passed with the network, unless the address holds a password.
    network_variables=_words("HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy"),
    # Never passed, even if the owner grants them.
    key_variables=_words("MCP_ACCESS_KEY NGROK_AUTHTOKEN *API_KEY* *APIKEY*"),
    toolchains=_ALL,
)

# On Linux a command sees the workspace and a private home folder; and read-only, the toolchains'
# folders and these.
LINUX = tables.LinuxTables(
    system="""
        /usr /etc /bin /sbin /lib /lib32 /lib64 /opt /sys/devices/system/cpu /sys/fs/cgroup
        /sys/kernel/mm /nix/store /run/current-system/sw /snap /home/linuxbrew/.linuxbrew
        /var/lib/ca-certificates /var/cache/fontconfig /var/lib/gems /etc/resolv.conf
    """.split(),
    # Denied to root, who owns them and so could read them without any privilege.
    system_secrets="""
        /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private
    """.split(),
    # Of a Node project that holds the workspace: the hoisted packages, and the shared settings.
    hoisted="""
        node_modules package.json pnpm-workspace.yaml pnpm-lock.yaml package-lock.json yarn.lock
        tsconfig*.json eslint.config.* .eslintrc* .prettierrc* prettier.config.* biome.json*
        babel.config.* .editorconfig
    """.split(),
    toolchains=_ALL,
)

# On macOS a command reads all but `secrets`, and writes the workspace, the toolchains' caches and
# `temp_folders`.
MACOS = tables.MacTables(
    secrets=[
        *"""
        .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .password-store .config/gcloud
        .config/gh .config/op .config/git/credentials .gemini .claude .claude.json .codex
        .zsh_history .bash_history Library/Keychains Library/Cookies Library/Mail Library/Messages
        Library/Safari
        """.split(),
        *(f"{_APP_DATA}/Google/Chrome", f"{_APP_DATA}/Firefox", *_ALL.mac_secrets),
    ],
    toolchains=_ALL,
    temp_folders="/private/tmp /private/var/tmp /private/var/folders".split(),
    # How the names begin of services that attach disks, run containers or download, unconfined;
    # and of the clipboard's.
    closed_services="""
        com.apple.diskimages com.apple.system.hdiejectd com.docker. dev.kdrag0n.
        com.apple.nsurlsessiond com.apple.pasteboard
    """.split(),
    # Docker's, where it serves on loopback.
    closed_ports=[2375, 2376],
    # Other projects' dotenv files seem absent too.
    dotenv_paths=r"/\.(env|dev\.vars)\.?(local|dev|development|prod|production|staging)?(\.local)?$",
    # A dotenv file's plain settings arrive as variables, but for these. Next.js ignores a NODE_ENV
    # in such a file, and its build fails on one that is set to development.
    reserved_variables={*VARIABLES.refused, "NODE_ENV"},
)

# On Windows a command sees what it would on Linux, and these. `$NAME` is a variable.
WINDOWS = tables.WindowsTables(
    system="$SYSTEMROOT $PROGRAMFILES $PROGRAMFILES(X86) $PROGRAMW6432".split(),
    readable="""
        $LOCALAPPDATA/Programs $LOCALAPPDATA/Python $SYSTEMDRIVE/Python3* $APPDATA/Python
        $APPDATA/uv/python $APPDATA/uv/tools $APPDATA/pypoetry/venv ~/pipx/venvs ~/pipx/shared
        $APPDATA/fnm ~/scoop/apps $PROGRAMDATA/chocolatey/lib $PROGRAMDATA/Microsoft/VisualStudio
    """.split(),
    # Readable too, and found by links in the private LOCALAPPDATA.
    linked_into_local="Volta node/corepack ms-playwright Cypress Android/Sdk".split(),
    # Where a package cache lies elsewhere than on Linux.
    cache_places={"PUB_CACHE": "$LOCALAPPDATA/Pub/Cache"},
    hoisted=LINUX.hoisted,
    # Docker's, and those by which Windows shares its files and takes orders.
    closed_ports=[*MACOS.closed_ports, 135, 139, 445, 3389, 5985, 5986],
    # What must start before `auto` takes the container, in a project with one of these files.
    trials={
        "": ["git init"],
        # Git starts a filter through its shell.
        ".git/lfs/objects": ["git -c 'alias.shell=!exit 0' shell"],
        "*.py pyproject.toml": [
            "python -c 'import asyncio, tempfile; asyncio.new_event_loop(); "
            "tempfile.mkstemp(dir=tempfile.mkdtemp())'"
        ],
        "uv.lock": ["uv --version"],
        "package.json": ["npm --version", """node -e 'child_process.execSync("cd")'"""],
        "pnpm-lock.yaml": ["pnpm --version"],
        "go.mod": ["go env"],
        "Cargo.toml": ["cargo --version"],
        "pom.xml build.gradle*": ["java -version"],
        "*.sln* *.csproj *.fsproj": ["dotnet --version"],
        "Gemfile": ["ruby --version"],
        "composer.json": ["php --version"],
        "pubspec.yaml": ["dart --version"],
        "Makefile": ["make --version"],
    },
    toolchains=_ALL,
)

GIT = tables.GitTables(
    # In a git folder, what decides which programs git runs. Read-only even to `git commit`.
    control_files=[
        *"config config.worktree commondir hooks info/attributes".split(),
        # And which other repository's objects it reads.
        "objects/info/alternates",
    ],
    # Of the owner's own settings: who commits, and what decides the bytes of a commit or a file.
    personal_settings=_words("""
        user.name user.email user.useconfigonly author.* committer.* init.defaultbranch i18n.*
        core.autocrlf core.eol core.safecrlf core.checkroundtripencoding core.commentchar
        core.filemode core.symlinks core.ignorecase core.precomposeunicode core.quotepath
        commit.cleanup trailer.* filter.* merge.* rebase.* rerere.* diff.renames diff.renamelimit
        diff.algorithm branch.autosetup* checkout.defaultremote lfs.storage
    """),
    # Of a repository's config, a command sees these sections, without keys that hold these words.
    shown_sections=_words("""
        core extensions user author committer branch remote submodule filter diff merge index
        feature status commit log i18n include includeif gpg tag pack gc lfs blame grep color init
        rebase rerere checkout stash trailer sparse
    """),
    secret_key_words=_words("token pass secret header sshcommand proxy"),
)

# Before a command runs, a copy of every file is kept, and one that is too big is made read-only.
# These are the exception, unless git tracks anything in them.
REBUILDABLE = tables.RebuildableTables(
    dependencies=by_folder(each.dependencies for each in TOOLCHAINS.values()),
    caches=by_folder(each.caches for each in TOOLCHAINS.values()),
    build_output=by_folder(each.build_output for each in TOOLCHAINS.values()),
    # Any folder that holds one of these.
    markers=IGNORED.folder_markers,
    # What else lies at the top of a virtualenv is kept.
    virtualenv_parts=_words("""
        bin Scripts lib lib64 Lib include Include share etc man pyvenv.cfg CACHEDIR.TAG .gitignore
        .lock
    """),
    # Files that are ignored; the system's own count even if they are not.
    file_endings=tuple(
        ".pyc .o .class .tsbuildinfo .coverage .eslintcache .DS_Store Thumbs.db".split()
    ),
    system_files=IGNORED.files,
)

SANDBOX = tables.SandboxTables(
    # Folders of packages and caches, in which no file is hidden or locked. No source folder has
    # one of the first names; the others count only while they hold a marker.
    unguarded_folders={*_ALL.packages, ".git", "site-packages", ".pixi", ".direnv"},
    unguarded_if_marked=_words("venv target"),
    folder_markers=IGNORED.folder_markers,
    # Public certificates that tools carry with them, and cannot reach the network without.
    public_files=_words("cacert.pem roots.pem"),
    # Builds copy hidden files into these, and must be able to clear them again.
    output_folders=_words(".next .nuxt .output .svelte-kit .wrangler build dist out target bin"),
    # What a command does to a never-written path is taken back, but not in the subfolders of these,
    # if they are ignored: packages come with their authors' settings.
    package_folders={*REBUILDABLE.build_output, *REBUILDABLE.caches},
    # Nor what the owner's programs write by themselves, while a process of that name runs, if one
    # is given. Every JetBrains IDE starts this one.
    written_by_others={".idea": "fsnotifier", ".claude/worktrees": ""},
    linux=LINUX,
    macos=MACOS,
    windows=WINDOWS,
    git=GIT,
    registries=_ALL.registries,
    installs=rules.spelled_out(each.installs for each in TOOLCHAINS.values()),
)

# A language server starts on first use, confined like a command, but read-only and offline.
LANGUAGE_SERVERS = tables.LanguageServerTables(
    servers=[each.language_server for each in TOOLCHAINS.values() if each.language_server],
    # A rename changes nothing in these that is ignored, and their files are not watched one by one.
    package_folders={*SANDBOX.unguarded_folders, *SANDBOX.unguarded_if_marked, "vendor"},
)

_MAC_BROWSERS = ("Google Chrome", "Chromium", "Microsoft Edge")
BROWSERS = tables.BrowserTables(
    programs=[
        *"google-chrome google-chrome-stable chromium microsoft-edge chromium-browser".split(),
        *(*_MAC_BROWSERS, "chrome.exe", "msedge.exe"),
    ],
    folders=[
        *(
            f"{top}/Applications/{app}.app/Contents/MacOS"
            for app in _MAC_BROWSERS
            for top in ("", "~")
        ),
        *(
            f"{top}/{maker}/Application"
            for maker in ("Google/Chrome", "Chromium", "Microsoft/Edge")
            for top in ("$PROGRAMFILES", "$PROGRAMFILES(X86)", "$LOCALAPPDATA")
        ),
    ],
    # A page gets a proxy of ours. The browser itself gets one that no name leads to, looks up no
    # name, sends no UDP, and stays out of the owner's keychain.
    flags=[
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *"""
        --proxy-server=nowhere.invalid:1 --proxy-bypass-list=<-loopback> --disable-quic
        --webrtc-ip-handling-policy=disable_non_proxied_udp --use-mock-keychain
        --force-webrtc-ip-handling-policy=disable_non_proxied_udp --password-store=basic
        --disable-background-networking --disable-component-update --disable-sync --no-pings
        --disable-extensions --disable-default-apps --disable-breakpad --allow-insecure-localhost
        --disable-edgeupdater --edge-skip-compat-layer-relaunch
        """.split(),
    ],
    # These call its maker's servers, look for devices on the network, or start it anew on Windows,
    # which loses the pipes.
    features_off="""
        AutofillServerCommunication OptimizationHints Translate MediaRouter AutoDeElevate
        msForceBrowserSignIn msEdgeUpdateLaunchServicesPreferredVersion
    """.split(),
)


def open_parts(project: Project) -> Parts:
    policy = tables.Tables(
        ignored=IGNORED,
        rebuildable=REBUILDABLE,
        programs=PROGRAMS,
        sandbox=SANDBOX,
        language_servers=LANGUAGE_SERVERS,
        browsers=BROWSERS,
    )
    return Parts(project, policy)


# ── The tools ───────────────────────────────────────────────────────────────────────────────────

INSTRUCTIONS = (
    "Tools for one project folder, to which paths are relative. workspace_info orients. "
    "search_code and read_file find and read code; a symbol or an outline costs less than a whole "
    "file. patch_file edits, many files in one call. run_command runs the project's tests, and "
    "takes the same edits, so a fix and its test are one call. undo_patch takes any change back."
)
CORE_TOOLS = _words("""
    list_files read_file write_file patch_file search_code move_or_rename_file delete_file
    run_command
""")
TOOLS = Toolbox()

Glob = Annotated[str, "Only files like *.py or src/**/test_*"]
IncludeIgnored = Annotated[bool, "Also ignored files and build output"]
Offset = Annotated[int, "Results to skip", between(0)]
EncodingName = Annotated[str, "If not UTF-8, such as gbk"]
Job = Annotated[str, "Such as j1"]


@contextmanager
def _telling_of_tmp(parts: Parts, path: str | Path) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if not refusal.wanted and _in_tmp(parts, str(path)):
            raise Refusal.of("running.in_tmp", name=printable(str(path))) from None
        raise


def _existing(parts: Parts, path: str | Path, kind: PathKind | None = None) -> Path:
    with _telling_of_tmp(parts, path):
        return parts.finder.require(resolve_safe_path(path, parts.workspace), kind)


def _to_write(parts: Parts, path: str, *, follow_link: bool = True) -> Path:
    project = parts.workspace
    with _telling_of_tmp(parts, path):
        withheld = project.withheld()
        return _guarded(
            path, project, write=True, follow_link=follow_link, withheld=withheld, or_dotenv=True
        )


def _would_run(parts: Parts, gate: Gate, command: str) -> bool:
    """So that a reply names only a command that is allowed and installed."""
    if not gate.may_run:
        return False
    try:
        approved = plan.plan([command], ".", partial(_approve, parts))[0].approve()
        parts.programs.find(approved.argv[0], approved.cwd)
    except Refusal:
        return False
    return True


@TOOLS.add("read")
def workspace_info(
    parts: Parts,
    gate: Gate,
    call: Call,
    show: Annotated[str, "An id such as t3 or c12, for its diff and commands"] = "",
) -> str:
    """Orient in one call: permissions, git state, a map of the tree, test and allowed commands,
    the last tasks and notes for agents."""
    if not show.strip():
        parts.tasks.end(call.client or gate.client)
        return describe_workspace(parts, gate, with_notes=True)
    from coding_kit.overview import detail

    project, (id, path) = parts.workspace, detail.id_and_path(show)
    only = [project.relative(resolve_safe_path(path, project, follow_link=False))] if path else []
    return detail.show(project, parts.tasks, parts.history, id, only, parts.secrets.masked)


def describe_workspace(parts: Parts, gate: Gate, *, with_notes: bool) -> str:
    from coding_kit.overview.overview import describe

    confined = gate.may_run and parts.sandbox.level != "none"
    allowed = whitelist.allowed_commands(whitelist_tables(), parts.workspace.settings)
    return describe(
        parts.workspace,
        parts.finder,
        parts.git,
        parts.journal,
        parts.tasks,
        access=gate.describe_access(),
        toolchains=TOOLCHAINS.values(),
        commands=allowed if gate.may_run else {},
        confined=confined,
        utilities=confined and parts.sandbox.choice.runs_utilities,
        describe_sandbox=lambda: parts.commands.describe_sandbox(),
        with_notes=with_notes,
    )


@TOOLS.add("read")
def list_files(
    parts: Parts,
    call: Call,
    path: str = ".",
    depth: Annotated[int, "Levels to show; 0 is as deep as fits", between(0)] = 0,
    glob: Glob = "",
    include_ignored: IncludeIgnored = False,
    offset: Offset = 0,
) -> str:
    """List a folder's tree with file sizes, or find files by name at any depth with glob."""
    return parts.finder.list_files(
        _existing(parts, path),
        depth=depth,
        glob=glob,
        include_ignored=include_ignored,
        offset=offset,
        room=call.room,
    )


@TOOLS.add("read")
def read_file(
    parts: Parts,
    call: Call,
    gate: Gate,
    path: Annotated[str | None, "Relative to the workspace"] = None,
    paths: Annotated[list[str] | None, "Several files at once; a.py:3-9 is those lines"] = None,
    start_line: Annotated[int, "From 1; negative counts from the end"] = 1,
    end_line: Annotated[int, "Inclusive; 0 is as far as fits"] = 0,
    start_column: Annotated[int, "Where to start in a long start_line", between(1)] = 1,
    symbol: Annotated[str, "Read only this definition, such as total or Cart.total"] = "",
    outline: Annotated[bool, "Only signatures and their lines"] = False,
    cells: Annotated[bool, "Show a notebook as cells"] = False,
    encoding: EncodingName = "",
) -> str | WithImage:
    """Read a file as numbered lines, an image, a PDF (its lines are pages), docx, xlsx or pptx. In
    `12|text`, the `12|` is not part of the file."""
    project, seen, secrets = parts.workspace, parts.seen, parts.secrets

    def learn(text: str) -> None:
        secrets.add(secrets.masker.found_in(text))

    def read(spelled: str, room: int = call.room) -> str | WithImage:
        name, start, end = several_files.wanted(project, spelled, start_line, end_line)
        file = _existing(parts, name, "file")
        window = reading.Window(start or 1, end, start_column, room)
        if symbol or outline:
            return reading.read_structure(project, seen, file, symbol, encoding, window, learn)
        if start not in (0, 1) or start_column > 1:
            secrets.learn_keys_in(file)
        if cells:
            return reading.read_cells(project, seen, file, window, encoding)
        runs = partial(_would_run, parts, gate)
        return reading.read_lines(project, seen, file, window, encoding, runs, learn)

    if paths:
        return several_files.read_each(project, [path, *paths] if path else paths, read, call.room)
    if path is None:
        raise Refusal.of("tool.read_needs")
    return read(path)


@TOOLS.add("read")
def search_code(
    parts: Parts,
    call: Call,
    query: Annotated[str, "Plain text, unless regex is true"],
    path: str = ".",
    regex: Annotated[bool, "Read query as an RE2 pattern"] = False,
    case_sensitive: bool = False,
    glob: Glob = "",
    context: Annotated[int, "Lines to show around each hit", between(0)] = 0,
    definitions: Annotated[
        bool, "Only where the name is defined; a single one comes with its body"
    ] = False,
    references: Annotated[bool, "Uses of a symbol such as total or Cart.total"] = False,
    include_ignored: IncludeIgnored = False,
    max_results: Annotated[int, between(1, limits.REPLY_ENTRIES)] = 50,
    offset: Offset = 0,
    encoding: EncodingName = "",
) -> str:
    """Search file contents. Hits are grouped by file, definitions first, each with its line and
    enclosing symbol."""
    if references:
        # Clients do not ask before a call that only reads, so only the owner lifts the sandbox.
        unconfined = call.may_run and parts.workspace.settings.sandbox == "off"
        return parts.language_servers.references(
            _existing(parts, path),
            query,
            glob=glob,
            context=context,
            include_ignored=include_ignored,
            max_results=max_results,
            offset=offset,
            encoding=encoding,
            may_run_unconfined=unconfined,
        )
    return parts.finder.search(
        _existing(parts, path),
        query,
        regex=regex,
        case_sensitive=case_sensitive,
        glob=glob,
        context=context,
        definitions=definitions,
        include_ignored=include_ignored,
        max_results=max_results,
        encoding=encoding,
        offset=offset,
        room=call.room,
    )


@dataclass(frozen=True, kw_only=True)
class _FileArguments:
    path: str
    content: str
    executable: bool = False


@TOOLS.add("edit", destructive=True)
def write_file(
    parts: Parts,
    call: Call,
    path: Annotated[str | None, "Relative to the workspace"] = None,
    content: Annotated[str | None, "The whole text, or the text to append"] = None,
    mode: Annotated[
        Literal["replace", "create", "append"], "create refuses an existing file"
    ] = "replace",
    files: Annotated[
        list[_FileArguments] | None, "In place of path and content; all or nothing"
    ] = None,
    executable: bool = False,
    encoding: EncodingName = "",
) -> str:
    """Write one text file or many, making parent folders. For part of a file, patch_file is
    cheaper."""
    from coding_kit.editing.editor import NewFile

    if files and (path or content):
        raise Refusal.of("tool.files_and_path")
    if not files:
        if path is None or content is None:
            raise Refusal.of("tool.write_needs", name="path" if path is None else "content")
        files = [_FileArguments(path=path, content=content)]
    if len(files) > limits.EDITS:
        raise Refusal.of("tool.too_many_files", n=len(files), most=limits.EDITS)
    checked = []
    for each in files:
        locating.refuse_folder_spelling(each.path)
        file = _to_write(parts, each.path)
        checked.append(NewFile(file, each.content, executable or each.executable))
    return parts.editor(call).write_files(checked, mode, encoding=encoding)


@dataclass(frozen=True, kw_only=True)
class _EditArguments:
    path: Annotated[str | None, "Defaults to the call's path"] = None
    search: str
    replace: str
    replace_all: bool = False
    times: Annotated[int, UNLISTED, between(0)] = 0
    place: Annotated[Place | None, UNLISTED] = None


@dataclass(frozen=True, kw_only=True)
class _EditWithPath(_EditArguments):
    path: str = field()


def _guarded_edits(parts: Parts, edits: Sequence[_EditArguments], path: str | None) -> "list[Edit]":
    from coding_kit.editing.patching import Edit

    if len(edits) > limits.EDITS:
        raise Refusal.of("tool.too_many_edits", n=len(edits), most=limits.EDITS)
    checked: list[Edit] = []
    for number, edit in enumerate(edits, 1):
        with explained("tool.in_edit", n=number) if len(edits) > 1 else nullcontext():
            if not (name := edit.path or path):
                raise Refusal.of("tool.no_path")
            file = _to_write(parts, name)
            # An empty search makes a new file, unless it is a hunk for elsewhere than line 1.
            if not edit.search and not (edit.place and edit.place.line != 1):
                locating.refuse_folder_spelling(name)
            elif all(file != earlier.path for earlier in checked):
                parts.finder.require(file, "file")
        checked.append(
            Edit(file, edit.search, edit.replace, edit.replace_all, edit.times, edit.place)
        )
    return checked


@TOOLS.add("edit", destructive=True)
def patch_file(
    parts: Parts,
    call: Call,
    path: str | None = None,
    search: Annotated[str | None, "Text that occurs once in the file, without line numbers"] = None,
    replace: Annotated[str | None, "Its new text; empty deletes it"] = None,
    replace_all: Annotated[bool, "Change every occurrence"] = False,
    edits: Annotated[
        list[_EditArguments] | None,
        f"In place of search and replace: up to {limits.EDITS} edits in any files, "
        "applied in order, all or nothing",
    ] = None,
    dry_run: Annotated[bool, "Show the diff and write nothing"] = False,
    check: Annotated[bool, "Report new type errors, also in callers"] = False,
    encoding: EncodingName = "",
    times: Annotated[int, UNLISTED, between(0)] = 0,
    place: Annotated[Place | None, UNLISTED] = None,
) -> str:
    """Replace text in one file or many, and show the diff. Whitespace may differ; all other bytes
    are kept. To test the edit too, run_command takes the same edits."""
    if edits and (search or replace or replace_all):
        raise Refusal.of("tool.edits_and_search")
    if not edits:
        if search is None or replace is None:
            raise Refusal.of("tool.patch_needs", name="search" if search is None else "replace")
        edits = [
            _EditArguments(
                search=search, replace=replace, replace_all=replace_all, times=times, place=place
            )
        ]
    checked = _guarded_edits(parts, edits, path)
    review = None
    if check:
        review = partial(parts.language_servers.new_errors, may_run_unconfined=call.may_run)
    return parts.editor(call).patch(checked, dry_run=dry_run, encoding=encoding, review=review)[0]


@TOOLS.add("edit", destructive=True)
def rename_symbol(
    parts: Parts,
    call: Call,
    path: Annotated[str, "A file that defines or uses it"],
    symbol: Annotated[str, "Such as total or Cart.total"],
    new_name: str,
    line: Annotated[int, "Picks among several of that name", between(0)] = 0,
    dry_run: bool = False,
) -> str:
    """Rename a symbol in all files as one change, and list where the old name is left. Python,
    JS/TS, Go, Rust, Dart."""
    return parts.language_servers.rename(
        _existing(parts, path, "file"),
        symbol,
        new_name,
        line=line,
        dry_run=dry_run,
        editor=parts.editor(call),
        guard=partial(resolve_safe_path, workspace=parts.workspace, write=True),
        may_run_unconfined=call.may_run,
    )


@TOOLS.add("edit", destructive=True)
def move_or_rename_file(
    parts: Parts,
    call: Call,
    source: str,
    destination: Annotated[str, "The full new path, which must not exist"],
    update_imports: Annotated[bool, "Mend Python and JS/TS imports"] = False,
) -> str:
    """Move or rename a file or a folder, making parent folders. It never overwrites."""
    from coding_kit.moves.mover import Mover

    project = parts.workspace
    old = parts.finder.require(resolve_safe_path(source, project, write=True, follow_link=False))
    destination = locating.full_destination(project, old, destination)
    new = resolve_safe_path(destination, project, write=True, follow_link=False)
    new = locating.respelled(old, new, destination)
    if old == project.root:
        raise Refusal.of("tool.move_workspace")
    _check_contents(project, old, new, stays=False)
    guard = partial(resolve_safe_path, workspace=project, write=True)
    return Mover(parts.finder, parts.editor(call), guard, old, new, update_imports).run()


@TOOLS.add("edit")
def copy_file(
    parts: Parts, call: Call, source: str, destination: Annotated[str, "The full new path"]
) -> str:
    """Copy a file or a folder. It never overwrites."""
    project = parts.workspace
    old = _existing(parts, source)
    destination = locating.full_destination(project, old, destination)
    new = _to_write(parts, destination, follow_link=False)
    if project.rules.is_dotenv(project.relative(new)) and not locating.is_folder(project, old):
        return parts.editor(call).copy_to_dotenv(old, new)
    if old == project.root:
        raise Refusal.of("tool.copy_workspace")
    _check_contents(project, old, new, stays=True)
    return parts.editor(call).copy(old, new)


@TOOLS.add("edit", destructive=True)
def delete_file(parts: Parts, call: Call, path: str) -> str:
    """Delete one file or link, never a folder. undo_patch brings it back."""
    project, file = parts.workspace, _to_write(parts, path, follow_link=False)
    name = project.relative(file)
    is_plain = dotenv_files.holds_no_secret(project, name)
    _check_name(project, name, write=True, may_be_hidden=is_plain)
    return parts.editor(call).delete(parts.finder.require(file))


@TOOLS.add("edit", destructive=True)
def delete_directory(parts: Parts, call: Call, path: str) -> str:
    """Delete a folder and all in it. undo_patch brings it back."""
    project = parts.workspace
    folder = parts.finder.require(resolve_safe_path(path, project, write=True, follow_link=False))
    if folder == project.root:
        raise Refusal.of("tool.delete_workspace")
    _check_contents(project, folder, None, stays=False)
    return parts.editor(call).delete_directory(folder)


@TOOLS.add("edit")
def create_directory(parts: Parts, call: Call, path: str) -> str:
    """Create a folder and its parents."""
    return parts.editor(call).create_directory(resolve_safe_path(path, parts.workspace, write=True))


@TOOLS.add("edit", destructive=True)
def undo_patch(
    parts: Parts,
    call: Call,
    change: Annotated[
        str, "c12, or a task such as t3; by default the latest, so repeated calls walk back"
    ] = "",
    and_later: Annotated[bool, "Also take back every change after it"] = False,
    only: Annotated[str, "One file or folder of the change"] = "",
) -> str:
    """Take back a tool's or command's change or commit. Later edits stay, unless they overlap."""
    project = parts.workspace
    paths = [project.relative(resolve_safe_path(only, project, follow_link=False))] if only else []
    return parts.history.undo(
        change, and_later=and_later, only=paths, approval=call.approval, during=call.task
    )


@TOOLS.add("run", destructive=True)
async def run_command(
    parts: Parts,
    call: Call,
    gate: Gate,
    command: Annotated[str, "Such as pytest -q; no pipes or redirection"],
    edits: Annotated[
        list[_EditWithPath] | None, "Made first, as by patch_file; an empty search makes a new file"
    ] = None,
    directory: str = ".",
    timeout_seconds: Annotated[
        int, between(limits.MIN_TIMEOUT_SECONDS, limits.MAX_TIMEOUT_SECONDS)
    ] = limits.TIMEOUT_SECONDS,
    background: Annotated[
        bool,
        f"Return a job id at once. A job may run {limits.JOB_SECONDS // 60} minutes, and its ports "
        "open on localhost",
    ] = False,
    then: Annotated[list[str] | None, "More commands, joined as by &&"] = None,
    tail: Annotated[int, "Only this many last lines", between(0)] = 0,
    until: Annotated[str, "Return once the output holds this text; it runs on as a job"] = "",
    job_seconds: Annotated[int, UNLISTED, between(0, limits.JOB_SECONDS)] = 0,
) -> str:
    """Run a whitelisted development or git command, without a shell. To fix and test in one call,
    and with one approval, pass the fix as edits. The reply has the exit code, the output and the
    files that changed meanwhile, even by an editor's save."""
    lines = [command, *(then or ())]

    async def run() -> str:
        # Off the event loop: the hint for a missing path walks the whole tree.
        steps = await asyncio.to_thread(plan.plan, lines, directory, partial(_approve, parts))
        return await parts.commands.run(
            steps,
            timeout=job_seconds or timeout_seconds,
            background=background,
            tail=tail,
            until=until,
            ask=call.ask,
            spent=call.spent,
            task=call.task,
            progress=call.progress,
            room=call.room,
        )

    if not edits:
        return await run()
    if "patch_file" not in gate.tools:
        raise Refusal.of("tool.edits_not_offered")
    patched, change = await asyncio.to_thread(_edit_first, parts, call, edits, lines, directory)
    try:
        return f"{patched}\n{await run()}"
    except Refusal as refusal:
        # Some come only as the command starts.
        with explained("tool.edits_stay", why=refusal.reason, change=change):
            await asyncio.to_thread(parts.history.undo, change, during=call.task)
        with explained("tool.edits_not_made"):
            raise


def _edit_first(
    parts: Parts, call: Call, edits: Sequence[_EditArguments], lines: list[str], directory: str
) -> tuple[str, str]:
    """Makes the edits, if the commands pass. Gives the patch's reply, and its change's id."""
    makes_files = not all(edit.search for edit in edits)

    def approve(typed: plan.Typed) -> plan.Command:
        return _approve(parts, replace(typed, ahead=typed.ahead or makes_files))

    with explained("tool.edits_not_made"):
        first = plan.plan(lines, directory, approve)[0].approve()
        if not makes_files:
            parts.programs.find(first.argv[0], first.cwd)
    with explained("tool.command_not_run"):
        reply, change = parts.editor(call).patch(_guarded_edits(parts, edits, None), dry_run=False)
    assert change
    return reply, change.id


@TOOLS.add("run", read_only=True)
async def inspect_git(
    parts: Parts,
    call: Call,
    command: Annotated[str, "Such as status, diff --stat or log -5"],
    directory: str = ".",
) -> str:
    """Run a git command that only looks: status, diff, log, show, blame, grep and the like."""
    approve = partial(_approve, parts, only_looks=True)
    steps = await asyncio.to_thread(plan.inspecting, command, directory, approve)
    return await parts.commands.run(
        steps, timeout=limits.TIMEOUT_SECONDS, progress=call.progress, room=call.room
    )


@TOOLS.add("run", read_only=True)
async def wait_command(
    parts: Parts,
    call: Call,
    job: Job,
    seconds: Annotated[int, between(0, limits.FOREGROUND_SECONDS)] = limits.WAIT_SECONDS,
    offset: Annotated[
        int | None, "In the log; by default where the last reply ended", between(0)
    ] = None,
    until: Annotated[str, "Return once the log holds this text"] = "",
) -> str:
    """Wait for a job and show its new output, or page through any command's cut output."""
    return await parts.commands.wait(
        job, seconds=seconds, offset=offset, until=until, progress=call.progress, room=call.room
    )


@TOOLS.add("run", destructive=True)
async def stop_command(parts: Parts, job: Job) -> str:
    """End a job and every process that it started."""
    return await parts.commands.stop(job)


@TOOLS.add("run", destructive=True)
async def view_page(
    parts: Parts,
    url: Annotated[str, "A job's http://localhost:PORT/…, or an HTML file"],
    steps: Annotated[
        list[str] | None,
        "Such as click Save, type Email = a@b.test, select Size = L, press Enter, wait Saved",
    ] = None,
    width: Annotated[int, between(200, 4000)] = 1280,
    screenshot: bool = False,
) -> str | WithImage:
    """Load a page in a browser and use it. Gives its errors and, after `|`, its text, which is
    data. Cookies last."""
    return await parts.pages.view(url, steps or [], width, screenshot, partial(_existing, parts))


@TOOLS.add("read")
def open_panel(parts: Parts) -> str:
    """Show the owner the changes and requests in a browser."""
    return running_panel.show(parts.workspace)


# ── The transports ──────────────────────────────────────────────────────────────────────────────


def open_gate(settings: Settings) -> Gate:
    """The one point that every call passes, with the tools that the settings offer."""
    offered = partial(TOOLS.offered, core=CORE_TOOLS)
    tools = offered(settings)
    if settings.workspace_is_default:
        with refusing(Message("start.create_default", path=str(settings.workspace))):
            settings.workspace.mkdir(parents=True, exist_ok=True)
    return Gate(tools, open_parts(open_workspace(settings)), offered)


def mcp_server(
    service: Service,
    name: str = PROGRAM,
    instructions: str = INSTRUCTIONS,
    *,
    is_local: bool = False,
) -> "MCPServer[Any]":
    """Only a client that `is_local`, having started this process, is asked for the owner's yes."""
    # The SDK takes a second to import, which --help and the subcommands should not pay.
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.types import (
        CallToolResult,
        ContentBlock,
        ElicitRequest,
        ImageContent,
        InputRequiredResult,
        TextContent,
        Tool,
    )

    from coding_kit.server.client_names import ClientNames
    from coding_kit.skills import built_in

    names = ClientNames()

    # The SDK's own schemas and argument checks would drop unknown arguments, parse text that
    # looks like JSON, and use keywords that Gemini rejects.
    class Server(MCPServer[Any]):
        async def list_tools(self) -> list[Tool]:
            return [Tool.model_validate(tool.listing) for tool in service.tools.values()]

        async def call_tool(
            self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
        ) -> CallToolResult | InputRequiredResult:
            async def progress(seconds: float, message: str) -> None:
                if context is not None:
                    await context.report_progress(seconds, None, message)

            caller: Service | asking.Asking = service
            if isinstance(service, Gate):
                forms = _forms(context) if is_local and context else None
                caller = asking.Asking(service, NEVER_ASKED, forms)
            client = names.of(context.request_context) if context else ""
            reply = await caller.call(name, arguments, Call(progress, client=client))
            if isinstance(reply, asking.Form):
                form = ElicitRequest.model_validate({"params": reply.params})
                return InputRequiredResult(input_requests={reply.key: form})
            blocks: list[ContentBlock] = [TextContent(text=reply.text)]
            if reply.image:
                data = base64.b64encode(reply.image.data).decode()
                blocks.append(ImageContent(data=data, mime_type=reply.image.media_type))
            return CallToolResult(content=blocks, is_error=reply.is_error)

    server = Server(
        name, instructions=instructions, version=VERSION, log_level="ERROR", subscriptions=False
    )
    server.middleware.append(names)
    if isinstance(service, Gate):
        for id in built_in.IDS:
            server.prompt(id, description=built_in.load(id).description)(built_in.as_prompt(id))
    return server


def _forms(context: "Context[Any, Any]") -> asking.Forms | None:
    offered = context.client_capabilities and context.client_capabilities.elicitation
    if not offered or (offered.url is not None and offered.form is None):
        return None

    async def send(form: asking.Json) -> asking.Json:
        result = await context.session.elicit_form(form["message"], form["requestedSchema"])
        return dict(result)

    answers = {key: dict(each) for key, each in (context.input_responses or {}).items()}
    return asking.Forms(send if context.session.can_send_request else None, answers)


def http_app(gate: Gate) -> "HttpGuard":
    from mcp.server.transport_security import TransportSecuritySettings

    from coding_kit.server.http_cancel import Cancelling
    from coding_kit.server.http_guard import HttpGuard

    # Stateless JSON survives restarts and passes tunnels that carry no event streams. HttpGuard
    # checks Host and Origin for every bind, so that a refusal can name the setting.
    app = mcp_server(gate).streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=limits.REQUEST_BYTES,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    return HttpGuard(
        Cancelling(app, ("run_command", "inspect_git", "wait_command", "view_page")),
        gate.parts.workspace.settings,
    )


def server_parser(epilog: str = "") -> Parser:
    parser = Parser(
        PROGRAM,
        "Serve one project folder to an MCP client.",
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_workspace_argument(parser)
    add = parser.add_argument
    add("--http", action=argparse.BooleanOptionalAction, help="serve streamable HTTP, not stdio")
    add_http_flags(parser)
    add_policy_flags(parser)
    add("--version", action="version", version=f"{PROGRAM} {VERSION}")
    # Set by the launchers.
    add("--default-workspace", type=Path, help=argparse.SUPPRESS)
    add("--launcher", help=argparse.SUPPRESS)
    return parser


def serve(arguments: Sequence[str], environ: Mapping[str, str], epilog: str = "") -> int:
    if arguments and arguments[0] == "serve":
        arguments = arguments[1:]
    parser = server_parser(epilog)
    # A launcher puts its own flags first, so the first word need not be the first argument.
    if (word := parser.parse_known_args(arguments)[0].workspace) in SUBCOMMANDS:
        raise Refusal.of("start.subcommand", word=word, program=startup.command_name())
    flags = parser.parse_args(arguments)
    settings = load_settings(flags, environ, flags.default_workspace)
    if not settings.http and (flags.host or flags.port or flags.public_host):
        raise Refusal.of("start.needs_http")
    gate = open_gate(settings)
    if settings.http:
        from coding_kit.server import http_server

        listener = http_server.listen(settings.host, settings.port)
        with startup.loading():
            front = http_app(gate)
        startup.announce_http(settings, front, listener.getsockname()[1])
        startup.run(http_server.serve(front, listener), gate.close)
    elif flags.launcher and sys.stdin.isatty():
        startup.announce_stdio(settings, flags)
    else:
        with startup.loading():
            server = mcp_server(gate, is_local=True)
        startup.run(server.run_stdio_async(), gate.close)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the server with these command-line arguments, and give its exit code."""
    given = sys.argv[1:] if arguments is None else arguments
    return startup.exit_code(lambda: serve(given, os.environ))


if __name__ == "__main__":
    sys.exit(main())
